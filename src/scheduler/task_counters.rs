//! Each task's counters, kept so that they can be taken back if its output is lost. Their names are kept only once.

use crate::model::Counters;

/// Values, each after the place of its name in a [`CounterTable`].
#[derive(Debug, Default)]
pub struct TaskCounters(Box<[(u32, i64)]>);

#[derive(Debug, Default)]
pub struct CounterTable {
    /// Groups and names.
    names: Vec<(String, String)>,
    /// The place of each in `names`.
    places: Counters,
}

impl CounterTable {
    pub fn pack(&mut self, counters: &Counters) -> TaskCounters {
        TaskCounters(counters.iter().map(|(group, name, value)| (self.place_of(group, name), value)).collect())
    }

    fn place_of(&mut self, group: &str, name: &str) -> u32 {
        let place = self.places.get(group, name).unwrap_or_else(|| {
            let place = self.names.len() as i64;
            self.places.add(group, name, place);
            self.names.push((group.to_owned(), name.to_owned()));
            place
        });
        place as u32
    }

    pub fn add_to(&self, sums: &mut Counters, counters: &TaskCounters) {
        for &(place, value) in &counters.0 {
            let (group, name) = &self.names[place as usize];
            sums.add(group, name, value);
        }
    }
}
