//! An HTTP proxy between a job and the store, which records requests and injects faults.
//!
//! It forwards all that a signature covers unchanged, `Host` included. It also answers requests for `/_gate/`
//! itself, so that a test can hold a task's program just as it holds a request to the store.

use std::{
    fmt,
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use super::setting;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Keeps the request until the rule is lifted. It is lost if its sender goes away first.
    Hold,
    /// Hangs up without forwarding.
    Refuse,
    /// Forwards, then hangs up without a reply.
    DropReply,
    /// Answers 503.
    SlowDown,
    /// Answers 403.
    Deny,
    /// Answers 307, to this port of the proxy's host.
    Redirect(u16),
    /// Answers 200, with a body that depends on the request's head.
    Answer(fn(&str) -> String),
    /// Forwards without a signature, and with each other line of the head rewritten.
    Rewrite(fn(&str) -> String),
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub query: String,
    pub fault: Option<Fault>,
    /// The store's answer, if the request got that far.
    pub status: Option<u16>,
}

impl Request {
    pub fn is_gate(&self) -> bool {
        self.path.starts_with("/_gate/")
    }

    pub fn is_write(&self) -> bool {
        !["GET", "HEAD"].contains(&self.method.as_str())
    }

    pub fn puts(&self, name: &str) -> bool {
        self.method == "PUT" && self.path.ends_with(name)
    }

    pub fn completes_upload(&self) -> bool {
        self.method == "POST" && self.query.contains("uploadId=")
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {:.100}", self.method, self.path, self.query)?;
        self.status.iter().try_for_each(|status| write!(f, " -> {status}"))?;
        self.fault.iter().try_for_each(|fault| write!(f, " [{fault:?}]"))
    }
}

#[derive(Default)]
struct Tally {
    hits: AtomicUsize,
    holding: AtomicUsize,
}

/// A fault that is in force until this is lifted or dropped.
#[must_use]
pub struct Rule(Arc<Tally>);

impl Rule {
    pub fn hits(&self) -> usize {
        self.0.hits.load(SeqCst)
    }

    /// How many held requests still have a sender waiting.
    pub fn holding(&self) -> usize {
        self.0.holding.load(SeqCst)
    }

    pub fn lift(self) {}
}

struct Injection {
    fault: Fault,
    matches: Box<dyn FnMut(&Request) -> bool + Send>,
    rule: Weak<Tally>,
}

#[derive(Default)]
struct State {
    injections: Vec<Injection>,
    requests: Vec<Request>,
}

impl State {
    /// Records the request. Returns its place in the record, and the oldest rule that matches it.
    fn admit(&mut self, mut request: Request) -> (usize, Option<(Fault, Weak<Tally>)>) {
        let found = self.injections.iter_mut().find_map(|injection| {
            let tally = injection.rule.upgrade().filter(|_| (injection.matches)(&request))?;
            tally.hits.fetch_add(1, SeqCst);
            Some((injection.fault, injection.rule.clone()))
        });
        request.fault = found.as_ref().map(|(fault, _)| *fault);
        self.requests.push(request);
        (self.requests.len() - 1, found)
    }
}

pub struct Proxy {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    /// Listens until the process ends, so that no later test gets this port and a late request with it.
    pub fn start() -> Self {
        let endpoint = setting("E2E_S3_ENDPOINT");
        let store = endpoint.strip_prefix("http://").expect("E2E_S3_ENDPOINT is http://HOST:PORT").to_owned();
        let listener = TcpListener::bind((setting("E2E_HOST_ADDRESS"), 0)).unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = proxy.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let state = state.clone();
                let store = store.clone();
                // An error hangs up on the client, which is all that a network could tell it.
                thread::spawn(move || serve(&client, store.trim_end_matches('/'), &state));
            }
        });
        proxy
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    /// In order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }

    /// Applies `fault` to the matching requests to the store.
    pub fn inject(&self, fault: Fault, mut matches: impl FnMut(&Request) -> bool + Send + 'static) -> Rule {
        self.add_rule(fault, move |request| !request.is_gate() && matches(request))
    }

    /// Unlike [`Self::inject`], this also matches the requests for `/_gate/`.
    pub fn add_rule(&self, fault: Fault, matches: impl FnMut(&Request) -> bool + Send + 'static) -> Rule {
        let rule = Rule(Arc::default());
        let injection = Injection { fault, matches: Box::new(matches), rule: Arc::downgrade(&rule.0) };
        self.state.lock().unwrap().injections.push(injection);
        rule
    }
}

