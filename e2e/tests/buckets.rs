//! Real buckets with awkward names, policies and settings. Most of these need only `kmr run`.

use std::{fs, process::Command, thread};

use serde_json::{Value, json};

use crate::harness::{Bucket, Fault, Request, Run, SMALL, Test, gated::Gated, manifest, mc, merged, text, wait_until};

/// `kmr run`, with `keys` in its environment.
fn run_locally(test: &Test, keys: &Value, spec: Value) -> Result<String, String> {
    let mut command = test.kmr();
    command.envs(keys.as_object().unwrap().iter().map(|(name, value)| (name, text(value))));
    command.args(["run", "-"]).feed(&manifest("local", spec).to_string()).map(|_| String::new())
}

fn run_small(test: &Test, changes: Value) -> Result<String, String> {
    run_locally(test, &test.storage(), test.small_spec(changes))
}

#[test]
fn a_key_may_hold_the_words_of_an_error() {
    let test = Test::start();
    test.bucket.put("redirects/a", SMALL);
    for old in ["SlowDown/InternalError/_SUCCESS", "SlowDown/InternalError/part-00007"] {
        test.bucket.put(old, "old");
    }
    let mut refusals = 0..4;
    let outage = test
        .proxy
        .inject(Fault::SlowDown, move |request| request.query.contains("redirects") && refusals.next().is_some());
    let output = json!({"path": test.bucket.url("SlowDown/InternalError"), "mode": "Overwrite"});
    run_small(&test, json!({"input": {"paths": [test.bucket.url("redirects")]}, "output": output})).unwrap();
    assert_eq!((test.bucket.output_text("SlowDown/InternalError").as_str(), outage.hits()), (SMALL, 4));
}

#[test]
fn success_is_not_written_over_a_part_that_has_gone() {
    let test = Test::start();
    let is_check = |request: &Request| request.method == "HEAD" && request.path.ends_with("/out/part-00000");
    let check = test.proxy.inject(Fault::Hold, is_check);
    let said = thread::scope(|scope| {
        let running = scope.spawn(|| run_small(&test, json!({})));
        wait_until("the part to be published", || check.holding() > 0 || running.is_finished());
        mc().args(["rm", &test.bucket.path("out/part-00000")]).run();
        check.lift();
        running.join().unwrap().unwrap_err()
    });
    assert!(said.contains("part-00000 was deleted"), "{said}");
    assert_eq!(test.bucket.list("out"), ["_COMMITTING"]);
    run_small(&test, json!({"output": {"mode": "Overwrite"}})).unwrap();
    assert_eq!(test.bucket.output_text("out"), SMALL);
}

#[test]
fn a_reader_never_takes_a_commit_halfway() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let (job, completion) = gated.start_until_mid_commit(json!({}));
    let reading = json!({"input": {"paths": [test.bucket.url("out")]}, "output": {"path": test.bucket.url("copy")}});
    assert!(
        run_locally(&test, &test.storage(), merged(json!({"map": {"builtin": "identity"}}), reading))
            .unwrap_err()
            .contains("committing")
    );
    completion.lift();
    gated.assert_ends_like_the_calm_run(&job);
}

#[test]
fn a_folder_and_its_subfolder_take_turns() {
    let test = Test::start();
    let hold = test.proxy.inject(Fault::Hold, |request| request.puts("splits.json"));
    let output = |path: &str| json!({"output": {"path": test.bucket.url(path), "mode": "Overwrite"}});
    let first = test.submit("first", test.small_spec(output("out/a")));
    wait_until("the first job to run", || hold.holding() > 0);
    let waiting =
        [("above", "out"), ("below", "out/a/b")].map(|(name, path)| test.submit(name, test.small_spec(output(path))));
    for job in &waiting {
        job.wait_until("it to wait for the first", |status| text(&status["message"]).contains("/first is writing"));
    }
    let beside = test.submit("beside", test.small_spec(output("outer")));
    beside.wait_for_phase("Accepted");
    hold.lift();
    for job in waiting.iter().chain([&first, &beside]) {
        job.succeeds();
    }
    assert_eq!(test.bucket.list("_kmr/_claims/active"), [""; 0]);
}

