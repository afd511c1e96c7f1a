//! Partitioned output, and JSON Lines.

use std::{os::unix::fs::symlink, process::Command};

use serde_json::{Value, json};

use crate::folder::{Folder, Outcome, shell};

fn partitioned(mode: &str) -> Value {
    json!({"output": {"path": "out", "partitionBy": ["dt"], "mode": mode}})
}

fn files(folder: &Folder) -> String {
    let listing =
        Command::new("sh").args(["-c", "find * -type f | LC_ALL=C sort"]).current_dir(folder.path("out")).output();
    String::from_utf8(listing.unwrap().stdout).unwrap().replace('\n', " ")
}

#[test]
fn each_mode_replaces_only_what_it_says() {
    let folder = Folder::new();
    folder.write("in", "1\ta\n../..\tb\n1\tc\td\n\te\n").job(partitioned("ErrorIfExists")).succeeds();
    assert_eq!(folder.read("out/dt=1/part-00000"), "a\nc\td\n");
    assert_eq!(folder.read("out/dt=..%2F../part-00000"), "b\n");

    folder.write("out/dt=1/stale", "").write("out/notes/keep", "").write("out/loose", "");
    folder.write("in", "1\tnew\n2\tnew\n").job(partitioned("OverwritePartitions")).succeeds();
    let kept = "dt=..%2F../part-00000 dt=1/part-00000 dt=2/part-00000 dt=__HIVE_DEFAULT_PARTITION__/part-00000";
    assert_eq!(files(&folder), format!("_SUCCESS {kept} loose notes/keep "));
    assert_eq!(folder.read("out/dt=1/part-00000"), "new\n");

    folder.write("in", "3\tlast\n").job(partitioned("Overwrite")).succeeds();
    assert_eq!(files(&folder), "_SUCCESS dt=3/part-00000 notes/keep ");
}

#[test]
fn overwrite_never_leaves_the_output_through_a_link() {
    let folder = Folder::new();
    folder.write("in", "new\ta\n").write("archive/part-00000", "precious").write("out/dt=old/part-00000", "");
    for (target, link) in [("../archive", "out/dt=linked"), ("../../archive", "out/dt=old/more")] {
        symlink(target, folder.path(link)).unwrap();
    }
    folder.job(partitioned("Overwrite")).succeeds();
    assert_eq!(folder.names("out"), ["_SUCCESS", "dt=new"]);

    symlink("../archive", folder.path("out/dt=linked")).unwrap();
    for mode in ["Overwrite", "OverwritePartitions"] {
        folder.write("in", "linked\ta\n").job(partitioned(mode)).fails_with(&["dt=linked", "symbolic link"]);
    }
    let listing_outside = folder.read("out/_SUCCESS").replace("dt=new/part-00000", "../archive/part-00000");
    folder.write("out/_SUCCESS", listing_outside).write("in", "new\ta\n").job(partitioned("Overwrite")).succeeds();
    assert_eq!(folder.read("archive/part-00000"), "precious");
}

#[test]
fn overwrite_removes_all_that_the_last_job_wrote_and_refuses_another_tools_partitions() {
    let folder = Folder::new();
    let by = |columns: &[&str]| json!({"output": {"path": "out", "mode": "Overwrite", "partitionBy": columns}});
    folder.write("in", "1\ta\n").job(by(&["dt"])).succeeds();
    folder.write("in", "2\ta\n").job(partitioned("OverwritePartitions")).succeeds();
    folder.job(by(&["day"])).succeeds();
    assert_eq!(folder.names("out"), ["_SUCCESS", "day=2"]);

    let mut with_extra_files = by(&[]);
    with_extra_files["map"] = shell("cd \"$KMR_OUTPUT_DIR\"; mkdir users; read name rest; touch users/$name");
    folder.job(with_extra_files.clone()).succeeds();
    folder.write("out/users/mine", "").write("in", "3\ta\n").job(with_extra_files).succeeds();
    assert_eq!(files(&folder), "_SUCCESS part-00000 users/3 users/mine ");

    folder.write("out/year=1/part-0.parquet", "").job(by(&["dt"])).fails_with(&["year=1", "other partition columns"]);
}

