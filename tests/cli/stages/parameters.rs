//! `parameters`, and `--set`.

use std::process::Command;

use serde_json::json;

use super::{files, overwrite, run_spec, text};
use crate::folder::{Folder, Outcome, shell};

/// Copies `in/DAY` to `out/DAY`.
fn daily(folder: &Folder, day: &str) -> Command {
    let stages = json!([{"name": "copy", "input": files("in/$(day)"), "output": overwrite("out/$(day)")}]);
    let mut command = run_spec(folder, json!({"parameters": {"day": "2026-01-31"}, "stages": stages}), 2);
    command.arg("--set").arg(format!("day={day}"));
    command
}

#[test]
fn a_job_without_stages_takes_parameters_and_dates_take_offsets() {
    let folder = Folder::new();
    let job = json!({
        "parameters": {"day": "2026-03-01"}, "input": files("in/$(day-1d)"), "output": {"path": "out/$(day:%Y/%m)"},
    });
    folder.write("in/2026-02-28", "february\n").write("in/2025-12-31", "december\n");
    folder.job(job.clone()).succeeds();
    folder.job(job.clone()).args(["--set", "day=2026-01-01"]).succeeds();
    assert_eq!([text(&folder, "out/2026/03"), text(&folder, "out/2026/01")], ["february\n", "december\n"]);
    folder.job(job).args(["--set", "day=soon"]).fails_with(&["day", "soon", "date"]);
}

#[test]
fn a_value_reaches_a_program_as_the_text_that_it_is() {
    let folder = Folder::new();
    let mut map = shell(r#"cat >/dev/null; printf %s "$FROM_ENV|$from_property" >"$ROOT/seen""#);
    map["env"] = json!([{"name": "FROM_ENV", "value": "<$(value)>"}]);
    let spec = json!({
        "parameters": {"value": "", "other": "filled in twice"},
        "properties": {"from.property": "$(value)"},
        "stages": [{"name": "show", "input": files("in"), "map": map, "output": overwrite("out")}],
    });
    folder.write("in", "a\n");
    let values = ["", "007", "a=b,c=d", "$(other) $(value) $$(other)", "`echo x`; $HOME '\" \\", "\"}, x: [\n- é"];
    for value in values {
        run_spec(&folder, spec.clone(), 2).arg("--set").arg(format!("value={value}")).succeeds();
        assert_eq!(folder.read("seen"), format!("<{value}>|{value}"));
    }
    run_spec(&folder, spec, 2).args(["--set", "value=$(scheduledDate)"]).fails_with(&["only a CronMapReduceJob"]);
}

#[test]
fn a_value_in_part_of_a_path_is_no_glob() {
    let folder = Folder::new();
    folder.write("in/a", "matched by a glob\n");
    for day in ["*", "[a]", "{a,b}", "?", "\\a"] {
        daily(folder.write(&format!("in/{day}"), format!("{day}\n")), day).succeeds();
        assert_eq!(text(&folder, &format!("out/{day}")), format!("{day}\n"));
    }
}

#[test]
fn a_value_cannot_lead_a_path_to_the_folder_above() {
    let folder = Folder::new();
    folder.write("in/a", "a\n").write("out/part-00000", "precious");
    for day in ["", ".", "..", "a/..", "../out", "/", "./"] {
        daily(&folder, day).fails_with(&["$(day) is part of a path"]);
    }
    assert_eq!(folder.names("out"), ["part-00000"]);
    assert_eq!(folder.read("out/part-00000"), "precious");
}

#[test]
fn a_value_that_is_a_whole_path_may_be_a_glob() {
    let folder = Folder::new();
    let job = json!({"parameters": {"source": "none"}, "input": files("$(source)")});
    folder.write("in/a.txt", "a\n").write("in/b.csv", "b\n").job(job).args(["--set", "source=in/*.txt"]).succeeds();
    assert_eq!(folder.output(), "a\n");
}

#[test]
fn set_takes_only_the_jobs_own_parameters_and_plan_takes_it_too() {
    let folder = Folder::new();
    folder.write("in/monday", "a\n");
    daily(&folder, "monday").args(["--set", "dya=1"]).fails_with(&["dya", "day"]);
    daily(&folder, "monday").args(["--set", "day"]).fails_with(&["="]);
    let plan = folder.kmr().args(["plan", "job.yaml", "--set", "day=monday"]).output().unwrap();
    assert!(plan.status.success() && String::from_utf8(plan.stdout).unwrap().contains("in/monday"));
    assert!(!folder.path("out").exists());
}
