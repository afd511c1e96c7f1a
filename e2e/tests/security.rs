//! Each test tries something that a job, or a stranger, may not do.

use std::process::Command;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use crate::harness::{
    Fault, OPERATOR_NAMESPACE, Proxy, Run, Test, gated::Gated, kubectl, manifest, setting, text, wait_until,
};

/// The files of an image may name any plugin. A program that obeyed this one could not even find `localhost`.
#[test]
fn the_static_program_loads_no_name_service_plugin() {
    let folder = tempfile::tempdir().unwrap();
    let refusing = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let kubeconfig = json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": format!("http://localhost:{refusing}")}}],
    });
    std::fs::write(folder.path().join("kubeconfig"), kubeconfig.to_string()).unwrap();
    std::fs::write(folder.path().join("nsswitch.conf"), "hosts: plugin\n").unwrap();
    let script = r#"mount --bind nsswitch.conf /etc/nsswitch.conf && exec "$0" list --kubeconfig kubeconfig"#;
    let mut kmr = Command::new("unshare");
    kmr.args(["--map-root-user", "--mount", "sh", "-c", script, &setting("E2E_KMR")]).current_dir(&folder);
    let said = kmr.try_run().unwrap_err();
    assert!(said.contains("Connection refused"), "{said}");
}

#[test]
fn workers_get_no_api_token_and_not_kmrs_account() {
    let test = Test::start();
    test.submit("job", test.shell_spec("cat; test ! -e /var/run/secrets", json!({}))).succeeds();
    let pod = |spec| json!({"map": {"podTemplate": {"spec": spec}}});
    let token = json!([{"name": "t", "projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}}]);
    for (name, changes, complaint) in [
        ("account", json!({"serviceAccountName": "kmr-appmaster"}), "kmr's own"),
        ("template", pod(json!({"serviceAccountName": "kmr-appmaster"})), "kmr's own"),
        ("automount", pod(json!({"automountServiceAccountToken": true})), "no API token"),
        ("projected", pod(json!({"volumes": token})), "no API token"),
        ("identity", json!({"storage": {"workloadIdentity": true}}), "not allowed here"),
        ("escape", json!({"files": [{"url": test.bucket.url("in/..")}]}), "not a plain name"),
    ] {
        let job = test.submit_small(name, changes);
        job.fails("InvalidSpec", complaint);
        assert!(job.all_pods().is_empty());
    }
}

#[test]
fn kmrs_accounts_may_do_only_what_they_need() {
    let test = Test::start();
    let operator = format!("{OPERATOR_NAMESPACE}:kmr-operator");
    let app_master = format!("{}:kmr-appmaster", test.namespace);
    for (account, namespace, request, allowed) in [
        (&operator, &*test.namespace, "get secrets", true),
        (&operator, &test.namespace, "list secrets", false),
        (&operator, &test.namespace, "create rolebindings", false),
        (&operator, "kube-system", "get secrets", false),
        (&operator, "kube-system", "create pods", false),
        (&app_master, &test.namespace, "create pods", true),
        (&app_master, &test.namespace, "get secrets", false),
        (&app_master, &test.namespace, "patch mapreducejobs", false),
        (&app_master, "kube-system", "create pods", false),
    ] {
        let who = format!("--as=system:serviceaccount:{account}");
        let answer = kubectl(namespace).args(["auth", "can-i", &who]).args(request.split(' ')).output().unwrap().stdout;
        assert!(answer.starts_with(if allowed { b"yes" } else { b"no" }), "{account}: {request} in {namespace}");
    }
}

#[test]
fn a_namespace_that_has_not_opted_in_is_told_how_to() {
    let test = Test::start();
    let outside = || kubectl(OPERATOR_NAMESPACE);
    outside().args(["apply", "-f", "-"]).feed(&manifest("outsider", test.small_spec(json!({}))).to_string()).unwrap();
    let message = || outside().args(["get", "mrj/outsider", "-o", "jsonpath={.status.message}"]).run();
    wait_until("advice", || message().contains("add that namespace to the chart's jobNamespaces"));
    outside().args(["delete", "mrj/outsider", "--timeout=60s"]).run();
}

#[test]
fn the_operator_follows_no_redirect_and_looks_for_no_other_keys() {
    let test = Test::start();
    let elsewhere = Proxy::start();
    let _redirect = test.proxy.inject(Fault::Redirect(elsewhere.port()), |_| true);
    test.submit_small("redirected", json!({})).fails("StoreDenied", "AWS_ENDPOINT_URL");
    assert!(elsewhere.requests().is_empty());

    test.set_secret("keyless", json!({"AWS_ENDPOINT_URL": elsewhere.url()}));
    let changes = json!({"storage": {"secretName": "keyless"}, "startupTimeout": "2s"});
    test.submit_small("keyless", changes).fails("SecretMissing", "needs both AWS_ACCESS_KEY_ID");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn an_app_master_refuses_strangers_and_an_altered_job() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let (job, _gate) = gated.start_until_mid_maps(json!({"appMaster": {"maxAttempts": 1}}));
    let pod = job.app_master();
    let secret = test.get(&format!("secret/{}", pod.name.trim_end_matches("-am-1")));
    let token = String::from_utf8(BASE64_STANDARD.decode(text(&secret["data"]["token"])).unwrap()).unwrap();
    let call = |authorization: &str, body: &str| {
        let mut curl = Command::new("curl");
        curl.args(["-s", "--noproxy", "*", "-o", "/dev/null", "-w", "%{stderr}%{http_code}", "--fail", "--json", "@-"]);
        curl.args(["-H", &format!("Authorization:{authorization}")]);
        curl.arg(format!("http://{}:7470/call", text(&pod.object["status"]["podIP"]))).feed(body).unwrap_err()
    };
    assert!(call("", "{}").ends_with("401") && call("Bearer wrong", "{}").ends_with("401"));
    assert!(call(&format!("Bearer {token}"), "{}").ends_with("400"));
    assert!(call(&format!("Bearer {token}"), &" ".repeat((16 << 20) + 1)).ends_with("413"));

    let staged = format!("{}/job.json", job.staging());
    test.bucket.put(&staged, &test.bucket.get(&staged).replace("/out\"", "/other\""));
    test.delete_pod(&pod.name);
    job.fails("AppMasterFailed", "job.json");
    test.bucket.assert_empty("out");
}