/// Serves one request and closes, which spares it from finding the end of a reply.
fn serve(mut client: &TcpStream, store: &str, state: &Mutex<State>) -> io::Result<()> {
    let (request, mut head, body) = read_request(client)?;
    let is_gate = request.is_gate();
    let (index, found) = state.lock().unwrap().admit(request);
    match &found {
        Some((Fault::Hold, rule)) => hold(client, rule)?,
        Some((Fault::Refuse, _)) => return Ok(()),
        Some((Fault::SlowDown, _)) => return answer(client, "503 Service Unavailable", &s3_error("SlowDown")),
        Some((Fault::Deny, _)) => return answer(client, "403 Forbidden", &s3_error("AccessDenied")),
        Some((Fault::Redirect(port), _)) => {
            let status = format!("307 Temporary Redirect\r\nlocation: http://{}:{port}/", client.local_addr()?.ip());
            return answer(client, &status, "");
        }
        Some((Fault::Answer(reply), _)) => return answer(client, "200 OK", &reply(&head)),
        Some((Fault::Rewrite(rewrite), _)) => {
            head = head.split_inclusive('\n').filter(|line| !line.starts_with("authorization:")).map(rewrite).collect();
        }
        Some((Fault::DropReply, _)) | None => {}
    }
    if is_gate {
        return answer(client, "200 OK", "");
    }

    let mut upstream = TcpStream::connect(store)?;
    // The store may refuse a request and close before it has read the body. Its reply still counts.
    let _ = upstream.write_all(head.as_bytes()).and_then(|()| upstream.write_all(&body));
    let mut reply = BufReader::with_capacity(1 << 16, upstream);
    let mut status_line = String::new();
    reply.read_line(&mut status_line)?;
    state.lock().unwrap().requests[index].status = status_line.split(' ').nth(1).and_then(|code| code.parse().ok());
    if let Some((Fault::DropReply, _)) = found {
        return io::copy(&mut reply, &mut io::sink()).map(drop);
    }
    client.set_nodelay(true)?;
    client.write_all(status_line.as_bytes())?;
    io::copy(&mut reply, &mut client).map(drop)
}

/// Returns the request, and the head and body to forward. The head asks the store to close after its reply.
fn read_request(client: &TcpStream) -> io::Result<(Request, String, Vec<u8>)> {
    let mut reader = BufReader::new(client);
    let mut head = String::new();
    let mut length = 0;
    loop {
        let mut line = String::new();
        if reader.read_line(&mut line)? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        match line.to_ascii_lowercase().trim_end().split_once(": ") {
            _ if line == "\r\n" => break,
            Some(("connection", _)) => continue,
            Some(("content-length", value)) => length = value.parse().map_err(io::Error::other)?,
            Some(("transfer-encoding", _)) => panic!("the proxy cannot forward a chunked request: {head}"),
            _ => {}
        }
        head += &line;
    }
    let mut words = head.split(' ');
    let (method, target) = words.next().zip(words.next()).ok_or(ErrorKind::InvalidData)?;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let request = Request { method: method.into(), path: path.into(), query: query.into(), fault: None, status: None };

    let mut body = vec![0; length];
    reader.read_exact(&mut body)?;
    Ok((request, head + "connection: close\r\n\r\n", body))
}

/// Returns when the rule is lifted, or fails when the client hangs up.
fn hold(client: &TcpStream, rule: &Weak<Tally>) -> io::Result<()> {
    client.set_read_timeout(Some(Duration::from_millis(50)))?;
    rule.upgrade().inspect(|tally| _ = tally.holding.fetch_add(1, SeqCst));
    let mut waiting = true;
    while waiting && rule.strong_count() > 0 {
        let silent = [ErrorKind::WouldBlock, ErrorKind::TimedOut, ErrorKind::Interrupted];
        waiting = client.peek(&mut [0]).is_err_and(|error| silent.contains(&error.kind()));
    }
    rule.upgrade().inspect(|tally| _ = tally.holding.fetch_sub(1, SeqCst));
    if waiting { Ok(()) } else { Err(ErrorKind::ConnectionAborted.into()) }
}

fn s3_error(code: &str) -> String {
    format!(r#"<?xml version="1.0" encoding="UTF-8"?><Error><Code>{code}</Code><Message>{code}</Message></Error>"#)
}

fn answer(mut client: &TcpStream, status: &str, body: &str) -> io::Result<()> {
    let reply = format!("HTTP/1.1 {status}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{body}", body.len());
    client.write_all(reply.as_bytes())
}
