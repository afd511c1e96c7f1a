//! The web page, in Chromium.

use std::{
    io::{BufRead, BufReader},
    net::TcpStream,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use crate::harness::{Background, Fault, OPERATOR_NAMESPACE, Run, Test, kubectl, operator, resources, wait_for};

const MARKUP: &str = "<img src=x onerror=alert(1)></script>";

/// The page's elements, once its script has run. The browser can resolve no name.
fn render(url: &str) -> String {
    wait_for("the page to load", || {
        let profile = tempfile::tempdir().unwrap();
        let mut chromium = Command::new("timeout");
        chromium.args([
            "60",
            "chromium",
            "--headless",
            "--no-sandbox",
            "--disable-background-networking",
            "--no-proxy-server",
        ]);
        let host = url.split(['/', ':']).nth(3).unwrap_or_default();
        chromium.arg(format!(
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {}",
            if host.is_empty() { "127.0.0.1" } else { host }
        ));
        chromium.arg(format!("--user-data-dir={}", profile.path().display()));
        let page = chromium.args(["--virtual-time-budget=1500", "--dump-dom", url]).run();
        // What follows is the script's own text.
        let (shown, _) = page.split_once("<body data-ready=\"true\">")?.1.split_once("<script")?;
        Some(shown.to_owned())
    })
}

#[track_caller]
fn assert_shows(page: &str, words: &[&str]) {
    words.iter().for_each(|word| assert!(page.contains(word), "{word} is not in {page}"));
    assert!(!page.contains("<img") && !page.contains('\x1b'), "{page}");
}

#[test]
fn the_page_shows_a_job_live_and_afterwards_and_its_text_stays_text() {
    let test = Test::start();
    let hold = test.proxy.inject(Fault::Hold, |request| request.path == "/wait");
    let script = format!(
        r#"printf '\033[31m%s\n' "$MARKUP" >&2; case $mapreduce_task_attempt_id in *_0) exit 1; esac
           wget -qO /dev/null {}/wait || true
           echo "reporter:counter:$MARKUP,$MARKUP,7" >&2; cat; yes "$MARKUP" | head -n 20000"#,
        test.proxy.url()
    );
    let reduce = json!({"builtin": "identity", "tasks": 3, "resources": resources("128Mi")});
    let spec = test.shell_spec(&script, json!({"properties": {"MARKUP": MARKUP}, "reduce": reduce}));
    let job = test.submit("job", spec.clone());
    let mut ui = Background(test.command("ui --port 0").stdout(Stdio::piped()).spawn().unwrap());
    let site = BufReader::new(ui.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let address = format!("{site}#/{}/job", test.namespace);
    let escaped = "&lt;img src=x onerror=alert(1)&gt;&lt;/script&gt;";

    job.wait_until("the second attempt", |_| hold.holding() > 0);
    let live =
        wait_for("both attempts to show", || Some(render(&address)).filter(|page| page.contains("m-000000-e0-1")));
    assert_shows(&live, &["m-000000-e0-0", "data-state=\"Failed\"", "data-state=\"Running\""]);
    hold.lift();
    job.succeeds();
    let page = render(&format!("{address}?log=m-000000-e0-0"));
    assert_shows(
        &page,
        &["COMMIT_SUCCESS", "-am-1", "<canvas", "Its heaviest keys", "r-000002-e0-0", &format!("␛[31m{escaped}")],
    );

    job.request("rerun");
    job.next_run().fails("OutputExists", "exists");
    assert_shows(&render(&address), &["already exists", "run=1"]);
    assert_shows(&render(&format!("{address}?run=1")), &["the output is committed", escaped]);
    let list = |phase: &str| render(&format!("{site}#/?namespace={}&phase={phase}", test.namespace));
    assert!(list("Failed").contains("already exists") && !list("Succeeded").contains("already exists"));

    let folder = tempfile::tempdir().unwrap();
    let local = json!({"input": {"paths": ["in"]}, "output": {"path": "out"}, "map": {"command": ["sh", "-c", "cat >&2; exit 1"]}});
    std::fs::write(folder.path().join("in"), MARKUP).unwrap();
    let manifest = crate::harness::manifest("local", local).to_string();
    test.kmr().args(["run", "-", "--html", "page.html"]).current_dir(&folder).feed(&manifest).unwrap_err();
    let saved = render(&format!("file://{}/page.html#/?log=m-000000-e0-3", folder.path().display()));
    assert_shows(&saved, &["failed 4 times", escaped]);
}

#[test]
fn a_saved_page_draws_the_graph_and_narrows_to_a_stage_or_a_round() {
    let test = Test::start();
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in"), "a\n").unwrap();
    let script = format!("cat; echo \"reporter:counter:Rounds,{MARKUP},$((700 + KMR_ROUND))\" >&2");
    let stages = json!([
        {"name": "first", "input": {"paths": ["in"]}},
        {"name": "again", "input": {"stage": "first"}, "map": {"command": ["sh", "-c", script]}, "repeat": {"maxRounds": 3}},
        {"name": "broken", "input": {"stage": "again"}, "map": {"command": ["false"]}},
        {"name": "last", "input": {"stage": "broken"}, "output": {"path": "out"}},
    ]);
    let manifest = crate::harness::manifest("local", json!({"stages": stages})).to_string();
    test.kmr().args(["run", "-", "--html", "page.html"]).current_dir(&folder).feed(&manifest).unwrap_err();
    let page = |query: &str| render(&format!("file://{}/page.html#/?{query}", folder.path().display()));

    let whole = page("");
    assert_shows(&whole, &["<svg", "again, Succeeded, round 3", "broken, Failed", "last, Waiting, reads broken"]);
    assert_shows(&whole, &["first.m-000000-e0-0", "again.1.m-000000-e0-0"]);
    let stage = page("stage=again");
    assert_shows(&stage, &["again.1.m-000000-e0-0", ">2,106<", "&lt;img src=x", "round=2"]);
    assert!(!stage.contains("first.m-000000"), "{stage}");
    let round = page("stage=again&round=2");
    assert_shows(&round, &["again.2.m-000000-e0-0", ">702<"]);
    assert!(!round.contains("again.1.m-000000"), "{round}");
}

#[test]
fn a_port_forward_alone_shows_no_job() {
    let test = Test::start();
    test.submit("job", test.shell_spec("echo private >&2; cat", json!({}))).succeeds();
    let mut forwarding = kubectl(OPERATOR_NAMESPACE);
    forwarding.args(["port-forward", "--address=127.0.0.1", &operator::leader(), ":8081"]).stdout(Stdio::piped());
    let mut forwarding = Background(forwarding.spawn().unwrap());
    let mut said = BufReader::new(forwarding.0.stdout.take().unwrap()).lines();
    let address = said.next().unwrap().unwrap().split(' ').nth(2).unwrap().to_owned();
    let get = |path: &str, uid: &str| {
        let mut curl = Command::new("curl");
        curl.args(["-s", "--noproxy", "*", "-w", "%{http_code}", "-H", &format!("Kmr-Job-Uid: {uid}")]);
        curl.arg(format!("http://{address}/api/jobs{path}")).run()
    };
    let uid = test.kubectl(&["get", "mrj", "job", "-o", "jsonpath={.metadata.uid}"]);
    let log = format!("/{}/job/logs/m-000000-e0-0", test.namespace);
    assert_eq!(get(&log, &uid), "private\n200");
    for (answer, code) in [(get(&log, ""), "403"), (get(&log, "guess"), "404"), (get("", &uid), "403")] {
        assert!(answer.ends_with(code) && !answer.contains("private"), "{answer}");
    }
}

#[test]
fn the_exposed_page_shows_only_what_a_token_may_read() {
    let test = Test::start();
    test.submit("job", test.shell_spec("echo private >&2; cat", json!({}))).succeeds();
    let host =
        kubectl(OPERATOR_NAMESPACE).args(["get", "pod", &operator::leader(), "-o", "jsonpath={.status.podIP}"]).run();
    assert!(TcpStream::connect((&*host, 8081)).is_err(), "the page without a token is only for port-forwards");
    let get = |path: &str, token: &str| {
        let mut curl = Command::new("curl");
        curl.args(["-s", "--noproxy", "*", "-w", "\n%{http_code}", "-H", &format!("Authorization: Bearer {token}")]);
        let reply = curl.arg(format!("http://{host}:8082/api/jobs{path}")).run();
        reply.rsplit_once('\n').map(|(body, code)| (code.to_owned(), body.to_owned())).unwrap()
    };
    let reader = test.account("reader", "get,list", "mrj");
    let stranger = test.account("stranger", "get", "pods");
    let job = format!("/{}/job", test.namespace);
    let log = format!("{job}/logs/m-000000-e0-0");
    let logs = format!("{job}/logs");
    for path in [&job, &logs, &log] {
        assert_eq!(
            ["", "wrong", &stranger, &reader].map(|token| get(path, token).0),
            ["401", "401", "403", "200"],
            "{path}"
        );
    }
    assert_eq!([get("", "wrong").0, get("", &stranger).1, get(&log, &reader).1], ["401", "[]", "private\n"]);
    let listed: Value = serde_json::from_str(&get("", &reader).1).unwrap();
    assert_eq!((listed.as_array().unwrap().len(), &listed[0]["namespace"]), (1, &json!(test.namespace)));
    assert_eq!(get(&format!("{logs}/..%2Fjob.json"), &reader).0, "400");
    assert_shows(&render(&format!("http://{host}:8082/")), &["Kubernetes token"]);
}