#[test]
fn partitions_match_by_value_and_only_in_a_table_with_the_same_columns() {
    let folder = Folder::new();
    folder.write("out/dt=New%20York/part-0.parquet", "").write("out/dt=Paris/part-0.parquet", "");
    folder.write("in", "New York\ta\n").job(partitioned("OverwritePartitions")).succeeds();
    assert_eq!(folder.names("out"), ["_SUCCESS", "dt=New York", "dt=Paris"]);

    for old in ["out/day=1/part-00000", "out/dt=1/hour=2/part-00000", "out/part-00000"] {
        let folder = Folder::new();
        folder
            .write(old, "")
            .write("in", "2\ta\n")
            .job(partitioned("OverwritePartitions"))
            .fails_with(&["other partition"]);
    }
}

#[test]
fn a_partition_is_not_emptied_through_a_link_with_another_spelling() {
    let folder = Folder::new();
    folder.write("archive/h=1/part-00000", "precious").write("out/_SUCCESS", "");
    symlink("../archive", folder.path("out/city=New%20York")).unwrap();
    let output = json!({"path": "out", "mode": "OverwritePartitions", "partitionBy": ["city", "h"]});
    folder.write("in", "New York\t1\ta\n").job(json!({"output": output})).fails_with(&["symbolic link"]);
    assert_eq!(folder.read("archive/h=1/part-00000"), "precious");
}

#[test]
fn a_partition_that_a_failed_commit_left_must_be_written_before_any_other() {
    let folder = Folder::new();
    let notice = json!({"name": "monday", "run": "1", "hash": "", "files": ["dt=1/part-00000", "dt=1/part-00001"]});
    folder.write("out/dt=1/part-00000", "half").write("out/_COMMITTING", notice.to_string());
    folder.write("in", "2\ta\n").job(partitioned("OverwritePartitions")).fails_with(&["monday", "out/dt=1"]);
    folder.write("in", "1\ta\n2\ta\n").job(partitioned("OverwritePartitions")).succeeds();
    assert_eq!(folder.names("out"), ["_SUCCESS", "dt=1", "dt=2"]);
}

#[test]
fn overwrite_is_not_advised_for_files_that_no_job_wrote() {
    for name in ["thesis.tex", "dt=1/h=2/export.csv"] {
        let folder = Folder::new();
        let said = folder.write("in", "a\n").write(&format!("out/{name}"), "").job(json!({})).fails_with(&[name]);
        assert!(!said.contains("Overwrite"), "{said}");
    }
}

#[test]
fn many_partitions_fit_little_memory_and_keep_their_lines_in_order() {
    let folder = Folder::new();
    let line = |number: usize| format!("{number:0>90}\n");
    folder.write("in", (0..200_000).map(|number| format!("{}\t{}", number % 200, line(number))).collect::<String>());
    let mut job = partitioned("ErrorIfExists");
    job["map"] = json!({"builtin": "identity", "resources": {"limits": {"memory": "64Mi"}}});
    folder.job(job).succeeds();
    for partition in 0..200 {
        assert!(
            folder.read(&format!("out/dt={partition}/part-00000"))
                == (partition..200_000).step_by(200).map(line).collect::<String>()
        );
    }
}

#[test]
fn the_cap_on_partitions_holds_for_a_task_and_for_the_job() {
    let folder = Folder::new();
    folder.write("in/a", "1\tx\n2\tx\n").write("in/b", "3\tx\n");
    for files_per_split in [1, 2] {
        let mut job = partitioned("ErrorIfExists");
        (job["output"]["maxPartitions"], job["input"]) =
            (json!(2), json!({"paths": ["in"], "maxFilesPerSplit": files_per_split}));
        folder.job(job).fails_with(&["over 2 partitions"]);
        assert!(folder.names("out").is_empty());
    }
}

#[test]
fn a_line_with_no_partition_field_is_refused() {
    let folder = Folder::new();
    let mut job = partitioned("ErrorIfExists");
    job["map"] = shell("cat");
    folder.write("in", "just text\n").job(job).fails_with(&["it should start with dt"]);
}

#[test]
fn json_lines_output_has_no_tab_at_the_end_and_is_checked() {
    let folder = Folder::new();
    let job = json!({"map": shell("cat"), "output": {"path": "out", "format": "JsonLines"}});
    folder.write("in", "{\"a\":").job(job.clone()).fails_with(&["cannot write the line", "not JSON"]);
    folder.write("in", "{\"a\": 1}\n").job(job).succeeds();
    assert_eq!(folder.output(), "{\"a\": 1}\n");
}
