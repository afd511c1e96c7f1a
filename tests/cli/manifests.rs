//! What a local run takes from its manifest and its user's environment.

use std::{os::unix::fs::symlink, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::folder::{Folder, Outcome, shell};

fn job(name: &str, fields: Value) -> Value {
    let mut spec = json!({"input": {"paths": ["in"]}, "output": {"path": name}, "map": {"builtin": "identity"}});
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    json!({"apiVersion": "kmr.dev/v1", "kind": "MapReduceJob", "metadata": {"name": name}, "spec": spec})
}

fn run(folder: &Folder, documents: &[Value], options: &[&str]) -> Command {
    folder.write("jobs.yaml", Vec::from_iter(documents.iter().map(Value::to_string)).join("\n---\n"));
    let mut kmr = folder.kmr();
    kmr.args(["run", "jobs.yaml"]).args(options);
    kmr
}

#[test]
fn a_program_gets_the_manifests_variables_and_neither_staging_nor_the_page_has_their_values() {
    let folder = Folder::new();
    folder.write("in", "x\n");
    let script = r#"cat >/dev/null; set -x; printf '%s\t%s\n' "$LEAST" "$SALT $TOKEN $PLAIN"; cp -r "$ROOT"/_kmr-out "$ROOT"/copy"#;
    let from_secret = |name: &str| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": "keys", "key": name}}});
    let mut map = shell(script);
    map["env"] = json!([from_secret("SALT"), from_secret("TOKEN"), {"name": "PLAIN", "value": "plain-value"}]);
    map["envFrom"] = json!([{"configMapRef": {"name": "settings"}}]);
    let documents = [
        job("out", json!({"map": map, "files": [{"name": "a.ini", "content": "inline-value"}]})),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"LEAST": "100"}}),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": {"SALT": "salt-value"}}),
    ];
    let mut kmr = run(&folder, &documents, &["--html", "page.html"]);
    kmr.env("ROOT", folder.path("")).fails_with(&["the Secret keys", "export TOKEN"]);
    kmr.env("TOKEN", "token-value").succeeds();
    assert_eq!(folder.output(), "100\tsalt-value token-value plain-value\n");

    let staged = |value| Command::new("grep").args(["-rq", value]).arg(folder.path("copy")).status().unwrap().success();
    assert_eq!(["PLAIN", "salt-value", "token-value"].map(staged), [true, false, false]);
    let page = folder.read("page.html");
    assert!(page.contains("+ printf"));
    for value in ["salt-value", "token-value", "plain-value", "inline-value"] {
        assert!(!page.contains(value), "{value}");
    }
}

#[test]
fn a_chosen_job_runs_only_after_its_dependencies_have_succeeded() {
    let folder = Folder::new();
    let documents = [
        job("out", json!({"dependsOn": [{"name": "gate"}], "output": {"path": "out", "mode": "Overwrite"}})),
        job(
            "gate",
            json!({"dependsOn": [{"name": "first"}], "map": shell("! grep bad"), "output": {"path": "gate", "mode": "Overwrite"}}),
        ),
        job("first", json!({})),
        job("unrelated", json!({})),
    ];
    folder.write("in", "good\trow\n");
    run(&folder, &documents, &["--job", "out"]).succeeds();
    assert!(folder.path("first/_SUCCESS").exists() && !folder.path("unrelated").exists());

    let said = run(&folder, &documents, &["--job", "out"]).succeeds();
    assert!(said.contains("first has succeeded already") && !said.contains("gate has succeeded already"), "{said}");

    // Input that is gone leaves a result standing. Input that is marked as empty does not.
    std::fs::remove_file(folder.path("in")).unwrap();
    run(&folder, &documents, &["--job", "out"]).fails_with(&["first has succeeded already", "does not exist"]);
    folder.write("in/_SUCCESS", "");
    run(&folder, &documents, &["--job", "out"]).fails_with(&["the input has changed", "first already exists"]);
    std::fs::remove_dir_all(folder.path("in")).unwrap();

    folder.write("in", "bad\trow\n");
    run(&folder, &documents, &["--job", "out"]).fails_with(&["the input has changed", "first already exists"]);
    std::fs::remove_dir_all(folder.path("first")).unwrap();
    run(&folder, &documents, &["--job", "out"]).fails_with(&["Running gate"]);
    run(&folder, &documents[..1], &[]).fails_with(&["gate, which is not in the manifest", "--no-deps"]);
    assert_eq!(folder.output(), "good\trow\n");
    run(&folder, &documents, &["--job", "out", "--no-deps"]).succeeds();
    assert_eq!(folder.output(), "bad\trow\n");
}

