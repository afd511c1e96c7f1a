//! Which files an input stands for, and the inputs that are refused for what their folders hold.

use std::{fs, os::unix::fs::symlink, process::Stdio};

use serde_json::{Value, json};

use crate::folder::{Folder, Outcome, shell, wait_until};

/// A folder in which each of these files holds its own name.
fn with_files(names: &[&str]) -> Folder {
    let folder = Folder::new();
    for name in names {
        folder.write(name, if name.ends_with("$folder$") { String::new() } else { format!("{name}\n") });
    }
    folder
}

/// The lines that a job with this input reads, in order.
#[track_caller]
fn read(folder: &Folder, input: Value, has_hadoops_rules: bool) -> Vec<String> {
    let output = json!({"path": "out", "mode": "Overwrite"});
    folder.job(json!({"input": input, "output": output, "hadoopRules": has_hadoops_rules})).succeeds();
    let mut lines: Vec<_> = folder.output().lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

fn paths(paths: &[&str]) -> Value {
    json!({"paths": paths})
}

#[test]
fn two_stars_stand_for_any_folders_that_are_not_hidden() {
    let folder =
        with_files(&["in/a.log", "in/x/b.log", "in/x/y/c.log", "in/x/y/d.txt", "in/_old/e.log", "in/_SUCCESS"]);
    assert_eq!(read(&folder, paths(&["in/**/*.log"]), false), ["in/a.log", "in/x/b.log", "in/x/y/c.log"]);
    assert_eq!(read(&folder, paths(&["in/**/y/*.txt"]), false), ["in/x/y/d.txt"]);
    for everything in ["in/**", "in/**/*"] {
        assert_eq!(read(&folder, paths(&[everything]), false).len(), 4);
    }
    assert_eq!(read(&folder, paths(&["in/*/*.log"]), false), ["in/x/b.log"]);
    assert_eq!(read(&folder, paths(&["in/_o*/*.log"]), false), ["in/_old/e.log"]);
    assert_eq!(read(&folder, paths(&["in/**/*.log"]), true), ["in/_old/e.log", "in/x/b.log"]);
}

#[test]
fn brackets_and_braces_that_match_nothing_are_part_of_the_name() {
    let names = ["stock [final].csv", "data [2026]/a.csv", "{guid}/b", "open[.csv", "[z-a]"];
    let folder = with_files(&names);
    for (path, name) in [names[0], "data [2026]/*.csv", "{guid}", names[3], names[4]].into_iter().zip(names) {
        assert_eq!(read(&folder, paths(&[path]), false), [name]);
    }
    folder
        .job(json!({"input": paths(&[names[0]]), "output": {"path": "new"}, "hadoopRules": true}))
        .fails_with(&["matches no"]);
}

/// It is not among the cases in `tests/files`, since Cargo packages no file with such a name.
#[test]
fn a_colon_is_part_of_a_name() {
    assert_eq!(read(&with_files(&["in/12:30.txt"]), paths(&["in/12:30.txt"]), false), ["in/12:30.txt"]);
}

#[test]
fn markers_and_half_copied_files_are_passed_over_and_underscored_partitions_are_read() {
    let folder =
        with_files(&["in/_y=1/a", "in/_y=1_$folder$", "in/_y=1/b._COPYING_", "in/_y=1/m_$folder$", "in/_kmr-y=2/c"]);
    let recursively = json!({"paths": ["in"], "recursive": true, "format": "WholeFile"});
    folder.job(json!({"input": recursively, "map": shell("cat \"$KMR_INPUT_FILE\"")})).succeeds();
    assert_eq!(folder.success()["counters"]["Task"]["MAP_INPUT_RECORDS"], 1);
    for path in ["in/_y=1", "in/*/*", "in/*"] {
        assert_eq!(read(&folder, paths(&[path]), false), ["in/_y=1/a"]);
    }
}

#[test]
fn a_file_is_read_once_however_many_paths_and_links_lead_to_it() {
    let folder = with_files(&["in/01-31", "in/sub/a"]);
    assert_eq!(read(&folder, paths(&["in/01-*", "in/*-31"]), false), ["in/01-31"]);
    assert_eq!(read(&folder, paths(&["in/01-*", "in/*-31"]), true), ["in/01-31"; 2]);
    for (target, link) in [("..", "in/sub/up"), ("..", "in/sub/back"), (".", "in/here"), ("01-31", "in/latest")] {
        symlink(target, folder.path(link)).unwrap();
    }
    assert_eq!(read(&folder, json!({"paths": ["in"], "recursive": true}), false), ["in/01-31", "in/sub/a"]);
    assert_eq!(read(&folder, paths(&["in/**/a"]), false), ["in/sub/a"]);
}

#[test]
fn each_name_in_braces_must_exist() {
    let folder = with_files(&["logs/01/a.csv", "logs/03/a.csv"]);
    for path in ["logs/{01,02,03}", "logs/{01,02}/*.csv"] {
        folder.job(json!({"input": paths(&[path])})).fails_with(&["logs/02"]);
        assert!(!folder.path("out").exists());
    }
    assert_eq!(read(&folder, paths(&["logs/{01,03}/*.{csv,tsv}"]), false).len(), 2);
    assert_eq!(read(&folder, json!({"paths": ["logs/{01,02}"], "allowEmpty": true}), false).len(), 1);
    assert_eq!(read(&folder, paths(&["logs/{01,02}"]), true).len(), 1);
}

#[test]
fn a_folder_with_no_data_is_missing_unless_it_is_empty_on_purpose() {
    let folder = with_files(&["hidden/_export.txt", "out/part-00000"]);
    fs::create_dir(folder.path("empty")).unwrap();
    folder.write("csv/a.csv", "").write("done/_SUCCESS", "");
    let output = json!({"path": "out", "mode": "Overwrite"});
    for (input, word) in [
        (paths(&["hidden"]), "_export.txt"),
        (paths(&["hid*"]), "no data file"),
        (paths(&["empty"]), "allowEmpty"),
        (json!({"paths": ["csv"], "format": "Csv"}), "a.csv"),
    ] {
        folder.job(json!({"input": input, "output": output})).fails_with(&[word]);
        assert_eq!(folder.output(), "out/part-00000\n");
    }
    for input in [paths(&["done"]), paths(&["csv"]), json!({"paths": ["empty"], "allowEmpty": true})] {
        assert_eq!(read(&folder, input, false), [""; 0]);
    }
    assert_eq!(read(&folder, paths(&["empty"]), true), [""; 0]);
}

#[test]
fn an_output_that_the_input_would_match_is_refused_in_every_mode() {
    let folder = with_files(&["data/a.txt"]);
    for input in [json!({"paths": ["data"], "recursive": true}), paths(&["data/*"]), paths(&["data/**/part-*"])] {
        folder.job(json!({"input": input, "output": {"path": "data/counts"}})).fails_with(&["inside the input"]);
    }
    let staged_inside = json!({"input": {"paths": ["data"], "recursive": true}, "storage": {"staging": "data/work"}});
    folder.job(staged_inside).fails_with(&["staging folder", "inside the input"]);
    let table = json!({"path": "data/counts", "partitionBy": ["dt"]});
    folder.job(json!({"input": paths(&["data/*/dt=202[5-6]-*"]), "output": table})).fails_with(&["inside the input"]);
    folder.job(json!({"input": paths(&["data/*.txt"]), "output": {"path": "data/counts"}})).succeeds();
}

#[test]
fn input_that_is_plainly_unfinished_is_refused_with_what_to_delete() {
    let folder = with_files(&["spark/d=1/part-00000", "spark/_temporary/0/part-00001"]);
    for path in ["spark/d=1", "spark/d=*", "spark/**/part-*"] {
        folder.job(json!({"input": paths(&[path])})).fails_with(&["unfinished", "delete", "spark/_temporary"]);
    }

    let table = json!({"path": "table", "partitionBy": ["d"]});
    folder.write("in", "1\ta\n2\tb\n").job(json!({"output": table})).succeeds();
    folder.write("table/_COMMITTING", "");
    for path in ["table/*", "table/d=2", "table/d=2/part-00000"] {
        folder.job(json!({"input": paths(&[path])})).fails_with(&["committing", "table/_COMMITTING"]);
    }
    fs::remove_file(folder.path("table/_COMMITTING")).unwrap();

    folder.write("table/d=1/part-00000", "longer\n");
    folder.job(json!({"input": paths(&["table/d=1"])})).fails_with(&["d=1/part-00000", "table/_SUCCESS"]);
    fs::remove_dir_all(folder.path("table/d=1")).unwrap();
    folder.job(json!({"input": {"paths": ["table"], "recursive": true}})).fails_with(&["d=1/part-00000"]);
    assert_eq!(read(&folder, paths(&["table/d=2"]), false), ["b"]);

    folder.write("in", "again\n").job(json!({"output": {"path": "table/d=1"}})).succeeds();
    assert_eq!(read(&folder, paths(&["table/*"]), false), ["again", "b"]);
    assert_eq!(read(&folder, paths(&["table/d=1/part-00000"]), false), ["again"]);
}

#[test]
fn a_glob_does_not_pass_over_a_folder_whose_files_are_still_to_come() {
    let folder = with_files(&["days/1/part-00000", "days/2/_temporary/0/part-00000"]);
    for path in ["days/*/part-*", "days/*/part-00000", "days/**/part-*", "days/*/h=*/part-*"] {
        folder.job(json!({"input": paths(&[path])})).fails_with(&["unfinished", "days/2/_temporary"]);
    }
}

#[test]
fn a_link_to_a_partition_leaves_its_table_whole() {
    let folder = Folder::new();
    let table = json!({"path": "table", "partitionBy": ["d", "h"]});
    folder.write("in", "1\t1\ta\n2\t1\tb\n").job(json!({"output": table})).succeeds();
    for (target, link) in [("d=1", "table/beside"), ("d=2/h=1", "table/above")] {
        symlink(target, folder.path(link)).unwrap();
    }
    assert_eq!(read(&folder, json!({"paths": ["table"], "recursive": true}), false), ["a", "b"]);
}

#[test]
fn a_table_with_a_log_is_not_taken_for_plain_parquet() {
    for (log, data, inputs, kind) in [
        ("t/_delta_log/0.json", "t/d=1/a.parquet", ["t", "t/d=1", "t/*/*.parquet"], "Delta"),
        ("t/metadata/v1.metadata.json", "t/data/d=1/a.parquet", ["t", "t/data/d=1", "t/**/*.parquet"], "Iceberg"),
        ("t/.hoodie/hoodie.properties", "t/a.parquet", ["t", "t/*", "t/*.parquet"], "Hudi"),
    ] {
        let folder = with_files(&[log, data]);
        for input in inputs {
            folder.job(json!({"input": {"paths": [input], "format": "Parquet"}})).fails_with(&[kind]);
        }
    }
}

#[test]
fn waiting_for_success_outlasts_a_writer_and_accepts_a_partition_of_its_table() {
    let folder = Folder::new();
    let table = json!({"path": "table", "partitionBy": ["d"], "mode": "Overwrite"});
    folder.write("in", "1\told\n").job(json!({"output": table})).succeeds();

    let mut map = shell(r#"touch "$ROOT/began"; until [ -e "$ROOT/go" ]; do sleep 0.01; done; cat"#);
    map["env"] = json!([{"name": "ROOT", "value": folder.path("")}]);
    let mut writer =
        folder.write("in", "1\tnew\n").job(json!({"output": table, "map": map})).stderr(Stdio::null()).spawn().unwrap();
    wait_until(|| folder.path("began").exists());
    let mut reader = folder.job(json!({"input": {"paths": ["table/d=1"], "waitForSuccess": true}}));
    let mut reader = reader.stderr(fs::File::create(folder.path("log")).unwrap()).spawn().unwrap();
    wait_until(|| folder.read("log").contains("is writing"));
    folder.write("go", "");
    assert!(writer.wait().unwrap().success() && reader.wait().unwrap().success());
    assert_eq!(folder.output(), "new\n");
}

#[test]
fn a_short_glob_that_stands_for_very_many_paths_is_refused() {
    let glob = "{a,b}".repeat(13) + &"/*".repeat(100);
    Folder::new().job(json!({"input": paths(&[&glob])})).fails_with(&["too many paths"]);
}
