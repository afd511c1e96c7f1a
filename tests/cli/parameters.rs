//! `parameters` and `--set`, as a user of `kmr run` and `kmr plan` meets them.

use std::process::Command;

use serde_json::json;

use crate::folder::{Folder, Outcome, shell};

fn daily(folder: &Folder, settings: &[&str]) -> Command {
    let mut map = shell(r#"while read -r line; do printf '%s\t%s\n' "$line" "$NOTE"; done"#);
    map["env"] = json!([{"name": "NOTE", "value": "$(note)"}]);
    let mut kmr = folder.job(json!({
        "parameters": {"day": "monday", "note": "none"},
        "input": {"paths": ["in/$(day)"]},
        "output": {"path": "out/$(day)", "mode": "Overwrite"},
        "map": map,
    }));
    kmr.args(settings.iter().flat_map(|setting| ["--set", setting]));
    kmr
}

#[test]
fn a_value_reaches_paths_and_programs_as_text() {
    let folder = Folder::new();
    folder.write("in/monday", "first\n").write("in/*", "star\n");
    daily(&folder, &[]).succeeds();
    assert_eq!(folder.read("out/monday/part-00000"), "first\tnone\n");
    daily(&folder, &["day=*", "note=a=$(day) `id` $HOME"]).succeeds();
    assert_eq!(folder.read("out/*/part-00000"), "star\ta=$(day) `id` $HOME\n");
}

#[test]
fn a_bad_setting_is_refused_before_anything_is_overwritten() {
    let folder = Folder::new();
    folder.write("in/monday", "first\n").write("out/precious", "kept");
    daily(&folder, &["day="]).fails_with(&["$(day) is part of a path", "give day a value"]);
    daily(&folder, &["day=monday/.."]).fails_with(&[". or .. segment"]);
    daily(&folder, &["dya=monday"]).fails_with(&["--set names dya", "did you mean day?"]);
    daily(&folder, &["monday"]).fails_with(&["as in day=2026-01-31"]);
    assert_eq!(folder.names("out"), ["precious"]);
}

#[test]
fn a_yaml_date_is_text_a_number_needs_quotes_and_no_value_needs_set() {
    let folder = Folder::new();
    folder.write("in/2026-02-28", "x\n");
    let plan = |parameters: &str| {
        let spec = "input: {paths: ['in/$(day-1d)']}, output: {path: out}, map: {builtin: words}";
        let head = "apiVersion: kmr.dev/v1\nkind: MapReduceJob\nmetadata: {name: job}";
        folder.write("job.yaml", format!("{head}\nspec: {{parameters: {{{parameters}}}, {spec}}}"));
        let mut kmr = folder.kmr();
        kmr.args(["plan", "job.yaml"]);
        kmr
    };
    plan("day: 2026-03-01").succeeds();
    plan("day: 2026-03-01, top: 10").fails_with(&["spec.parameters.top must be text; put it in quotes"]);
    plan("day: null").fails_with(&["pass --set day=VALUE"]);
    plan("day: null").args(["--set", "day=2026-03-01"]).succeeds();
}

#[test]
fn a_setting_reaches_each_job_that_declares_it_and_the_names_of_dependencies() {
    let folder = Folder::new();
    folder.write("in", "x\n");
    let job = |name: &str, input: &str, output: &str, depends_on| {
        let spec = json!({
            "parameters": {"day": "monday"}, "dependsOn": depends_on,
            "input": {"paths": [input]}, "output": {"path": output}, "map": {"builtin": "identity"},
        });
        json!({"apiVersion": "kmr.dev/v1", "kind": "MapReduceJob", "metadata": {"name": name}, "spec": spec})
    };
    let report = job("report", "loaded/$(day)", "out", json!([{"name": "load-$(day)"}]));
    folder.write("jobs.yaml", format!("{report}\n---\n{}", job("load-friday", "in", "loaded/$(day)", json!([]))));
    folder.kmr().args(["run", "jobs.yaml"]).fails_with(&["dependsOn names load-monday"]);
    folder.kmr().args(["run", "jobs.yaml", "--set", "day=friday"]).succeeds();
    assert_eq!(folder.read("loaded/friday/part-00000"), "x\n");
    assert_eq!(folder.output(), "x\n");
}
