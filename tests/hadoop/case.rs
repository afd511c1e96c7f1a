//! A recorded job, for the local tests and the cluster tests alike.

use std::{
    collections::BTreeMap,
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
pub struct Case {
    #[serde(skip)]
    pub folder: PathBuf,
    pub args: Vec<String>,
    outcome: String,
    #[serde(default)]
    counters: BTreeMap<String, i64>,
    decompress: Option<String>,
}

pub fn cases() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/hadoop/cases")
}

impl Case {
    pub fn load(folder: PathBuf) -> Self {
        let case = serde_json::from_slice(&fs::read(folder.join("case.json")).unwrap()).unwrap();
        Self { folder, ..case }
    }

    /// `output` is a local folder with what the job wrote.
    pub fn compare(&self, run: &std::process::Output, output: &Path) -> Result<(), String> {
        let said = String::from_utf8_lossy(&run.stderr);
        let should_succeed = self.outcome == "succeeds";
        if (run.status.success(), output.join("_SUCCESS").exists()) != (should_succeed, should_succeed) {
            return Err(format!("on Hadoop it {}, and here: {said}", self.outcome));
        }
        if !should_succeed {
            return if said.contains("error: ") && !said.contains("panicked") { Ok(()) } else { Err(said.into()) };
        }
        let found = parts(output, self.decompress.is_some());
        let expected = parts(&self.folder.join("expected"), false);
        if found != expected {
            return Err(format!("expected {expected:?}, found {found:?}"));
        }
        let success: Value = serde_json::from_slice(&fs::read(output.join("_SUCCESS")).unwrap()).unwrap();
        for (name, &expected) in &self.counters {
            let other = if name == "maps" { ("Job", "TOTAL_LAUNCHED_MAPS") } else { ("Task", name.as_str()) };
            let (group, counter) = name.split_once('.').unwrap_or(other);
            let found = &success["counters"][group][counter];
            if found.as_i64().unwrap_or(0) != expected {
                return Err(format!("the counter {name} is {found}, not {expected}"));
            }
        }
        Ok(())
    }
}

fn parts(folder: &Path, gzipped: bool) -> BTreeMap<String, String> {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let part = |name: String| {
        let mut file = fs::File::open(folder.join(&name)).unwrap();
        let mut bytes = Vec::new();
        if gzipped { flate2::read::GzDecoder::new(file).read_to_end(&mut bytes) } else { file.read_to_end(&mut bytes) }
            .unwrap();
        (name.strip_suffix(if gzipped { ".gz" } else { "" }).unwrap().to_owned(), bytes.escape_ascii().to_string())
    };
    names.filter(|name| name.starts_with("part-")).map(part).collect()
}
