//! Kubeconfigs, proxies and logins, against stand-in servers.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::Stdio,
    sync::mpsc,
};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use serde_json::{Value, json};

use crate::{
    folder::{Folder, Outcome},
    server::{empty_list, kmr_with, listen, read_request, refusal, serve, write_reply},
};

/// No name server knows it, so only a proxy can answer for it.
const BEHIND_A_PROXY: &str = "http://api.kmr.invalid:6443";

fn empty_cluster() -> Value {
    json!({"server": serve(|_| empty_list())})
}

#[test]
fn an_http_proxy_gets_its_login_which_no_error_repeats() {
    let proxy = listen(|mut connection| {
        let login = format!("Basic {}", BASE64_STANDARD.encode("me:hunter2"));
        if read_request(&connection).unwrap().headers.get("proxy-authorization") != Some(&login) {
            return write_reply(&connection, refusal(407, "Unauthorized"));
        }
        connection.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        read_request(&connection).unwrap();
        write_reply(&connection, empty_list());
    });
    let folder = Folder::new();
    let list = |url: String| {
        let mut kmr = kmr_with(&folder, json!({"server": BEHIND_A_PROXY}), json!({}));
        kmr.arg("list").env("HTTP_PROXY", url).env("NO_PROXY", "other.invalid,");
        kmr
    };
    list(format!("http://me:hunter2@{proxy}")).succeeds();
    for url in [format!("http://you:hunter2@{proxy}"), format!("ftp://me:hunter2@{proxy}")] {
        assert!(!list(url).fails_with(&["error"]).contains("hunter2"));
    }
    let mut direct = kmr_with(&folder, empty_cluster(), json!({}));
    direct.arg("list").env("HTTP_PROXY", &proxy).env("HTTPS_PROXY", &proxy).succeeds();
}

#[test]
fn a_socks_proxy_in_the_kubeconfig_gets_its_login() {
    fn bytes(mut connection: &TcpStream, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        connection.read_exact(&mut bytes).unwrap();
        bytes
    }
    let proxy = listen(|mut connection| {
        let methods = bytes(&connection, 2)[1];
        assert!(bytes(&connection, methods.into()).contains(&2));
        connection.write_all(&[5, 2]).unwrap();
        assert_eq!(bytes(&connection, 8), b"\x01\x02me\x03a@b");
        connection.write_all(&[1, 0]).unwrap();
        let host_length = bytes(&connection, 5)[4];
        assert!(bytes(&connection, usize::from(host_length) + 2).starts_with(b"api.kmr.invalid"));
        connection.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
        assert_eq!(read_request(&connection).unwrap().headers["authorization"], "Bearer mine");
        write_reply(&connection, empty_list());
    });
    let cluster = json!({"server": BEHIND_A_PROXY, "proxy-url": format!("socks5://me:a%40b@{proxy}")});
    kmr_with(&Folder::new(), cluster, json!({"token": "mine"})).arg("list").env("NO_PROXY", "*").succeeds();
}

#[test]
fn a_missing_kubeconfig_is_passed_over_in_a_list_and_a_broken_one_is_not_quoted() {
    let folder = Folder::new();
    let mut kmr = kmr_with(&folder, empty_cluster(), json!({}));
    kmr.arg("list").env("KUBECONFIG", "missing:kubeconfig").succeeds();
    kmr.env("KUBECONFIG", "missing").fails_with(&["there is no missing"]);
    folder.write("broken", "users:\n- user: {token: hunter2, [}\n");
    assert!(!kmr.env("KUBECONFIG", "broken:kubeconfig").fails_with(&["broken"]).contains("hunter2"));
}

#[test]
fn a_login_plugin_that_is_missing_or_fails_is_named_without_its_secrets() {
    let folder = Folder::new();
    let fails = |command: &str, words: &[&str]| {
        let plugin = json!({
            "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never", "installHint": "ask for it",
            "command": command, "args": ["-c", "echo $KEY; echo expired >&2; exit 1"],
            "env": [{"name": "KEY", "value": "hunter2"}],
        });
        kmr_with(&folder, empty_cluster(), json!({"exec": plugin})).arg("list").fails_with(words)
    };
    fails("no-such-login", &["no-such-login", "ask for it"]);
    assert!(!fails("sh", &["cannot log in with sh", "expired"]).contains("hunter2"));
}

