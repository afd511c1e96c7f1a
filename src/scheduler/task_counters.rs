//! Each task's counters, kept so that they can be taken back if its output is lost. Their names are kept only once.

use crate::model::Counters;

/// Values, each after the index of its name in a [`CounterTable`].
#[derive(Debug, Default)]
pub struct TaskCounters(Box<[(u32, i64)]>);

#[derive(Debug, Default)]
pub struct CounterTable {
    /// Groups and names.
    names: Vec<(String, String)>,
    /// The index of each in `names`.
    positions: Counters,
}

impl TaskCounters {
    pub fn len(&self) -> usize {
        self.0.len()
    }
}

impl CounterTable {
    pub fn pack(&mut self, counters: &Counters) -> TaskCounters {
        TaskCounters(counters.iter().map(|(group, name, value)| (self.position_of(group, name), value)).collect())
    }

    fn position_of(&mut self, group: &str, name: &str) -> u32 {
        let position = self.positions.get(group, name).unwrap_or_else(|| {
            let position = self.names.len() as i64;
            self.positions.add(group, name, position);
            self.names.push((group.to_owned(), name.to_owned()));
            position
        });
        position as u32
    }

    pub fn add_to(&self, sums: &mut Counters, counters: &TaskCounters) {
        for &(position, value) in &counters.0 {
            let (group, name) = &self.names[position as usize];
            sums.add(group, name, value);
        }
    }
}
