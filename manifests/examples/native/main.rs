//! kmr with two steps of its own, which find the words that are anagrams of each other. `job.yaml` runs them.

use std::{collections::BTreeSet, process::ExitCode};

use kmr::{Mapper, Reducer, Result, Steps, Task, Values};

/// Emits each word under its letters in order.
#[derive(Default)]
struct Letters {
    words: i64,
}

impl Mapper for Letters {
    fn map(&mut self, _key: &[u8], line: &[u8], task: &mut Task) -> Result {
        for word in line.split(|byte| !byte.is_ascii_alphabetic()).filter(|word| !word.is_empty()) {
            let word = word.to_ascii_lowercase();
            let mut letters = word.clone();
            letters.sort_unstable();
            task.emit(&letters, &word)?;
            self.words += 1;
        }
        Ok(())
    }

    fn finish(&mut self, task: &mut Task) -> Result {
        task.count("Anagrams", "Words", self.words)
    }
}

/// Lists the words that share their letters, if there are enough of them.
struct Anagrams;

impl Reducer for Anagrams {
    fn reduce(&mut self, letters: &[u8], values: &mut Values, task: &mut Task) -> Result {
        let mut words = BTreeSet::new();
        while let Some(word) = values.next_value()? {
            words.insert(word.to_vec());
        }
        if words.len() >= task.property("least").unwrap_or("2").parse()? {
            task.emit(letters, &Vec::from_iter(words).join(&b' '))?;
        }
        Ok(())
    }
}

fn main() -> ExitCode {
    Steps::new().mapper("letters", Letters::default).reducer("anagrams", || Anagrams).main()
}
