//! The API server's HTTP interface, as a service behind a real `kube::Client`.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use axum::body::Body;
use bytes::Bytes;
use futures::stream;
use http::{Method, Request, Response, header::ACCEPT};
use http_body_util::BodyExt;
use kube::Client;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

use super::resources::{Answer, LEASES, NAMESPACE, PODS, Refusal, SECRETS, name_of, text_of};
use crate::{
    simulation::{
        bugs::Bug,
        faults::{chance, up_to_millis},
        world::{State, World},
    },
    system::simulated::Process,
};

/// Replicas of the operator call all the time, so a call here is less likely to be their last than one to the store.
const DANGER: f64 = 0.2;
const WATCH_TIMEOUT: Duration = Duration::from_secs(290);

/// What a request's method and URL say.
struct Call {
    method: Method,
    kind: String,
    name: Option<String>,
    is_status: bool,
    query: BTreeMap<String, String>,
    wants_only_metadata: bool,
}

pub fn client(world: &World) -> Client {
    let world = world.clone();
    Client::new(tower::service_fn(move |request| respond(world.clone(), request)), NAMESPACE)
}

async fn respond(world: World, request: Request<kube::client::Body>) -> anyhow::Result<Response<Body>> {
    let process = Process::current().expect("a task that calls the API server was started with system::spawn");
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let call = Call::of(&head);
    let error_rate = world.faults().api_error;
    if process.is_dead() || chance(error_rate) {
        sleep(up_to_millis(200)).await;
        anyhow::bail!("the connection was refused");
    }
    if call.query.contains_key("watch") {
        return Ok(Response::new(watch(world, call)));
    }
    if call.is_status {
        world.state().check_leader(&process);
    }
    // A request that has left takes effect whatever becomes of its sender.
    let effect = tokio::spawn(take_effect(world.clone(), process.clone(), call, body));
    world.endanger(&process, DANGER);
    let (code, reply) = effect.await?;
    anyhow::ensure!(!chance(error_rate), "the connection was reset");
    Ok(Response::builder().status(code).body(reply.into())?)
}

async fn take_effect(world: World, process: Arc<Process>, call: Call, body: Bytes) -> (u16, String) {
    let caller = &process.name;
    sleep(up_to_millis(20)).await;
    let mut state = world.state();
    let object: Value = serde_json::from_slice(&body).unwrap_or_default();
    if call.kind == "events" {
        // The client stamps an Event with the machine's own clock, which must stay out of the digest.
        state.note(format_args!("{caller}: Event {} {}", object["reason"], object["note"]), &[]);
        state.findings.has_warned_of_leftovers |= object["reason"] == "LeftBehind";
        return (201, text_of(&object));
    }
    if call.kind == PODS && call.method == Method::POST && process.has_been_frozen() {
        state.findings.note_late_pod(&object);
    }
    if call.kind == SECRETS && call.method == Method::POST && process.has_been_frozen() {
        state.findings.note_secret_from_frozen_process(&object);
    }
    if let Some(name) = call.name.as_ref().filter(|_| call.kind == SECRETS && call.method == Method::DELETE) {
        state.findings.note_deleted_secret(name);
    }
    // A process that wakes from a freeze may stop before it acts on what it has listed.
    if let Some(selector) = call.query.get("labelSelector").filter(|_| !process.has_been_frozen()) {
        state.findings.note_selector(selector);
    }
    let (code, reply) = match call.answer(&mut state, object) {
        Ok(object) if call.name.is_some() && call.wants_only_metadata => {
            (200, format!(r#"{{"metadata":{}}}"#, text_of(&object["metadata"])))
        }
        Ok(object) => (200, state.resources.text_of(&call.kind, &object)),
        Err(refusal) => (refusal.code, status_of(refusal).to_string()),
    };
    if call.kind == LEASES && call.method != Method::GET && code == 200 {
        state.findings.leader.clone_from(caller);
    }
    let name = call.name.as_deref().unwrap_or_default();
    state.note(format_args!("{caller}: {} {}/{name} {code}", call.method, call.kind), &body);
    (code, reply)
}

fn status_of(Refusal { code, reason, message }: Refusal) -> Value {
    json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message})
}

