//! A program written for 0.1.0 still compiles, and gives the same output.
//!
//! It has no test harness, because kmr must be given the process's arguments: with `STEPS` set, this is that program.

#[rustfmt::skip]
#[path = "0.1.0/given/program/main.rs"]
mod program;
#[path = "support/recorded.rs"]
#[expect(dead_code, reason = "the other tests of the release use the rest")]
mod recorded;

use std::{
    env, fs,
    process::{Command, ExitCode},
};

fn main() -> ExitCode {
    if env::var_os("STEPS").is_some() {
        return program::main();
    }
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in recorded::files_in(&recorded::path("../given/program")) {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    let run = |steps: &str| {
        let mut command = Command::new(env::current_exe().unwrap());
        command.env_clear().env("STEPS", steps).current_dir(&folder).args(["run", "job.yaml"]).output().unwrap()
    };
    for steps in ["none", "empty"] {
        let said = String::from_utf8(run(steps).stderr).unwrap();
        assert!(said.contains("there is no native"), "with STEPS={steps}: {said}");
    }
    let outcome = run("all");
    assert!(outcome.status.success(), "{}", String::from_utf8_lossy(&outcome.stderr));
    let output = recorded::files_in(&folder.path().join("out"));
    let success: serde_json::Value = serde_json::from_slice(&output["_SUCCESS"]).unwrap();
    recorded::assert_nothing_lost(&recorded::json("local/program/counters.json"), &success["counters"], "counters");
    assert_eq!(recorded::parts(output), recorded::parts(recorded::files_in(&recorded::path("local/program"))));
    println!("the program written for 0.1.0 gives the same output");
    ExitCode::SUCCESS
}
