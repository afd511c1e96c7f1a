//! What was recorded from 0.1.0, and how this version's answers are compared with it.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

pub fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/release/0.1.0/recorded").join(name)
}

pub fn json(name: &str) -> Value {
    serde_json::from_slice(&fs::read(path(name)).unwrap()).unwrap()
}

/// The items of a recorded array.
pub fn list(name: &str) -> Vec<Value> {
    let items: Vec<Value> = serde_json::from_value(json(name)).unwrap();
    assert!(!items.is_empty(), "{name} is empty");
    items
}

/// Every file at any depth, by its path below `folder`.
pub fn files_in(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_dir() {
            files.extend(files_in(&entry.path()).into_iter().map(|(below, bytes)| (format!("{name}/{below}"), bytes)));
        } else {
            files.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    assert!(!files.is_empty(), "{} is empty", folder.display());
    files
}

/// The parts among `files`, as text that a failing test can show.
pub fn parts(files: BTreeMap<String, Vec<u8>>) -> BTreeMap<String, String> {
    let parts = files.into_iter().filter(|(name, _)| name.starts_with("part-"));
    parts.map(|(name, bytes)| (name, String::from_utf8(bytes).unwrap())).collect()
}

/// Says where `new` lacks or alters something that `old` has. It may have more fields.
pub fn losses(old: &Value, new: &Value, at: &str) -> Vec<String> {
    match (old, new) {
        (Value::Object(old), Value::Object(_)) => {
            old.iter().flat_map(|(name, field)| losses(field, &new[name], &format!("{at}.{name}"))).collect()
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            let pairs = old.iter().zip(new).enumerate();
            pairs.flat_map(|(index, (old, new))| losses(old, new, &format!("{at}[{index}]"))).collect()
        }
        _ if old == new || old.is_number() && old.as_f64() == new.as_f64() => Vec::new(),
        _ => vec![format!("{at} was {old}, and is {new}")],
    }
}

#[track_caller]
pub fn assert_nothing_lost(old: &Value, new: &Value, what: &str) {
    assert_eq!(losses(old, new, what), [""; 0]);
}
