//! Uses every public item of kmr 0.1.0. It was compiled against that release, and must not be edited to suit a later one.

use std::{fs, process::ExitCode};

use kmr::{Error, Mapper, Reducer, Result, Steps, Task, Values};

/// Emits each word that is not in the file `stop.txt`, with the key of its record.
#[derive(Default)]
struct Places {
    records: i64,
}

impl Mapper for Places {
    fn map(&mut self, key: &[u8], value: &[u8], task: &mut Task<'_>) -> Result {
        let stop_words = fs::read_to_string(task.file("stop.txt"))?;
        for word in words(value)? {
            if !stop_words.lines().any(|stop| stop == word) {
                task.emit(word.as_bytes(), key)?;
            }
        }
        self.records += 1;
        Ok(())
    }

    fn finish(&mut self, task: &mut Task<'_>) -> Result<()> {
        task.count("Index", "Records", self.records)
    }
}

fn words(line: &[u8]) -> Result<Vec<&str>> {
    Ok(str::from_utf8(line)?.split_whitespace().collect())
}

/// Joins each key's values with the property `joint`.
#[derive(Default)]
struct Joined {
    keys: usize,
}

impl Reducer for Joined {
    fn reduce(&mut self, key: &[u8], values: &mut Values<'_>, task: &mut Task<'_>) -> Result {
        let joint: Option<&str> = task.property("joint");
        let joint = joint.ok_or_else(|| Error::from("the property joint is not set"))?;
        let mut all = Vec::new();
        while let Some(value) = values.next_value()? {
            all.push(value.to_vec());
        }
        self.keys += 1;
        let joined = all.join(joint.as_bytes());
        task.emit(key, &joined)
    }

    fn finish(&mut self, task: &mut Task<'_>) -> Result {
        task.emit(b"(keys)", self.keys.to_string().as_bytes())
    }
}

/// Implements only the methods that have no default.
struct Unchanged;

impl Mapper for Unchanged {
    fn map(&mut self, key: &[u8], value: &[u8], task: &mut Task) -> std::result::Result<(), Error> {
        task.emit(key, value)
    }
}

impl Reducer for Unchanged {
    fn reduce(&mut self, key: &[u8], values: &mut Values, task: &mut Task) -> Result {
        while let Some(value) = values.next_value()? {
            task.emit(key, value)?;
        }
        Ok(())
    }
}

/// `STEPS=none` gives plain kmr, and `STEPS=empty` a program that registers no step.
pub fn main() -> ExitCode {
    let _: fn(Error) -> Box<dyn std::error::Error + Send + Sync> = |error| error;
    match std::env::var("STEPS").as_deref() {
        Ok("none") => kmr::main(),
        Ok("empty") => Steps::default().main(),
        _ => Steps::new()
            .mapper("places", Places::default)
            .mapper("unchanged", || Unchanged)
            .reducer("joined", Joined::default)
            .reducer("unchanged", || Unchanged)
            .main(),
    }
}