#[test]
fn a_tilde_is_the_home_folder_in_every_local_path() {
    let folder = Folder::new();
    folder.write("home/in", "a\tb\n").write("home/map.sh", "cat").write("home/site.xml", "<configuration/>");
    let fields = json!({
        "input": {"paths": ["~/in"]}, "output": {"path": "~/out"}, "storage": {"staging": "~/staging"},
        "files": [{"url": "~/map.sh"}], "map": {"command": ["sh", "map.sh"]},
    });
    folder.job(fields).arg("--html=~/page.html").env("HOME", folder.path("home")).succeeds();
    let line = "streaming --local -conf ~/site.xml -files ~/map.sh -input ~/in -output ~/streamed -mapper cat";
    folder.kmr().args(line.split(' ')).env("HOME", folder.path("home")).succeeds();
    assert_eq!(folder.names("home"), ["in", "map.sh", "out", "page.html", "site.xml", "streamed"]);
    assert!(!folder.path("~").exists());
}

fn dry_run(folder: &Folder, files: &str) -> Command {
    let mut kmr = folder.kmr();
    kmr.args(["streaming", "--dry-run", "-input", "s3://b/in", "-output", "s3://b/out", "-files", files]);
    kmr
}

fn shipped(folder: &Folder, files: &str) -> Vec<Value> {
    let manifest: Value = serde_yaml::from_slice(&dry_run(folder, files).output().unwrap().stdout).unwrap();
    manifest["spec"]["files"].as_array().unwrap().clone()
}

#[test]
fn a_shipped_folder_leaves_out_env_and_git_unless_they_are_named() {
    let folder = Folder::new();
    for name in ["map.sh", ".env", ".git/config", "lib/.env.local"] {
        folder.write(&format!("app/{name}"), "text");
    }
    symlink(".env", folder.path("app/settings")).unwrap();
    symlink("../map.sh", folder.path("app/lib/alias")).unwrap();
    let said = dry_run(&folder, "app").succeeds();
    assert!(said.contains("app/.env is left out") && said.contains("app/.git is left out"), "{said}");
    let archive = BASE64_STANDARD.decode(shipped(&folder, "app")[0]["binaryContent"].as_str().unwrap()).unwrap();
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(&archive[..]));
    let files = archive.entries().unwrap().map(Result::unwrap).filter(|entry| entry.header().entry_type().is_file());
    let mut names = Vec::from_iter(files.map(|entry| entry.path().unwrap().display().to_string()));
    names.sort();
    assert_eq!(names, ["lib/alias", "map.sh"]);

    std::fs::remove_file(folder.path("app/lib/alias")).unwrap();
    let names = |files| Vec::from_iter(shipped(&folder, files).iter().map(|file| file["name"].clone()));
    assert_eq!(names("app/*"), ["lib", "map.sh"]);
    assert_eq!(names("app/.env,app/.git"), [".env", ".git"]);
}

#[test]
fn a_link_that_leaves_a_shipped_folder_or_loops_is_refused() {
    let folder = Folder::new();
    folder.write("app/map.sh", "cat").write("elsewhere/notes", "private").write("loop/a/file", "");
    symlink("../elsewhere", folder.path("app/link")).unwrap();
    for files in ["app", "app/*"] {
        dry_run(&folder, files).fails_with(&["app/link leaves the folder"]);
    }
    dry_run(&folder, "app/link").succeeds();
    symlink("..", folder.path("loop/a/up")).unwrap();
    dry_run(&folder, "loop").fails_with(&["a/up leads back"]);
}
