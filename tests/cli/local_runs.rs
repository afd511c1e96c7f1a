//! Runs that share a machine: with each other, with other users, and with what a dead run left.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    process::{Child, Stdio},
};

use serde_json::{Value, json};

use crate::folder::{Folder, Outcome, shell, wait_until};

/// Starts a job whose mapper waits for the file `go`.
fn start_held(folder: &Folder, mut fields: Value) -> Child {
    fields["map"] = shell(r#"touch "$ROOT/began"; until [ -e "$ROOT/go" ]; do echo . >&2; sleep 0.02; done; cat"#);
    fields["map"]["env"] = json!([{"name": "ROOT", "value": folder.path("")}]);
    let child = folder.write("in", "1\ta\n").job(fields).stderr(Stdio::null()).spawn().unwrap();
    wait_until(|| folder.path("began").exists());
    child
}

fn let_finish(folder: &Folder, mut child: Child) {
    folder.write("go", "");
    assert!(child.wait().unwrap().success());
}

#[test]
fn runs_on_a_folder_and_on_its_subfolder_keep_each_other_out() {
    let parent = json!({"output": {"path": "out", "mode": "Overwrite", "partitionBy": ["d"]}});
    let child = json!({"output": {"path": "out/d=1/h=2"}, "storage": {"staging": "elsewhere"}});
    for (first, second) in [(&parent, &child), (&child, &parent)] {
        let folder = Folder::new();
        let running = start_held(&folder, first.clone());
        folder.job(second.clone()).fails_with(&["another kmr is writing"]);
        let_finish(&folder, running);
    }
}

#[test]
fn outputs_that_share_only_a_staging_folder_run_side_by_side() {
    let folder = Folder::new();
    let writing = |output| json!({"output": {"path": output}, "storage": {"staging": "work"}});
    let running = start_held(&folder, writing("first"));
    folder.job(writing("second")).succeeds();
    folder.job(json!({"output": {"path": "first"}})).fails_with(&["another kmr is writing"]);
    let_finish(&folder, running);
    assert_eq!(folder.parts("first"), folder.parts("second"));
    assert_eq!(folder.names(""), ["began", "first", "go", "in", "job.yaml", "second", "tmp"]);
}

#[test]
fn other_users_cannot_enter_staging_or_scratch_and_the_output_is_as_open_as_any_file() {
    for (fields, runs) in
        [(json!({}), "_kmr-out/_local/job"), (json!({"storage": {"staging": "open"}}), "open/_local/job")]
    {
        let folder = Folder::new();
        let mode = |name: &str| fs::metadata(folder.path(name)).unwrap().permissions().mode() & 0o777;
        fs::create_dir(folder.path("open")).unwrap();
        let running = start_held(&folder, fields);
        for private in [runs, "tmp"] {
            assert_eq!(
                Vec::from_iter(folder.names(private).iter().map(|name| mode(&format!("{private}/{name}")))),
                [0o700]
            );
        }
        let_finish(&folder, running);
        assert_eq!((mode("out"), mode("out/part-00000")), (mode("tmp"), mode("in")));
    }
}

#[test]
fn the_next_run_clears_a_killed_ones_scratch_and_spares_a_live_ones() {
    let folder = Folder::new();
    let mut running = start_held(&folder, json!({}));
    folder.job(json!({"output": {"path": "beside"}})).succeeds();
    assert_eq!(folder.names("tmp").len(), 1);
    running.kill().and_then(|()| running.wait()).unwrap();
    folder.write("go", "").job(json!({"output": {"path": "after"}})).succeeds();
    assert_eq!(folder.names("tmp"), [""; 0]);
}

#[test]
fn the_deadline_does_not_wait_for_planning() {
    let folder = Folder::new();
    // It takes no space, and would take hours to scan.
    fs::File::create(folder.path("in")).unwrap().set_len(4 << 40).unwrap();
    let job = json!({"input": {"paths": ["in"], "format": "NLine"}, "activeDeadlineSeconds": 1});
    let mut running = folder.job(job);
    let running =
        std::cell::RefCell::new(running.stderr(fs::File::create(folder.path("log")).unwrap()).spawn().unwrap());
    wait_until(|| running.borrow_mut().try_wait().unwrap().is_some());
    assert!(folder.read("log").contains("activeDeadlineSeconds"), "{}", folder.read("log"));
}
