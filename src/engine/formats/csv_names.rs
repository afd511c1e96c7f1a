//! Gives each column of a CSV file a name of its own.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::excerpt;

#[derive(Default)]
pub struct Names {
    in_order: Vec<String>,
    /// All that are in use, and all that the header gives to later columns.
    taken: BTreeSet<String>,
}

impl Names {
    pub fn of_header(header: &[&str], renames_duplicates: bool) -> Result<Self, String> {
        let or_position = |(index, name): (usize, &&str)| match name.is_empty() {
            true => format!("_c{index}"),
            false => name.to_string(),
        };
        let given = Vec::from_iter(header.iter().enumerate().map(or_position));
        let mut names = Self { in_order: Vec::new(), taken: given.iter().cloned().collect() };
        let mut last_suffixes = BTreeMap::new();
        for name in &given {
            let unique = match last_suffixes.get_mut(name) {
                None => {
                    last_suffixes.insert(name, 0);
                    name.clone()
                }
                Some(suffix) if renames_duplicates => names.take_with_suffix(name, suffix),
                Some(_) => {
                    let name = excerpt(name.as_bytes());
                    return Err(format!(
                        "names the column {name} twice; rename one, or set input.csv.renameDuplicates"
                    ));
                }
            };
            names.in_order.push(unique);
        }
        Ok(names)
    }

    /// Names columns beyond the header by their position.
    pub fn widen_to(&mut self, width: usize) {
        for index in self.in_order.len()..width {
            let name = format!("_c{index}");
            let unique = if self.taken.insert(name.clone()) { name } else { self.take_with_suffix(&name, &mut 0) };
            self.in_order.push(unique);
        }
    }

    fn take_with_suffix(&mut self, name: &str, last_suffix: &mut usize) -> String {
        loop {
            *last_suffix += 1;
            let candidate = format!("{name}_{last_suffix}");
            if self.taken.insert(candidate.clone()) {
                return candidate;
            }
        }
    }

    pub fn in_order(&self) -> &[String] {
        &self.in_order
    }
}
