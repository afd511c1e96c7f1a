//! `packages`, from an index on loopback.

use std::process::Command;

use serde_json::{Value, json};

use super::{
    index::{Index, wheel, wheel_name},
    job, plain_python, step, step_with, tasks,
};
use crate::folder::{Folder, Outcome};

const GREET: &str = "
    import greeting

    def greet(line):
        yield f'{line} {greeting.VERSION}'
";

/// The mapper, with the index in its `env`.
fn greet(index: &Index) -> Value {
    step_with("greet", json!({"env": [{"name": "PIP_INDEX_URL", "value": index.url()}]}))
}

/// If pip were to miss the step's `env`, it would ask an empty corner of the index, and no other host.
fn installing(folder: &Folder, index: &Index, spec: Value) -> Command {
    let mut command = job(folder, GREET, spec);
    command.env("PIP_INDEX_URL", format!("{}empty/", index.url()));
    command
}

#[test]
fn packages_are_installed_once_in_the_cache_and_not_in_the_users_python() {
    let index = Index::start("127.0.0.1");
    let folder = Folder::new();
    let spec = json!({"input": tasks(&folder, 4, "a\n"), "packages": ["greeting==1.0"], "map": greet(&index)});
    for _ in 0..2 {
        installing(&folder, &index, spec.clone()).succeeds();
        assert_eq!(folder.output(), "a 1.0\n".repeat(4));
        assert_eq!(index.downloads(), 1);
    }
    assert!(!folder.names("cache/kmr/packages").is_empty());
    assert!(!folder.path("home/.local/lib").exists());
    assert_eq!(plain_python(&folder, "import importlib.util; print(importlib.util.find_spec('greeting'))"), "None\n");
}

#[test]
fn a_requirements_file_is_installed_again_when_it_changes() {
    let index = Index::start("127.0.0.1");
    let folder = Folder::new();
    let spec = json!({"packages": ["requirements.txt"], "files": [{"url": "requirements.txt"}], "map": greet(&index)});
    for version in ["1.0", "2.0"] {
        folder.write("in", "a\n").write("requirements.txt", format!("# A comment.\ngreeting=={version}\n"));
        installing(&folder, &index, spec.clone()).succeeds();
        assert_eq!(folder.output(), format!("a {version}\n"));
    }
}

#[test]
fn a_wheel_among_the_files_needs_no_index_and_is_cached_in_the_home_folder() {
    let folder = Folder::new();
    let name = wheel_name("3.0");
    folder.write("in", "a\n").write(&name, wheel("3.0"));
    let spec = json!({"packages": [name], "files": [{"url": name}], "map": step("greet")});
    job(&folder, GREET, spec).env("PIP_NO_INDEX", "1").env_remove("XDG_CACHE_HOME").succeeds();
    assert_eq!(folder.output(), "a 3.0\n");
    assert!(!folder.names("home/.cache/kmr/packages").is_empty());
}

#[test]
fn a_stages_packages_replace_the_jobs() {
    let index = Index::start("127.0.0.1");
    let folder = Folder::new();
    let map = greet(&index);
    let stages = json!([
        {"name": "old", "input": {"paths": ["in"]}, "map": map},
        {"name": "new", "input": {"stage": "old"}, "packages": ["greeting>1.0"], "map": map},
        {"name": "again", "input": {"stage": "new"}, "map": map, "output": {"path": "out"}},
    ]);
    installing(folder.write("in", "a\n"), &index, json!({"packages": ["greeting==1.0"], "stages": stages})).succeeds();
    assert_eq!(folder.output(), "a 1.0 2.0 1.0\n");
    assert_eq!(index.downloads(), 2);
}

#[test]
fn a_failure_quotes_pip_and_is_not_cached() {
    let index = Index::start("127.0.0.1");
    let folder = Folder::new();
    let spec = |map: Value| json!({"packages": ["greeting"], "map": map});
    let words = ["No matching distribution found for greeting"];
    installing(folder.write("in", "a\n"), &index, spec(step("greet"))).fails_with(&words);
    installing(&folder, &index, spec(greet(&index))).succeeds();
    assert_eq!(folder.output(), "a 2.0\n");
}
