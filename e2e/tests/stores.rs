//! The same jobs on each kind of store. Data goes in and out through `kmr run`, so no other client is needed.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    path::Path,
    process::{Command, Stdio},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::hmac;
use serde_json::{Value, json};

use crate::harness::{Background, Fault, Run, Test, manifest, mc, merged, resources, setting, text, wait_until};

/// `kmr run`, with a Secret's `keys` in its environment.
fn local_run(test: &Test, folder: &Path, keys: &Value, spec: Value) -> Command {
    let job = folder.join(format!("{}.yaml", fastrand::u32(..)));
    let authority = folder.join("ca.crt");
    fs::write(&job, manifest("local", spec).to_string()).unwrap();
    fs::write(&authority, text(&keys["ca.crt"])).unwrap();
    let mut command = test.kmr();
    command.envs(keys.as_object().unwrap().iter().map(|(name, value)| (name, text(value))));
    command.env("AWS_CA_BUNDLE", authority).arg("run").arg(job);
    command
}

fn copy(from: &str, to: &str) -> Value {
    json!({"input": {"paths": [from]}, "output": {"path": to}, "map": {"builtin": "identity"}})
}

/// Covers listing, ranged reads, large and empty uploads, overwriting, claims and races for one object.
fn exercise(test: &Test, bucket: &str, keys: Value) {
    let folder = tempfile::tempdir().unwrap();
    let local = |name: &str| folder.path().join(name).display().to_string();
    let kmr_run = |spec| local_run(test, folder.path(), &keys, spec);
    let lines: String = (0..200_000).map(|number| format!("{number:06}\t{:-<90}\n", "")).collect();
    fs::write(local("lines"), &lines).unwrap();
    let [input, output, contested] = ["in put", "out", "contested"].map(|name| format!("{bucket}/{name}"));
    kmr_run(copy(&local("lines"), &input)).run();
    let sort = |tasks: u32| {
        let step = json!({"builtin": "identity", "resources": resources("256Mi")});
        let changes = json!({"input": {"splitSize": "6Mi"}, "map": step, "reduce": merged(step.clone(), json!({"tasks": tasks}))});
        merged(copy(&input, &output), changes)
    };
    let few = json!({"map": {"builtin": "grep", "grep": {"pattern": "^000007"}}});
    kmr_run(merged(sort(3), few)).run();

    test.set_secret("other", keys.clone());
    let spec = merged(sort(1), json!({"storage": {"secretName": "other"}, "uber": true}));
    test.submit("refused", spec.clone()).fails("OutputExists", "Overwrite");
    let job = test.submit("job", merged(spec, json!({"output": {"mode": "Overwrite"}})));
    job.wait_for_phase("Succeeded");
    kmr_run(merged(copy(&output, &local("back")), json!({"input": {"splitSize": "1Gi"}}))).run();
    assert!(fs::read_to_string(local("back/part-00000")).unwrap() == lines);

    fs::write(local("line"), "one\n").unwrap();
    let rivals = [(); 3].map(|()| kmr_run(copy(&local("line"), &contested)));
    let rivals = rivals.map(|mut rival| std::thread::spawn(move || rival.try_run())).map(|rival| rival.join().unwrap());
    assert_eq!(rivals.iter().filter(|outcome| outcome.is_ok()).count(), 1, "{rivals:?}");
    test.kubectl(&["delete", "mrj", "--all", "--timeout=2m"]);
}

fn free_port() -> u16 {
    // Below the ports that the kernel hands out, even after SeaweedFS adds 10,000.
    let is_free = |port: &u16| {
        [*port, port + 10_000].iter().all(|&port| TcpListener::bind((setting("E2E_HOST_ADDRESS"), port)).is_ok())
    };
    std::iter::repeat_with(|| fastrand::u16(12_000..22_000)).find(is_free).unwrap()
}

