//! A small HTTP server on a loopback address, to stand in for an API server, a proxy or an OIDC issuer.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    thread,
};

use serde_json::{Value, json};

use crate::folder::Folder;

pub struct Request {
    /// Without the query.
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

pub type Reply = (u16, Value);

/// Returns its host and port. It takes one connection at a time, until the tests end.
pub fn listen(mut handle: impl FnMut(TcpStream) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || listener.incoming().for_each(|connection| handle(connection.unwrap())));
    address
}

/// Returns its URL.
pub fn serve(mut answer: impl FnMut(Request) -> Reply + Send + 'static) -> String {
    let address = listen(move |connection| {
        if let Some(request) = read_request(&connection) {
            write_reply(&connection, answer(request));
        }
    });
    format!("http://{address}")
}

pub fn read_request(connection: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(connection);
    let mut head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = head.next()?;
    let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    let headers: BTreeMap<_, _> = head.filter_map(header).collect();
    let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
    let body = std::io::read_to_string(reader.take(length)).unwrap();
    Some(Request { path: first.split([' ', '?']).nth(1)?.into(), headers, body })
}

pub fn write_reply(mut connection: &TcpStream, (code, body): Reply) {
    let body = body.to_string();
    let headers = format!("Connection: close\r\nContent-Type: application/json\r\nContent-Length: {}", body.len());
    _ = write!(connection, "HTTP/1.1 {code} Reply\r\n{headers}\r\n\r\n{body}");
}

pub fn empty_list() -> Reply {
    (200, json!({"metadata": {}, "items": []}))
}

pub fn refusal(code: u16, reason: &str) -> Reply {
    (code, json!({"status": "Failure", "code": code, "reason": reason, "message": reason}))
}

/// Writes the file `kubeconfig`, and returns a `kmr` that uses it.
pub fn kmr_with(folder: &Folder, cluster: Value, user: Value) -> std::process::Command {
    let config = json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
    });
    let mut kmr = folder.write("kubeconfig", config.to_string()).kmr();
    kmr.env("KUBECONFIG", folder.path("kubeconfig"));
    kmr
}