#[test]
fn a_recreated_job_takes_over_its_output_only_while_that_is_current() {
    let test = Test::start();
    test.bucket.put("script", "first");
    let spec = test.small_spec(json!({"output": {"mode": "Overwrite"}, "files": [{"url": test.bucket.url("script")}]}));
    let writer_after_recreating = || {
        let job = test.submit("job", spec.clone());
        job.wait_for_phase("Succeeded");
        job.delete();
        job.disappears();
        test.bucket.json("out/_SUCCESS")["run"].clone()
    };
    let remove = |key| drop(mc().args(["rm", "--recursive", "--force", &test.bucket.path(key)]).run());
    let changes: [(&dyn Fn(), bool); 4] = [
        (&|| test.bucket.put("script", "edited"), true),
        (&|| test.bucket.put("in/more.txt", "four\n"), true),
        (&|| remove("out/part-00000"), true),
        (&|| remove("in/"), false),
    ];
    let mut writer = writer_after_recreating();
    for (number, (change, runs_again)) in changes.into_iter().enumerate() {
        change();
        let earlier = std::mem::replace(&mut writer, writer_after_recreating());
        assert_eq!(writer != earlier, runs_again, "after change {number}");
    }
}

#[test]
fn a_versioned_bucket_keeps_nothing_of_deleted_staging() {
    let test = Test::start();
    mc().args(["version", "enable", &test.bucket.path("")]).run();
    let job = test.submit("job", test.small_spec(json!({"reduce": {"builtin": "identity"}})));
    job.succeeds();
    let versions = |folder: &str| mc().args(["ls", "--recursive", "--versions", &test.bucket.path(folder)]).run();
    let runs = format!("_kmr/{}/", test.namespace);
    assert!(versions(&runs).contains("history.json") && !versions(&runs).contains("shuffle/"), "{}", versions(&runs));
    job.delete();
    job.disappears();
    assert_eq!(versions(&runs), "");
    assert_eq!(versions("_kmr/_claims/active/"), "");
    assert_eq!(test.bucket.output_text("out"), "one\nthree\ntwo\n");
}

#[test]
fn a_public_bucket_needs_no_keys_and_a_locked_one_takes_checksums() {
    let test = Test::start();
    let spec = test.small_spec(json!({}));
    mc().args(["anonymous", "set", "download", &test.bucket.path("")]).run();
    let folder = tempfile::tempdir().unwrap();
    let public = json!({"url": test.bucket.url(""), "anonymous": true, "endpoint": test.proxy.url()});
    let changes = json!({"output": {"path": folder.path().join("out")}, "storage": {"buckets": [public]}});
    run_locally(&test, &json!({}), merged(spec.clone(), changes)).unwrap();
    assert_eq!(fs::read_to_string(folder.path().join("out/part-00000")).unwrap(), SMALL);

    let locked = Bucket { name: format!("{}-locked", test.bucket.name) };
    mc().args(["mb", "--with-lock", &locked.path("")]).run();
    let storage =
        json!({"staging": test.bucket.url("_kmr"), "buckets": [{"url": locked.url(""), "checksum": "SHA256"}]});
    test.submit("job", merged(spec, json!({"output": {"path": locked.url("out")}, "storage": storage}))).succeeds();
    assert_eq!(locked.output_text("out"), SMALL);
    assert!(mc().args(["stat", &locked.path("out/part-00000")]).run().contains("SHA256"));
    mc().args(["rm", "--recursive", "--force", "--versions", &locked.path("")]).run();
    mc().args(["rb", &locked.path("")]).run();
}

