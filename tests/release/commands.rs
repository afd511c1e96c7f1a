//! The commands and their options.

use std::{collections::BTreeSet, fs};

use regex::Regex;

use crate::{breaks, kmr, printed, recorded};

/// The options that a help text names, and the values that it offers.
fn offers(help: &str) -> BTreeSet<String> {
    let options = Regex::new(r"\s(--?[A-Za-z][\w-]*)|\[env: (\w+)").unwrap();
    let options = options.captures_iter(help).map(|found| found.extract::<1>().1[0].to_owned());
    let choices = Regex::new(r"\[possible values: (.*?)\]").unwrap();
    let choices = choices.captures_iter(help).flat_map(|found| found.extract::<1>().1[0].split(", "));
    options.chain(choices.map(str::to_owned)).collect()
}

#[test]
fn every_command_still_has_its_options() {
    let folder = tempfile::tempdir().unwrap();
    let mut losses = Vec::new();
    for (file, old) in recorded::files_in(&recorded::path("help")) {
        let command = file.trim_end_matches(".txt");
        let new = printed(kmr(folder.path()).args((command != "kmr").then_some(command)).arg("--help"));
        let old = offers(str::from_utf8(&old).unwrap());
        assert!(!old.is_empty(), "no option was found in {file}");
        losses.extend(old.difference(&offers(&new)).map(|offer| format!("{command} lacks {offer}")));
    }
    breaks::assert_all_are_listed(losses);
}

#[test]
fn the_local_example_gives_the_same_parts_and_counters() {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in recorded::files_in(&recorded::path("examples/local")) {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    printed(kmr(folder.path()).args(["run", "wordcount.yaml"]));
    let output = recorded::files_in(&folder.path().join("out/wordcount"));
    let success: serde_json::Value = serde_json::from_slice(&output["_SUCCESS"]).unwrap();
    recorded::assert_nothing_lost(&recorded::json("local/wordcount/counters.json"), &success["counters"], "counters");
    assert_eq!(recorded::parts(output), recorded::parts(recorded::files_in(&recorded::path("local/wordcount"))));
}
