//! The command line, in which options may come in any order and with one dash or two.

use super::{Refusal, Result};

#[derive(Clone, Copy, PartialEq)]
enum Takes {
    Nothing,
    /// One value, and the option may be given once.
    One,
    /// One value each time that it is given.
    OneEach,
    /// All the words up to the next option.
    Many,
}

const OPTIONS: [(Takes, &str); 4] = [
    (Takes::Nothing, "local dry-run lazyOutput background verbose debug info help h"),
    (
        Takes::One,
        "image name namespace context secret workers max-record-size output mapper combiner reducer numReduceTasks partitioner \
         inputformat outputformat inputreader io mapdebug reducedebug fs dfs jt tokenCacheFile additionalconfspec",
    ),
    (Takes::OneEach, "D conf files archives libjars cmdenv"),
    (Takes::Many, "input file cacheFile cacheArchive jobconf"),
];

pub const WITHOUT_MEANING: [&str; 7] =
    ["libjars", "jt", "tokenCacheFile", "mapdebug", "reducedebug", "verbose", "debug"];

/// Each option's name and value, in the order given.
#[derive(Debug, Default)]
pub struct Arguments(Vec<(&'static str, String)>);

impl Arguments {
    pub fn parse(words: &[String]) -> Result<Self> {
        let mut arguments = Self::default();
        let mut words = words.iter().peekable();
        while let Some(word) = words.next() {
            let (takes, name, attached) = recognise(word)?;
            let missing = || Refusal::Usage(format!("{word} needs a value"));
            let first = match (takes, attached) {
                (_, Some(value)) => value,
                (Takes::Nothing, None) => "",
                (Takes::Many, None) => words.next_if(|word| !word.starts_with('-')).ok_or_else(missing)?,
                (_, None) => words.next().ok_or_else(missing)?,
            };
            if takes == Takes::One && arguments.one(name).is_some_and(|earlier| earlier != first) {
                return Err(Refusal::Usage(format!("{word} is given twice; keep one")));
            }
            arguments.0.push((name, first.to_owned()));
            while let Some(more) = words.next_if(|word| takes == Takes::Many && !word.starts_with('-')) {
                arguments.0.push((name, more.clone()));
            }
        }
        Ok(arguments)
    }

    /// The values of any of `names`, each with its option.
    pub fn each<'a>(&'a self, names: &'a [&str]) -> impl Iterator<Item = (&'static str, &'a str)> {
        self.0.iter().filter(|(name, _)| names.contains(name)).map(|(name, value)| (*name, value.as_str()))
    }

    pub fn one(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(given, _)| *given == name).map(|(_, value)| value.as_str())
    }

    pub fn has(&self, name: &str) -> bool {
        self.one(name).is_some()
    }
}

/// The option that `word` names, and its value if that is in the same word.
fn recognise(word: &str) -> Result<(Takes, &'static str, Option<&str>)> {
    let known =
        || OPTIONS.into_iter().flat_map(|(takes, names)| names.split_whitespace().map(move |name| (takes, name)));
    let Some(bare) = word.strip_prefix("--").or(word.strip_prefix('-')) else {
        let advice = "put a command that has arguments in quotes, and separate the files of a list with commas";
        return Err(Refusal::Usage(format!("{word:?} belongs to no option; {advice}")));
    };
    let (name, attached) = match (bare.strip_prefix('D'), bare.split_once('=')) {
        (Some(property), _) if !property.is_empty() => ("D", Some(property)),
        (_, Some((name, value))) => (name, Some(value)),
        _ => (bare, None),
    };
    match known().find(|(_, known)| *known == name) {
        Some((Takes::Nothing, _)) if attached.is_some() => Err(Refusal::Usage(format!("-{name} takes no value"))),
        Some((takes, name)) => Ok((takes, name, attached)),
        None => {
            let nearest = known().max_by_key(|(_, known)| (strsim::jaro(name, known) * 1e3) as u32);
            let nearest = nearest.map_or("help", |(_, name)| name);
            Err(Refusal::Usage(format!("{word} is not an option; did you mean -{nearest}?")))
        }
    }
}