impl Call {
    fn of(head: &http::request::Parts) -> Self {
        let words = Vec::from_iter(head.uri.path().split('/'));
        let rest = match words[..] {
            ["", "api", _, "namespaces", _, ref rest @ ..] | ["", "apis", _, _, "namespaces", _, ref rest @ ..] => rest,
            ["", "apis", _, _, ref rest @ ..] => rest,
            _ => panic!("the fake API server does not serve {}", head.uri),
        };
        let accepted = head.headers.get(ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
        Self {
            method: head.method.clone(),
            kind: rest[0].into(),
            name: rest.get(1).map(|name| name.to_string()),
            is_status: rest.get(2) == Some(&"status"),
            query: url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect(),
            wants_only_metadata: accepted.contains("as=PartialObjectMetadata"),
        }
    }

    fn answer(&self, state: &mut State, body: Value) -> Answer {
        let kind = &self.kind;
        match (self.method.as_str(), &self.name) {
            ("GET", Some(name)) if kind == LEASES && state.has_bug(Bug::LeaseLooksFree) => {
                Ok(Arc::new(json!({"metadata": state.resources.get(kind, name)?["metadata"]})))
            }
            ("GET", Some(name)) => state.resources.get(kind, name),
            ("POST", None) if self.query.contains_key("dryRun") => state.admit(kind, &body).map(|()| body.into()),
            ("POST", None) => state.create(kind, body),
            ("PUT", Some(name)) => state.replace(kind, name, self.is_status, body),
            ("PATCH", Some(name)) => state.patch(kind, name, self.is_status, &body),
            ("DELETE", Some(name)) => state.delete(kind, name, &body["preconditions"]),
            (verb @ ("GET" | "DELETE"), None) => {
                let found = Vec::from_iter(state.resources.all(kind).filter(|object| self.selects(object)).cloned());
                for object in found.iter().filter(|_| verb == "DELETE") {
                    state.delete(kind, name_of(object), &Value::Null)?;
                }
                let version = state.resources.version.to_string();
                Ok(Arc::new(json!({"metadata": {"resourceVersion": version}, "items": found})))
            }
            (verb, _) => panic!("the fake API server cannot {verb} {kind}"),
        }
    }

    fn selects(&self, object: &Value) -> bool {
        let terms = |selector| self.query.get(selector).into_iter().flat_map(|terms| terms.split(','));
        let field = |path: &str| path.split('.').fold(object, |value, key| &value[key]);
        terms("labelSelector").all(|term| holds(term, |label| &object["metadata"]["labels"][label]))
            && terms("fieldSelector").all(|term| holds(term, field))
    }
}

/// A term is `key`, `key=value` or `key!=value`.
fn holds<'a>(term: &str, value_of: impl Fn(&str) -> &'a Value) -> bool {
    match (term.split_once("!="), term.split_once('=')) {
        (Some((key, value)), _) => value_of(key) != value,
        (_, Some((key, value))) => value_of(key) == value,
        _ => !value_of(term).is_null(),
    }
}

/// Sends each change after a delay of its own, so that a watcher is always somewhat behind.
fn watch(world: World, call: Call) -> Body {
    let since: u64 = call.query["resourceVersion"].parse().expect("a watch starts from a version of this server");
    let deadline = Instant::now() + WATCH_TIMEOUT;
    let call = Arc::new(call);
    Body::from_stream(stream::unfold(Some(since), move |since| {
        let world = world.clone();
        let call = call.clone();
        async move {
            let (line, since) = timeout_at(deadline, next_event(&world, &call, since?)).await.ok()??;
            Some((Ok::<_, Infallible>(line + "\n"), since))
        }
    }))
}

/// The event's line, and the version to go on from. `None` ends the watch.
async fn next_event(world: &World, call: &Call, since: u64) -> Option<(String, Option<u64>)> {
    let changed = world.state().resources.of(&call.kind).changed.clone();
    let change = loop {
        let next = {
            let mut state = world.state();
            let changes = &state.resources.of(&call.kind).changes;
            let later = &changes[changes.partition_point(|change| change.version <= since)..];
            later.iter().find(|change| call.selects(&change.outline)).cloned()
        };
        match next {
            Some(change) => break change,
            None => changed.notified().await,
        }
    };
    let is_troubled = chance(world.faults().broken_watch);
    sleep(up_to_millis(if is_troubled { 5000 } else { 20 })).await;
    match is_troubled.then(|| fastrand::u8(..3)) {
        Some(0) => None,
        Some(1) => {
            let expired = Refusal { code: 410, reason: "Expired", message: "too old resource version".into() };
            Some((json!({"type": "ERROR", "object": status_of(expired)}).to_string(), None))
        }
        _ => {
            let line = format!(r#"{{"type":"{}","object":{}}}"#, change.verb, change.text);
            Some((line, Some(change.version)))
        }
    }
}
