//! Keys that are temporary, rotated or secret. These tests make accounts in MinIO.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Bucket, Run, SMALL, Test, gated::Gated, mc, operator, setting, text};

fn new_keys() -> Value {
    let [id, secret] = ["ID", "SECRET"].map(|kind| format!("{kind}{:012X}", fastrand::u64(..1 << 48)));
    let account = setting("E2E_S3_ACCESS_KEY");
    mc().args(["admin", "user", "svcacct", "add", "test", &account, "--access-key", &id, "--secret-key", &secret])
        .run();
    json!({"AWS_ACCESS_KEY_ID": id, "AWS_SECRET_ACCESS_KEY": secret})
}

fn temporary_keys() -> Value {
    let login = format!("{}:{}", setting("E2E_S3_ACCESS_KEY"), setting("E2E_S3_SECRET_KEY"));
    let reply = Command::new("curl")
        .args(["-sf", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:sts", "--user", &login])
        .args(["-d", "Action=AssumeRole&Version=2011-06-15", &format!("{}/", setting("E2E_S3_ENDPOINT"))])
        .run();
    let field = |name: &str| reply.split(&format!("<{name}>")).nth(1).unwrap().split('<').next().unwrap();
    json!({
        "AWS_ACCESS_KEY_ID": field("AccessKeyId"),
        "AWS_SECRET_ACCESS_KEY": field("SecretAccessKey"),
        "AWS_SESSION_TOKEN": field("SessionToken"),
    })
}

#[test]
fn a_session_token_opens_two_buckets_and_shows_nowhere() {
    let test = Test::start();
    let (keys, other) = (temporary_keys(), Bucket::create());
    test.set_storage(keys.clone());
    test.submit_small("copy", json!({"output": {"path": other.url("out")}})).wait_for_phase("Succeeded");
    assert_eq!(other.output_text("out"), SMALL);

    let job = test.submit("job", test.shell_spec("env | sort -r >&2; exit 1", json!({"map": {"maxAttempts": 1}})));
    let failure = job.fails("ProgramFailed", "code 1");
    assert!(text(&failure["stderr"]).contains("AWS_SECRET_ACCESS_KEY="), "{failure}");
    let staged = test.bucket.list("_kmr").into_iter().map(|name| test.bucket.get(&format!("_kmr/{name}")));
    let said =
        [json!(job.statuses()).to_string(), test.get("events").to_string(), operator::logs(), test.app_master_logs()];
    for place in staged.chain(said) {
        assert!(keys.as_object().unwrap().values().all(|key| !place.contains(text(key))), "a key is in {place}");
    }
    test.kubectl(&["delete", "mrj/copy"]);
    other.remove();
}

#[test]
fn keys_can_be_rotated_under_a_running_job() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let old = new_keys();
    test.set_storage(old.clone());
    let (job, gate) = gated.start_until_mid_maps(json!({}));
    test.set_storage(new_keys());
    mc().args(["admin", "user", "svcacct", "rm", "test", text(&old["AWS_ACCESS_KEY_ID"])]).run();
    gate.lift();
    gated.assert_ends_like_the_calm_run(&job);
    gated.assert_early_maps_ran_once();
    job.assert_no_attempt_failed();
    assert!(test.proxy.requests().iter().any(|request| request.status == Some(403)), "the old keys were refused");
}