#[test]
fn a_profile_or_the_aws_command_gives_the_keys() {
    let test = Test::start();
    let home = tempfile::tempdir().unwrap();
    let keys = test.storage();
    let id = text(&keys["AWS_ACCESS_KEY_ID"]);
    let secret = text(&keys["AWS_SECRET_ACCESS_KEY"]);
    let endpoint = format!("endpoint_url = {}", test.proxy.url());
    let config = format!(
        "[profile keys]\n{endpoint}\naws_access_key_id = {id}\naws_secret_access_key = {secret}\n\
         [profile sso]\n{endpoint}\nsso_session = company\n"
    );
    let exported = json!({"Version": 1, "AccessKeyId": id, "SecretAccessKey": secret});
    let command = format!("#!/bin/sh\n[ \"$*\" = 'configure export-credentials --profile=sso' ] && echo '{exported}'");
    let script = "printf %s \"$0\" >config; printf %s \"$1\" >aws; chmod +x aws";
    Command::new("sh").args(["-ec", script, &config, &command]).current_dir(&home).run();
    for profile in ["keys", "sso"] {
        let shell = json!({"AWS_PROFILE": profile, "AWS_CONFIG_FILE": home.path().join("config"), "PATH": home.path()});
        run_locally(&test, &shell, test.small_spec(json!({"output": {"path": test.bucket.url(profile)}}))).unwrap();
        assert_eq!(test.bucket.output_text(profile), SMALL);
    }
}

#[test]
fn the_uploads_of_finished_tasks_are_checked_side_by_side() {
    const TASKS: usize = 8;
    let test = Test::start();
    test.bucket.put("lines", &"x\n".repeat(TASKS));
    let is_listing = |request: &Request| request.method == "GET" && request.query.contains("uploads=");
    let checks = test.proxy.inject(Fault::Hold, is_listing);
    let input = json!({"paths": [test.bucket.url("lines")], "format": "NLine", "sendKey": false});
    thread::scope(|scope| {
        let running = scope.spawn(|| run_small(&test, json!({"input": input})));
        wait_until("all the checks to be under way at once", || checks.holding() >= TASKS);
        checks.lift();
        running.join().unwrap().unwrap();
    });
    assert_eq!(test.bucket.output_text("out"), "x\n".repeat(TASKS));
}

#[test]
fn a_task_whose_upload_has_expired_runs_again() {
    let test = Test::start();
    let mut first = 0..1;
    let nothing = Fault::Answer(|_| "<ListMultipartUploadsResult/>".into());
    let _expiry = test.proxy.inject(nothing, move |request| {
        request.query.contains("uploads=") && request.method == "GET" && first.next().is_some()
    });
    run_small(&test, json!({})).unwrap();
    assert_eq!(test.bucket.output_text("out"), SMALL);
    assert_eq!(
        test.proxy.requests().iter().filter(|it| it.method == "POST" && it.query.contains("uploads")).count(),
        2
    );
}

#[test]
fn the_operator_does_not_call_its_own_loopback() {
    let test = Test::start();
    for (name, host) in [("address", "127.0.0.1"), ("name", "localhost")] {
        test.set_secret(name, merged(test.storage(), json!({"AWS_ENDPOINT_URL": format!("http://{host}:8080")})));
        test.submit_small(name, json!({"storage": {"secretName": name}})).fails("StoreDenied", "loopback");
    }
}

/// It is here because mounting a small disk needs root.
#[test]
fn a_full_output_disk_is_freed_for_the_next_run() {
    let test = Test::start();
    let folder = tempfile::tempdir().unwrap();
    for (name, lines) in [("large", 5_000_000), ("small", 1)] {
        fs::write(folder.path().join(name), "123456789\n".repeat(lines)).unwrap();
        let input = json!({"paths": [name], "splitSize": "1Mi"});
        let spec = json!({"input": input, "output": {"path": "disk/out"}, "map": {"builtin": "identity"}});
        fs::write(folder.path().join(format!("{name}.yaml")), manifest(name, spec).to_string()).unwrap();
    }
    let script = r#"mkdir disk; mount -t tmpfs -o size=20m tmpfs disk
                    "$0" run large.yaml 2>&1 && exit 1; ls -A disk >left; "$0" run small.yaml; cat disk/out/part-00000"#;
    let kmr = test.kmr();
    let said = Command::new("unshare")
        .args(["--mount", "sh", "-ec", script])
        .arg(kmr.get_program())
        .current_dir(&folder)
        .run();
    assert!(
        (said.contains("disk is full") || said.contains("No space left")) && said.ends_with("\n123456789\n"),
        "{said}"
    );
    assert_eq!(fs::read_to_string(folder.path().join("left")).unwrap(), "");
}