fn serve(command: &mut Command, folder: &Path, address: &str) -> Background {
    let server = Background(command.current_dir(folder).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    wait_until("the store to listen", || TcpStream::connect(address).is_ok());
    server
}

fn s3_keys(endpoint: String) -> Value {
    json!({"AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "tester-key"})
}

#[test]
fn minio_works_with_a_private_authority() {
    let test = Test::start();
    let folder = tempfile::tempdir().unwrap();
    let host = setting("E2E_HOST_ADDRESS");
    let script = format!(
        "new='openssl req -x509 -newkey rsa:2048 -nodes'; mkdir -p certs data/bucket
         $new -subj /CN=authority -keyout ca.key -out ca.crt
         $new -subj /CN=store -keyout certs/private.key -out certs/public.crt -CA ca.crt -CAkey ca.key \
           -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{host}"
    );
    Command::new("sh").args(["-ec", &script]).current_dir(&folder).run();
    let address = format!("{host}:{}", free_port());
    let mut minio = Command::new("minio");
    minio.args(["server", "--certs-dir", "certs", "--address", &address, "data"]);
    minio.envs([
        ("MINIO_ROOT_USER", "tester"),
        ("MINIO_ROOT_PASSWORD", "tester-key"),
        ("MINIO_UPDATE", "off"),
        ("MINIO_BROWSER", "off"),
    ]);
    let _server = serve(&mut minio, folder.path(), &address);

    let keys = s3_keys(format!("https://{address}"));
    test.set_secret("distrustful", keys.clone());
    let changes = json!({"storage": {"secretName": "distrustful"}, "startupTimeout": "1s"});
    test.submit("distrustful", merged(copy("s3://bucket/a", "s3://bucket/b"), changes))
        .fails("StoreUnavailable", "ca.crt");
    exercise(
        &test,
        "s3://bucket",
        merged(keys, json!({"ca.crt": fs::read_to_string(folder.path().join("ca.crt")).unwrap()})),
    );
}

#[test]
fn seaweedfs_works() {
    let test = Test::start();
    let folder = tempfile::tempdir().unwrap();
    let host = setting("E2E_HOST_ADDRESS");
    let port = free_port();
    let mut weed = Command::new("weed");
    weed.args([
        "server",
        "-dir=.",
        "-s3",
        "-s3.port.iceberg=0",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=64",
    ]);
    weed.args([format!("-ip={host}"), format!("-s3.port={port}")]);
    weed.args(["master", "volume", "filer"].map(|part| format!("-{part}.port={}", free_port())));
    weed.envs([("AWS_ACCESS_KEY_ID", "tester"), ("AWS_SECRET_ACCESS_KEY", "tester-key")]);
    let _server = serve(&mut weed, folder.path(), &format!("{host}:{port}"));
    let alias = format!("http://tester:tester-key@{host}:{port}");
    wait_until("a bucket", || mc().env("MC_HOST_weed", &alias).args(["mb", "-p", "weed/bucket"]).try_run().is_ok());
    exercise(&test, "s3://bucket", s3_keys(format!("http://{host}:{port}")));
}

#[test]
fn azurite_works() {
    let test = Test::start();
    let folder = tempfile::tempdir().unwrap();
    let host = setting("E2E_HOST_ADDRESS");
    let port = free_port();
    let key = BASE64_STANDARD.encode("tester-key");
    let mut azurite = Command::new("azurite-blob");
    azurite.args(["--disableTelemetry", "--skipApiVersionCheck", "--blobHost", &host, "--blobPort", &port.to_string()]);
    let _server =
        serve(azurite.env("AZURITE_ACCOUNTS", format!("tester:{key}")), folder.path(), &format!("{host}:{port}"));

    let endpoint = format!("http://{host}:{port}/tester");
    let date = jiff::Timestamp::now().strftime("x-ms-date:%a, %d %b %Y %T GMT").to_string();
    let version = "x-ms-version:2021-08-06";
    let signed = format!("PUT{}{date}\n{version}\n/tester/tester/bucket\nrestype:container", "\n".repeat(12));
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"tester-key"), signed.as_bytes());
    let authorization = format!("Authorization: SharedKey tester:{}", BASE64_STANDARD.encode(signature));
    Command::new("curl")
        .args(["-sSf", "--noproxy", "*", "-X", "PUT", "-H", &date, "-H", version, "-H", &authorization])
        .arg(format!("{endpoint}/bucket?restype=container"))
        .run();
    let keys = json!({"AZURE_STORAGE_ENDPOINT": endpoint, "AZURE_STORAGE_ACCOUNT_NAME": "tester", "AZURE_STORAGE_ACCOUNT_KEY": key});
    exercise(&test, "az://bucket", keys);
}

fn allow_anyone(test: &Test) {
    mc().args(["anonymous", "set", "public", &test.bucket.path("")]).run();
}

/// A stand-in, since Google's store cannot be run here. Its XML API is S3's, with other names for a few headers.
#[test]
fn gs_urls_work_on_a_stand_in() {
    let test = Test::start();
    allow_anyone(&test);
    let translate = |line: &str| {
        line.replace("x-goog-if-generation-match: 0", "if-none-match: *")
            .replace("x-goog-", "x-amz-")
            .replace("%2D", "-")
    };
    let _google = test.proxy.inject(Fault::Rewrite(translate), |_| true);
    let key = json!({"disable_oauth": true, "client_email": "", "private_key": "", "private_key_id": ""});
    let keys = json!({"GOOGLE_BASE_URL": test.proxy.url(), "GOOGLE_SERVICE_ACCOUNT_KEY": key.to_string()});
    exercise(&test, &format!("gs://{}", test.bucket.name), keys);
}

#[test]
fn a_store_that_lets_two_racing_writers_win_is_refused() {
    let test = Test::start();
    allow_anyone(&test);
    let ignore_condition = |line: &str| if line.starts_with("if-none-match") { String::new() } else { line.to_owned() };
    // Only in the race, so that a check with one writer would pass.
    let _careless = test.proxy.inject(Fault::Rewrite(ignore_condition), |request| request.path.contains("/probe-"));
    test.submit_small("job", json!({})).fails("StoreDenied", "create-if-absent");
}