#[test]
fn an_expired_oidc_token_is_refreshed_once_and_saved() {
    let token = |expiry: u64| format!("e30.{}.x", BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": expiry}).to_string()));
    let fresh = token(4_000_000_000);
    let bearer = format!("Bearer {fresh}");
    let server = serve(move |request| match request.headers["authorization"] == bearer {
        true => empty_list(),
        false => refusal(401, "Unauthorized"),
    });
    let mut unused = Some(json!({"id_token": fresh, "refresh_token": "second"}));
    let issuer = serve(move |request| match &*request.path {
        "/token" => match unused.take_if(|_| request.body.contains("refresh_token=first")) {
            Some(tokens) => (200, tokens),
            None => refusal(400, "invalid_grant"),
        },
        _ => (200, json!({"token_endpoint": format!("http://{}/token", request.headers["host"])})),
    });
    let settings = json!({"idp-issuer-url": issuer, "client-id": "k", "id-token": token(1), "refresh-token": "first"});
    let user = json!({"auth-provider": {"name": "oidc", "config": settings}});
    let folder = Folder::new();
    let mut kmr = kmr_with(&folder, json!({"server": server}), user.clone());
    kmr.arg("list").succeeds();
    assert!(folder.read("kubeconfig").contains("refresh-token: second"));
    kmr.succeeds();
    kmr_with(&folder, json!({"server": server}), user).arg("list").fails_with(&["log in again"]);
}

fn job_or_refusal(path: &str) -> (u16, Value) {
    match path.ends_with("/mapreducejobs/job") {
        true => {
            (200, json!({"metadata": {"namespace": "default", "name": "job", "uid": "u"}, "spec": {"image": "mine"}}))
        }
        false => refusal(403, "Forbidden"),
    }
}

#[test]
fn the_page_answers_only_at_the_address_that_it_printed() {
    let folder = Folder::new();
    let mut kmr = kmr_with(&folder, json!({"server": serve(|request| job_or_refusal(&request.path))}), json!({}));
    let mut ui = kmr.args(["ui", "--port", "0"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let url = BufReader::new(ui.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let (address, token) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let get = |path: String| {
        let mut connection = TcpStream::connect(address).unwrap();
        write!(connection, "GET /{path} HTTP/1.0\r\nHost: localhost\r\n\r\n").unwrap();
        std::io::read_to_string(connection).unwrap()
    };
    let wrong = format!("{}/", "0".repeat(32));
    let [own, bare, guessed] = [token, "", &wrong].map(|token| get(format!("{token}api/jobs/default/job")));
    let forbidden = get(format!("{token}api/jobs/default/other"));
    ui.kill().unwrap();
    ui.wait().unwrap();
    assert!(own.contains("image: mine"), "{own}");
    for answer in [bare, guessed, forbidden] {
        assert!(answer.starts_with("HTTP/1.0 403"), "{answer}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn status_and_logs_listen_on_no_port() {
    for command in ["status", "logs"] {
        let (arrived, arrivals) = mpsc::channel();
        let server = serve(move |request| {
            if request.path.ends_with("/mapreducejobs/job") {
                let (resume, resumed) = mpsc::channel::<()>();
                _ = arrived.send(resume);
                _ = resumed.recv();
            }
            job_or_refusal(&request.path)
        });
        let folder = Folder::new();
        let mut kmr = kmr_with(&folder, json!({"server": server}), json!({}));
        let running = kmr.args([command, "job"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let paused = arrivals.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
        let files = std::fs::read_dir(format!("/proc/{}/fd", running.id())).unwrap();
        let files = Vec::from_iter(files.filter_map(|file| std::fs::read_link(file.ok()?.path()).ok()));
        let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
        let rows = sockets.lines().map(|line| Vec::from_iter(line.split_whitespace()));
        let mut listening = rows.filter(|row| row[3] == "0A").map(|row| format!("socket:[{}]", row[9]));
        let listens = listening.any(|socket| files.contains(&socket.into()));
        drop((paused, arrivals));
        assert!(running.wait_with_output().unwrap().status.success() && !listens);
    }
}
