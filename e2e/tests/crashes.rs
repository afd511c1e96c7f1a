//! AppMasters that crash. Only the test cluster lets a test signal a pod's process.

use std::{fs, process::Command};

use serde_json::json;

use crate::harness::{Job, Run, Test, gated::Gated, wait_until};

/// Sends SIGKILL to the job's AppMaster, which it finds by the pod's unique name.
fn crash_app_master(job: &Job) {
    let arguments = format!("\0--pod\0{}\0", job.app_master().name);
    let processes = fs::read_dir("/proc").unwrap().flatten().filter(|process| {
        let line = fs::read_to_string(process.path().join("cmdline")).unwrap_or_default();
        line.starts_with("/kmr\0appmaster\0") && line.contains(&arguments)
    });
    let [process] = &processes.collect::<Vec<_>>()[..] else { panic!("expected one process with {arguments:?}") };
    Command::new("sh").args(["-c", "kill -KILL $0"]).arg(process.file_name()).run();
    wait_until("the AppMaster's process to end", || !process.path().exists());
}

#[test]
fn a_crashed_app_master_is_replaced() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let (job, gate) = gated.start_until_mid_maps(json!({"appMaster": {"maxAttempts": 2}}));
    crash_app_master(&job);
    gate.lift();
    gated.assert_ends_like_the_calm_run(&job);
    gated.assert_early_maps_ran_once();
    assert_eq!(job.lost_app_masters(), (1, 0));
}

#[test]
fn the_last_app_master_crashing_fails_the_job() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let (job, _gate) = gated.start_until_mid_maps(json!({"appMaster": {"maxAttempts": 1}}));
    crash_app_master(&job);
    job.fails("AppMasterFailed", "AppMaster");
    test.bucket.assert_empty("out");
}

#[test]
fn the_operator_finishes_the_last_app_masters_commit() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let (job, completion) = gated.start_until_mid_commit(json!({"appMaster": {"maxAttempts": 1}}));
    let hits = completion.hits();
    crash_app_master(&job);
    job.wait_until("another try at the commit", |_| completion.hits() > hits);
    completion.lift();
    gated.assert_ends_like_the_calm_run(&job);
    assert_eq!(job.pods("appmaster").len(), 1);
}
