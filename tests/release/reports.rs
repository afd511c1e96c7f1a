//! The routes and commands that report on runs, over the recorded resources and bucket.

use std::{
    collections::BTreeMap,
    fs,
    io::{BufRead, BufReader},
    process::{Child, Stdio},
};

use axum::{
    Json, Router,
    extract::{Path, Query},
    http::StatusCode,
    routing::get,
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::{breaks, bucket::Bucket, kmr, printed, recorded};

/// A stand-in for an API server that has no operator, so that kmr reads the bucket with the job's Secret.
struct Cluster {
    folder: TempDir,
    runtime: Runtime,
}

fn list_of(items: Vec<Value>) -> Json<Value> {
    Json(json!({"apiVersion": "v1", "kind": "List", "metadata": {}, "items": items}))
}

fn not_found() -> (StatusCode, Json<Value>) {
    (StatusCode::NOT_FOUND, Json(json!({"kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404})))
}

async fn job(Path(name): Path<String>) -> Result<Json<Value>, (StatusCode, Json<Value>)> {
    recorded::list("jobs.json").into_iter().find(|job| job["metadata"]["name"] == name).map(Json).ok_or_else(not_found)
}

async fn histories(Query(parameters): Query<BTreeMap<String, String>>) -> Json<Value> {
    let is_selected = |history: &Value| {
        let labels = &history["metadata"]["labels"];
        parameters["labelSelector"].split(',').all(|term| match term.split_once('=') {
            Some((label, value)) => labels[label] == value,
            None => labels[term].is_string(),
        })
    };
    list_of(recorded::list("histories.json").into_iter().filter(is_selected).collect())
}

impl Cluster {
    fn start() -> Self {
        let runtime = Runtime::new().unwrap();
        let secret = runtime.block_on(Bucket::start()).secret;
        let jobs = "/apis/kmr.dev/v1/namespaces/default/mapreducejobs";
        let router = Router::new()
            .route(jobs, get(async || list_of(recorded::list("jobs.json"))))
            .route(&format!("{jobs}/{{name}}"), get(job))
            .route("/api/v1/namespaces/default/configmaps", get(histories))
            .route("/api/v1/namespaces/default/secrets/kmr-storage", get(Json(secret)))
            .fallback(async || not_found());
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let kubeconfig = json!({
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "namespace": "default"}}],
            "clusters": [{"name": "test", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
        });
        runtime.spawn(axum::serve(listener, router).into_future());
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("kubeconfig"), kubeconfig.to_string()).unwrap();
        Self { folder, runtime }
    }

    fn says(&self, words: &str) -> String {
        printed(kmr(self.folder.path()).args(words.split(' ')))
    }
}

/// Without what depends on the clock or is only wording, and with the spec as data.
fn comparable(mut reply: Value) -> Value {
    if let Some(summaries) = reply.as_array() {
        return summaries.iter().map(|summary| (summary["name"].as_str().unwrap(), summary.clone())).collect();
    }
    if let Some(spec) = reply["spec"].as_str() {
        reply["spec"] = serde_yaml::from_str(spec).unwrap();
        reply["now"] = reply["now"].is_u64().into();
        let has_ended = reply["job"]["endTime"].is_u64();
        // How long a run has waited for pods grows until it ends.
        let advice = reply["advice"].as_array().unwrap().iter().filter(|it| has_ended || it["topic"] != "PodWait");
        reply["advice"] = advice.map(|it| json!({"topic": it["topic"], "text": it["text"].is_string()})).collect();
    }
    reply
}

fn losses(old: &Value, new: &str, source: &str) -> Vec<String> {
    let new = if old.is_string() { new.into() } else { serde_yaml::from_str(new).expect(new) };
    let losses = recorded::losses(&comparable(old.clone()), &comparable(new), "reply");
    losses.iter().map(|loss| format!("{loss}, from {source}")).collect()
}

struct Page(Child);

impl Drop for Page {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
fn every_route_says_what_it_said() {
    let cluster = Cluster::start();
    let mut command = kmr(cluster.folder.path());
    let mut page = Page(command.args(["ui", "--port", "0", "--no-browser"]).stdout(Stdio::piped()).spawn().unwrap());
    let address = BufReader::new(page.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    #[allow(deprecated, reason = "it is the provider that kmr is built with")]
    drop(rustls::crypto::ring::default_provider().install_default());
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let mut found = Vec::new();
    for (route, old) in recorded::json("routes.json").as_object().unwrap() {
        let url = format!("{}{route}", address.trim_end_matches('/'));
        let new = cluster.runtime.block_on(async { client.get(url).send().await?.error_for_status()?.text().await });
        found.extend(losses(old, &new.unwrap(), route));
    }
    let at_the_root = url::Url::parse(&address).unwrap().join("/api/jobs").unwrap();
    let status = cluster.runtime.block_on(async { client.get(at_the_root).send().await }).unwrap().status();
    found.extend((!status.is_success()).then(|| format!("kmr ui answers {status} at the root of its port")));
    breaks::assert_all_are_listed(found);
}

#[test]
fn list_and_status_print_the_same_data() {
    let cluster = Cluster::start();
    let routes = recorded::json("routes.json");
    let commands = [
        ("list -o json", "/api/jobs"),
        ("status failed -o json", "/api/jobs/default/failed"),
        ("status kept -o yaml", "/api/jobs/default/kept"),
        ("status finished --run 1 -o json", "/api/jobs/default/finished?run=1"),
    ];
    let found = commands.iter().flat_map(|(words, route)| losses(&routes[route], &cluster.says(words), words));
    breaks::assert_all_are_listed(found.collect());
}

#[test]
fn the_logs_of_old_attempts_are_printed() {
    let cluster = Cluster::start();
    assert_eq!(cluster.says("logs finished m-000001").matches("reading split 1 as counter").count(), 1);
    assert!(cluster.says("logs failed --failed").contains("no such column"));
}
