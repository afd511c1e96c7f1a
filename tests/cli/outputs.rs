//! Partitioned output, and JSON Lines.

use std::process::Command;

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
    let (folder, mut job) = (Folder::new(), partitioned("ErrorIfExists"));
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
