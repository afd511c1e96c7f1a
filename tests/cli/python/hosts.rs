//! Hosts that die, hang, start processes or print too much.

use std::{fs, process::Stdio};

use serde_json::json;

use super::{counter, job, job_on, numbers, once, step, step_with, tasks};
use crate::folder::{Folder, Outcome, wait_until};

const LINES: usize = 100_000;

/// The property `act` is a statement. The step runs it once, halfway through its input and with output under way.
const DISTURBED: &str = "
    import os, signal, sys
    import kmr
    from aids import is_first, note

    def copy(line):
        kmr.count('Lines', 'Seen')
        yield line
        if line == '50000' and is_first('acted'):
            note('processes', os.getpid())
            exec(kmr.property('act'))

    def copy_key(key, values):
        return copy(next(values))

    def pair(line):
        yield int(line), line
";

fn folder_with_lines() -> Folder {
    let folder = Folder::new();
    folder.write("in", numbers(LINES));
    folder
}

#[track_caller]
fn assert_is_whole(folder: &Folder, act: &str) {
    assert!(folder.output() == numbers(LINES), "the output is wrong after {act}");
    assert_eq!(counter(folder, "Lines", "Seen"), LINES as i64, "after {act}");
}

/// Waits for the end of each process that the step has noted. One that nobody has reaped yet counts as ended.
#[track_caller]
fn wait_for_no_processes(folder: &Folder) {
    for id in folder.read("processes").lines() {
        wait_until(|| !fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z ")));
    }
}

#[test]
fn a_host_that_exits_or_crashes_costs_one_attempt_and_no_record() {
    for act in ["os._exit(0)", "os._exit(3)", "sys.exit(0)", "os.kill(os.getpid(), signal.SIGKILL)"] {
        let folder = folder_with_lines();
        job(&folder, DISTURBED, json!({"map": step("copy"), "properties": {"act": act}})).succeeds();
        assert_is_whole(&folder, act);
        assert_eq!(counter(&folder, "Job", "NUM_FAILED_MAPS"), 1, "{act}");
    }
}

#[test]
fn a_reducers_host_that_dies_is_replaced_too() {
    let folder = folder_with_lines();
    let act = "os._exit(0)";
    job(&folder, DISTURBED, json!({"map": step("pair"), "reduce": step("copy_key"), "properties": {"act": act}}))
        .succeeds();
    assert_is_whole(&folder, act);
    assert_eq!(counter(&folder, "Job", "NUM_FAILED_REDUCES"), 1);
}

#[test]
fn a_dead_host_is_reported_with_its_code_and_its_last_words() {
    for (end, words) in [("os._exit(3)", "code 3"), ("os.kill(os.getpid(), signal.SIGKILL)", "signal 9")] {
        let folder = folder_with_lines();
        let act = format!("print('the last', 'words'); {end}");
        let map = step_with("copy", json!({"maxAttempts": 1, "maxFailedRecords": 10}));
        job(&folder, DISTURBED, json!({"map": map, "properties": {"act": act}})).fails_with(&[words, "the last words"]);
    }
}

#[test]
fn a_host_that_hangs_is_killed_after_the_task_timeout() {
    let folder = folder_with_lines();
    let act = "signal.signal(signal.SIGTERM, signal.SIG_IGN); signal.pause()";
    job(&folder, DISTURBED, json!({"map": step("copy"), "properties": {"act": act}, "taskTimeout": "2s"})).succeeds();
    assert_is_whole(&folder, act);
    assert!(counter(&folder, "Job", "NUM_FAILED_MAPS") >= 1);
    wait_for_no_processes(&folder);
}

#[test]
fn a_slow_step_that_yields_nothing_is_not_taken_for_hung() {
    let code = "
        import time

        def ponder(line):
            time.sleep(0.1)
    ";
    let folder = Folder::new();
    job(folder.write("in", numbers(50)), code, json!({"map": once("ponder"), "taskTimeout": "4s"})).succeeds();
    assert_eq!(counter(&folder, "Task", "MAP_INPUT_RECORDS"), 50);
}

#[test]
fn a_forked_child_adds_nothing_to_the_output_however_it_ends() {
    // The last child returns into the host, as if it were the parent.
    for end in ["os._exit(0)", "sys.exit(0)", "1 / 0", "None"] {
        let folder = folder_with_lines();
        let act = format!("os.wait() if os.fork() else {end}");
        job(&folder, DISTURBED, json!({"map": once("copy"), "properties": {"act": act}})).succeeds();
        assert_is_whole(&folder, &act);
    }
}

#[test]
fn a_child_that_outlives_its_host_holds_nothing_up_and_is_killed() {
    for end in ["pass", "os._exit(1)"] {
        let folder = folder_with_lines();
        let act = format!("child = os.fork()\nif not child: signal.pause()\nnote('processes', child)\n{end}");
        job(&folder, DISTURBED, json!({"map": step("copy"), "properties": {"act": act}, "taskTimeout": "60s"}))
            .succeeds();
        assert_is_whole(&folder, &act);
        wait_for_no_processes(&folder);
    }
}

#[test]
fn a_step_may_keep_a_pool_of_processes() {
    let code = "
        import multiprocessing
        import kmr

        def negate(line):
            return str(-int(line))

        class Pooled:
            def __init__(self):
                self.pool = multiprocessing.get_context(kmr.property('method')).Pool(2)

            def __call__(self, lines):
                return self.pool.map(negate, lines)
    ";
    for method in ["fork", "spawn"] {
        let folder = Folder::new();
        let map = step_with("Pooled", json!({"batchSize": 2, "maxAttempts": 1}));
        let spec = json!({"input": tasks(&folder, 2, "1\n2\n3\n"), "map": map, "properties": {"method": method}});
        job_on(1, &folder, code, spec).succeeds();
        assert_eq!(folder.output(), "-1\n-2\n-3\n".repeat(2), "{method}");
    }
}

#[test]
fn the_standard_streams_carry_no_records() {
    for act in [
        "print('noise\\n' * 1_000_000); print('x' * 8_000_000, file=sys.stderr); os.write(1, bytes(range(256)))",
        "assert sys.stdin.read() == ''; assert os.system('cat; echo noise') == 0",
    ] {
        let folder = folder_with_lines();
        job(&folder, DISTURBED, json!({"map": once("copy"), "properties": {"act": act}})).succeeds();
        assert_is_whole(&folder, act);
    }
}

#[test]
fn no_host_is_left_when_kmr_ends_or_is_killed() {
    let folder = folder_with_lines();
    job(&folder, DISTURBED, json!({"map": step("copy"), "properties": {"act": "pass"}})).succeeds();
    wait_for_no_processes(&folder);

    // A host that is not reading cannot tell that its pipes have closed.
    let folder = folder_with_lines();
    let spec = json!({"map": step("copy"), "properties": {"act": "note('paused'); signal.pause()"}});
    let mut kmr = job(&folder, DISTURBED, spec).stderr(Stdio::null()).spawn().unwrap();
    wait_until(|| folder.path("paused").exists());
    kmr.kill().unwrap();
    kmr.wait().unwrap();
    wait_for_no_processes(&folder);
}
