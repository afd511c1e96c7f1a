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
    let keys = temporary_keys();
    let other = Bucket::create();
    test.set_storage(keys.clone());
    test.submit_small("copy", json!({"output": {"path": other.url("out")}})).wait_for_phase("Succeeded");
    assert_eq!(other.output_text("out"), SMALL);

    let job = test.submit("job", test.shell_spec("env | sort -r >&2; exit 1", json!({"map": {"maxAttempts": 1}})));
    let failure = job.fails("ProgramFailed", "code 1");
    assert!(text(&failure["stderr"]).contains("AWS_SECRET_ACCESS_KEY="), "{failure}");
    let staged = test.bucket.list("_kmr").into_iter().map(|name| test.bucket.get(&format!("_kmr/{name}")));
    let said =
        [json!(job.statuses()).to_string(), test.get("events").to_string(), operator::logs(), test.app_master_logs()];
    // The staged log is sealed, so only this shows what it holds.
    let log = test.command("logs job --failed").run();
    assert!(log.contains("AWS_SECRET_ACCESS_KEY="), "{log}");
    for place in staged.chain(said).chain([log]) {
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

/// Keys that may do only what these statements allow.
fn keys_with(statements: Value) -> Value {
    let keys = new_keys();
    let policy = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&policy, json!({"Version": "2012-10-17", "Statement": statements}).to_string()).unwrap();
    mc().args(["admin", "user", "svcacct", "edit", "test", text(&keys["AWS_ACCESS_KEY_ID"]), "--policy"])
        .arg(policy.path())
        .run();
    keys
}

fn allow_all_in(bucket: &Bucket) -> Value {
    json!({"Effect": "Allow", "Action": ["s3:*"], "Resource": [arn(bucket, ""), arn(bucket, "/*")]})
}

fn arn(bucket: &Bucket, rest: &str) -> String {
    format!("arn:aws:s3:::{}{rest}", bucket.name)
}

#[test]
fn rights_on_the_three_folders_are_enough() {
    let test = Test::start();
    let folders = ["in/*", "out/*", "_kmr/*"];
    let objects = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"];
    test.set_storage(keys_with(json!([
        {"Effect": "Allow", "Action": objects, "Resource": folders.map(|it| arn(&test.bucket, &format!("/{it}")))},
        {"Effect": "Allow", "Action": ["s3:ListBucket"], "Resource": [arn(&test.bucket, "")], "Condition": {"StringLike": {"s3:prefix": folders}}},
    ])));
    test.bucket.put("in/_SUCCESS", "");
    test.submit("job", test.small_spec(json!({"input": {"waitForSuccess": true}}))).succeeds();
    assert_eq!(test.bucket.output_text("out"), SMALL);
}

#[test]
fn a_delete_that_is_refused_for_one_key_fails_the_commit_by_name() {
    let test = Test::start();
    let deny = json!({"Effect": "Deny", "Action": ["s3:DeleteObject"], "Resource": [arn(&test.bucket, "/out/locked")]});
    test.set_storage(keys_with(json!([allow_all_in(&test.bucket), deny])));
    for old in ["out/free", "out/locked"] {
        test.bucket.put(old, "old");
    }
    let job = test.submit("job", test.small_spec(json!({"output": {"mode": "Overwrite"}})));
    job.fails("CommitFailed", "out/locked: the store answered 403 AccessDenied");
}

#[test]
fn a_job_spans_two_accounts() {
    let test = Test::start();
    let theirs = Bucket::create();
    let their_keys = keys_with(json!([allow_all_in(&theirs)]));
    let mut secret = keys_with(json!([allow_all_in(&test.bucket)]));
    for (name, value) in their_keys.as_object().unwrap() {
        secret[format!("THEIR_{name}")] = value.clone();
    }
    test.set_storage(secret);
    let storage = json!({"buckets": [{"url": theirs.url(""), "keysPrefix": "THEIR_"}]});
    let spec = test.small_spec(json!({"output": {"path": theirs.url("out")}, "storage": storage}));
    test.submit("job", spec).wait_for_phase("Succeeded");
    assert_eq!(theirs.output_text("out"), SMALL);
    test.kubectl(&["delete", "mrj/job"]);
    assert!(theirs.list("_kmr").iter().all(|name| name.starts_with("_claims/")));
    theirs.remove();
}
