//! What becomes of a job when its programs stop early, leave processes behind or print secrets, and of them when kmr ends.

use std::{
    fs,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use crate::folder::{Folder, Outcome, shell, wait_until};

fn numbers(count: u32) -> String {
    (0..count).map(|number| format!("{number}\n")).collect()
}

fn once(script: &str) -> Value {
    json!({"command": ["sh", "-c", script], "maxAttempts": 1})
}

/// `kmr` with the same arguments and surroundings, started by `script` as `"$@"`.
fn under(script: &str, kmr: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", script, "sh"]).arg(kmr.get_program()).args(kmr.get_args()).stdin(Stdio::null());
    shell.env_clear().envs(kmr.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.current_dir(kmr.get_current_dir().unwrap());
    shell
}

#[test]
fn a_program_that_dies_inside_a_pipeline_fails_its_step_and_shows_its_stderr() {
    let folder = Folder::new();
    let broken = "no-such-tool | sort";
    folder.write("in", "one line, which fits into the pipe\n");
    for (role, job) in [
        ("mapper", json!({"map": once(broken)})),
        ("combiner", json!({"combine": shell(broken), "reduce": {"builtin": "identity"}})),
        ("reducer", json!({"reduce": once(broken)})),
    ] {
        folder.job(job).fails_with(&[&format!("{role} exited without reading"), "mayStopReading", "no-such-tool"]);
    }
}

#[test]
fn under_hadoops_rules_only_input_that_overflows_the_pipe_must_be_read() {
    let folder = Folder::new();
    let job = json!({"map": once("true"), "hadoopRules": true});
    folder.write("in", numbers(200_000)).job(job.clone()).fails_with(&["without reading"]);
    folder.write("in", numbers(1000)).job(job).succeeds();
}

#[test]
fn a_step_that_may_stop_reading_still_counts_every_record() {
    let folder = Folder::new();
    let head = |lines: u32| json!({"command": ["head", "-n", lines.to_string()], "mayStopReading": true});
    let job = json!({"map": head(100_000), "combine": head(90_000), "reduce": head(1)});
    folder.write("in", numbers(300_000)).job(job).succeeds();
    assert_eq!(folder.output(), "0\n");
    let counters = &folder.success()["counters"]["Task"];
    assert_eq!([&counters["MAP_INPUT_RECORDS"], &counters["REDUCE_INPUT_RECORDS"]], [300_000, 90_000]);
}

/// Runs until the test's folder is gone.
fn loop_in(folder: &Folder) -> String {
    folder.write("alive", "").write("loop.sh", r#"while [ -e "$1" ]; do sleep 0.1; done"#);
    format!("sh '{}' '{}'", folder.path("loop.sh").display(), folder.path("alive").display())
}

#[test]
fn a_background_process_that_holds_stdout_is_named() {
    let folder = Folder::new();
    folder.write("in", "a\n");
    let job = json!({"map": once(&format!("{} & cat", loop_in(&folder)))});
    folder.job(job).fails_with(&["left a background process", "holds its stdout"]);
}

#[test]
fn a_daemon_that_holds_stderr_or_a_child_that_soon_ends_costs_no_output() {
    let folder = Folder::new();
    let script = format!("setsid {} >/dev/null & cat; (sleep 0.2; echo late) &", loop_in(&folder));
    folder.write("in", "a\n").job(json!({"map": once(&script)})).succeeds();
    assert_eq!(folder.output(), "a\nlate\n");
}

fn has_ended(id: &str) -> bool {
    // A process that nobody has reaped yet counts as ended.
    !fs::read_to_string(format!("/proc/{}/stat", id.trim())).is_ok_and(|stat| !stat.contains(") Z "))
}

/// A job whose mapper is a pipeline. Its first program writes its id to `id`, and goes on while `alive` is there.
fn lingering(folder: &Folder) -> Command {
    let script =
        format!(r#"sh -c 'echo $$ >"$0"; exec "$@"' '{}' {} | cat"#, folder.path("id").display(), loop_in(folder));
    let map = json!({"command": ["sh", "-c", script], "mayStopReading": true});
    folder.write("in", "a\n").job(json!({"map": map}))
}

fn signal_when_mapping(folder: &Folder, kmr: &mut Command, signal: &str) -> std::process::Child {
    let child = kmr.stderr(Stdio::null()).spawn().unwrap();
    wait_until(|| fs::read_to_string(folder.path("id")).is_ok_and(|id| id.ends_with('\n')));
    Command::new("sh").args(["-c", &format!("kill -s {signal} {}", child.id())]).succeeds();
    child
}

#[test]
fn a_whole_pipeline_ends_with_kmr() {
    for signal in ["HUP", "KILL"] {
        let folder = Folder::new();
        // The tests themselves may be running under nohup.
        let mut kmr = under(r#"exec env --default-signal=HUP "$@""#, &lingering(&folder));
        let status = signal_when_mapping(&folder, &mut kmr, signal).wait().unwrap();
        wait_until(|| has_ended(&folder.read("id")));
        if signal == "HUP" {
            assert_eq!(status.code(), Some(1));
            assert_eq!(folder.names("tmp"), [""; 0], "it cleans up, as after Ctrl-C");
        }
    }
}

#[test]
fn under_nohup_a_hangup_stops_nothing() {
    let folder = Folder::new();
    let mut child = signal_when_mapping(&folder, &mut under(r#"trap '' HUP; exec "$@""#, &lingering(&folder)), "HUP");
    fs::remove_file(folder.path("alive")).unwrap();
    assert!(child.wait().unwrap().success());
}

#[test]
fn merges_fit_into_a_low_limit_of_open_files() {
    let folder = Folder::new();
    for file in 0..150 {
        folder.write(&format!("in/{file}"), numbers(20));
    }
    let reduce = json!({"builtin": "identity", "tasks": 2, "maxAttempts": 1});
    let job = folder.job(json!({"input": {"paths": ["in"], "maxFilesPerSplit": 1}, "reduce": reduce}));
    under(r#"ulimit -n 100; exec "$@""#, &job).succeeds();
    assert_eq!(folder.output().lines().count(), 3000);
}

#[test]
fn a_variable_is_never_cut_short() {
    let folder = Folder::new();
    let long = "x".repeat(121 << 10);
    folder.write("in", "a\n");
    folder.job(json!({"properties": {"ids": long}, "map": shell("cat")})).fails_with(&["property ids is over 120Ki"]);
    let map = json!({"command": ["cat"], "env": [{"name": "IDS", "value": long}]});
    folder.job(json!({"map": map})).fails_with(&["variable IDS is over 120Ki"]);

    let missing = (0..600).map(|number| format!("{number:0200}"));
    let input = json!({"paths": Vec::from_iter(missing.chain(["in".into()])), "allowEmpty": true});
    folder.job(json!({"input": input, "map": shell(r#"cat; echo "${mapred_input_dir-unset}""#)})).succeeds();
    assert_eq!(folder.output(), "a\nunset\n");
}

#[test]
fn a_secret_is_hidden_in_logs_and_messages_wherever_it_falls() {
    let folder = Folder::new();
    let env = json!([{"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}]);
    let fails = |script: &str, words: &[&str]| {
        let map = json!({"command": ["sh", "-c", script], "env": env, "maxAttempts": 1});
        let mut job = folder.write("in", "a\n").job(json!({"map": map, "reduce": {"builtin": "sum"}}));
        let said = job.env("PASSWORD", "QQQ\"JJJ").fails_with(words);
        assert!(!said.contains("QQ") && !said.contains("JJ"), "{said}");
    };
    fails(r#"echo "password $PASSWORD" >&2; exit 1"#, &["password [hidden]"]);
    // The long line is logged in pieces, and here one would end inside the secret.
    fails(r#"printf '%16500sQQQ' '' >&2; sleep 0.2; printf '"JJJ\n' >&2; exit 1"#, &["[hidden]"]);
    // A message quotes the first 80 bytes of a value.
    fails(r#"cat >/dev/null; printf 'k\t%77s%s\n' '' "$PASSWORD""#, &["[hidden]", "64-bit integer"]);
}
