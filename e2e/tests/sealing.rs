//! Someone who can read only the bucket learns nothing private from staging.

use serde_json::json;

use crate::harness::{Fault, Run, Test, gated::Gated, manifest, resources, text};

#[track_caller]
fn assert_nothing_private_is_staged(test: &Test, kinds: &[&str]) {
    let names = test.bucket.list("_kmr");
    for kind in kinds {
        assert!(names.iter().any(|name| name.contains(kind)), "there is no {kind} among {names:?}");
    }
    for name in names {
        let content = test.bucket.get(&format!("_kmr/{name}"));
        assert!(!content.contains("PRIVATE"), "{name} holds {content}");
    }
}

#[test]
fn staging_holds_no_private_bytes_during_or_after_a_run() {
    let test = Test::start();
    test.bucket.put("rows/PRIVATE-name", "PRIVATE-a\t1\nPRIVATE-b\t2\nPRIVATE-c\t3\n");
    let hold = test.proxy.inject(Fault::Hold, |request| request.path == "/wait");
    // The first attempt fails, so that the journal holds its stderr.
    let map = r#"cat file >&2; test -z "$KMR_SECRET_STAGING_KEY"
                 case $mapreduce_task_attempt_id in *_0) exit 1; esac; cat"#;
    let reduce = format!("wget -qO /dev/null {}/wait || true; wc -l", test.proxy.url());
    let input = json!({"paths": [test.bucket.url("rows")]});
    let changes = json!({
        "input": input,
        "files": [{"name": "file", "content": "PRIVATE-file\n"}],
        "properties": {"password": "PRIVATE-property"},
        "reduce": {"command": ["sh", "-ec", reduce], "tasks": 1, "resources": resources("128Mi")},
    });
    let job = test.submit("job", test.shell_spec(map, changes));
    job.wait_until("the reducer", |_| hold.holding() > 0);
    assert_nothing_private_is_staged(&test, &["/job.json", "/splits.json", "/files/", "/shuffle/", "/logs/"]);
    hold.lift();
    job.succeeds();
    job.wait_for_cleanup();
    assert_eq!(test.bucket.output_text("out").trim(), "3");
    assert_nothing_private_is_staged(&test, &["/history.json", "/journal/", "/logs/"]);

    assert!(test.command("logs job --failed").run().contains("PRIVATE-file"));
    let mut replay = test.kmr();
    replay.envs(test.storage().as_object().unwrap().iter().map(|(name, value)| (name, text(value))));
    replay.args(["run", "-", "--task", "m-000000", "--staging", text(&job.status()["staging"])]);
    let records = replay.feed(&manifest("job", test.small_spec(json!({"input": input}))).to_string()).unwrap();
    assert!(String::from_utf8_lossy(&records).contains("PRIVATE-b"));
}

#[test]
fn a_lost_key_fails_a_run_by_name_and_does_not_hold_up_deletion() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let (job, _gate) = gated.start_until_mid_maps(json!({}));
    job.edit(json!({"suspend": true}));
    job.wait_for_phase("Suspended");
    test.kubectl(&["delete", "secret", "kmr-staging-key"]);
    job.edit(json!({"suspend": false}));
    job.fails("SecretMissing", "kmr-staging-key");
    test.bucket.assert_empty("out");
    job.delete();
    job.disappears();
}

#[test]
fn a_commit_is_finished_without_the_key() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let (job, completion) = gated.start_until_mid_commit(json!({}));
    let app_master = job.app_master().name;
    test.kubectl(&["delete", "secret", "kmr-staging-key", app_master.trim_end_matches("-am-1")]);
    test.kubectl(&["delete", "pod", &app_master, "--grace-period=1"]);
    completion.lift();
    gated.assert_ends_like_the_calm_run(&job);
}

#[test]
fn a_run_that_fails_after_the_key_was_deleted_still_says_why() {
    let test = Test::start();
    let gate = test.proxy.add_rule(Fault::Hold, |request| request.is_gate());
    let map = format!("wget -qO /dev/null {}/_gate/map || true; echo PRIVATE >&2; exit 1", test.proxy.url());
    let job = test.submit("job", test.shell_spec(&map, json!({"map": {"maxAttempts": 1}})));
    job.wait_until("the mapper", |_| gate.holding() > 0);
    test.kubectl(&["delete", "secret", "kmr-staging-key"]);
    gate.lift();
    assert!(text(&job.fails("ProgramFailed", "code 1")["stderr"]).contains("PRIVATE"));
}
