//! Files as people have them: compressed, packed or misnamed.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};

use crate::folder::{Folder, Outcome, shell, stderr};

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn parts_below(path: &Path) -> Vec<u8> {
    match path.file_name().unwrap().to_string_lossy().starts_with("part-") {
        true => fs::read(path).unwrap(),
        false => entries(path).iter().flat_map(|entry| parts_below(entry)).collect(),
    }
}

fn lines(bytes: &[u8]) -> Vec<Result<Value, String>> {
    let parse = |line: &[u8]| serde_json::from_slice(line).map_err(|_| line.escape_ascii().to_string());
    bytes.split(|&byte| byte == b'\n').map(parse).collect()
}

fn problem_with(case: &Path) -> Option<String> {
    let folder = Folder::new();
    let given = entries(case).into_iter().filter(|path| !path.ends_with("expected") && !path.ends_with("about.txt"));
    Command::new("cp").arg("-R").args(given).arg(folder.path("")).succeeds();
    let run = folder.kmr().args(["run", "job.yaml"]).output().unwrap();
    let said = stderr(&run);
    let found = parts_below(&folder.path("out"));
    let is_right = match fs::read_to_string(case.join("expected-error")) {
        Ok(pattern) => {
            let is_named = regex::Regex::new(&format!("(?i){}", pattern.trim())).unwrap().is_match(&said);
            run.status.code() == Some(1) && is_named && found.is_empty()
        }
        Err(_) => run.status.success() && lines(&found) == lines(&fs::read(case.join("expected")).unwrap()),
    };
    (!is_right).then(|| format!("{} wrote {:.300} and said: {said}", case.display(), found.escape_ascii().to_string()))
}

#[test]
fn each_kind_of_file_is_read_or_refused_by_name() {
    let cases = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/cases"));
    let problems: Vec<_> = cases.iter().filter_map(|case| problem_with(case)).collect();
    assert!(!cases.is_empty() && problems.is_empty(), "{}", problems.join("\n"));
}

pub fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(text.as_ref()).and_then(|()| encoder.finish()).unwrap()
}

#[test]
fn a_large_compressed_file_with_no_suffix_is_never_cut() {
    let folder = Folder::new();
    let text: String = (0..30_000).map(|number| format!("{number}\n")).collect();
    let job = |mut input: Value| {
        input["paths"] = json!(["in"]);
        folder.job(json!({"input": input, "output": {"path": "out", "mode": "Overwrite"}}))
    };
    folder.write("in", gzip(&text));
    for input in [
        json!({"splitSize": 9000}),
        json!({"splitSize": 9000, "format": "JsonLines"}),
        json!({"hadoopSplits": {"maps": 5}}),
    ] {
        job(input).succeeds();
        assert!(folder.output() == text && folder.parts("out").len() == 1);
    }
    job(json!({"splitSize": 9000, "format": "Csv"})).succeeds();
    assert_eq!(folder.output().lines().count(), 29_999);
    job(json!({"format": "NLine"})).fails_with(&["NLine cannot split a compressed file"]);

    folder.write("in", [&b"PK\x03\x04\x14\0\0\0"[..], text.as_bytes()].concat());
    job(json!({"splitSize": 9000})).fails_with(&["zip archive"]);
}

#[test]
fn total_order_samples_the_content_of_a_compressed_file_with_no_suffix() {
    let folder = Folder::new();
    let mut random = fastrand::Rng::with_seed(1);
    folder.write("in", gzip(String::from_iter((0..30_000).map(|_| format!("{:08}\n", random.u32(..100_000_000))))));
    let reduce = json!({"builtin": "identity", "tasks": 2});
    folder.job(json!({"shuffle": {"partitioner": "TotalOrder"}, "reduce": reduce})).succeeds();
    assert!(folder.output().lines().is_sorted() && folder.parts("out").values().all(|part| part.len() > 100_000));
}

#[test]
fn an_archive_with_a_huge_name_is_refused_in_a_few_words() {
    let folder = Folder::new();
    let mut tar = tar::Builder::new(Vec::new());
    tar.append_data(&mut tar::Header::new_gnu(), "n".repeat(2 << 20), &b""[..]).unwrap();
    folder.write("in", "x\n").write("lib.tar", tar.into_inner().unwrap());
    let job = json!({"files": [{"url": "lib.tar", "extract": true}], "map": shell("cat")});
    folder.job(job).fails_with(&["cannot unpack lib.tar", "over 1Mi"]);
}
