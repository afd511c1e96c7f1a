//! Every version of a namespace's jobs or pods. Polling would miss pods that live for a second.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{BufRead, BufReader},
    process::Stdio,
    sync::{Arc, Mutex},
    thread,
};

use serde_json::Value;
use tempfile::NamedTempFile;

use super::{Run, command::Background, kubectl, text};

#[derive(Clone, Debug)]
pub struct Pod {
    pub name: String,
    pub job: String,
    pub role: String,
    pub node: String,
    /// Started, and neither ended nor being deleted.
    pub running: bool,
    pub object: Value,
}

impl Pod {
    fn after(event: &Value) -> Self {
        let object = &event["object"];
        let metadata = &object["metadata"];
        let doomed = event["type"] == "DELETED" || !metadata["deletionTimestamp"].is_null();
        Self {
            name: text(&metadata["name"]).to_owned(),
            job: text(&metadata["labels"]["kmr.dev/job"]).to_owned(),
            role: text(&metadata["labels"]["kmr.dev/role"]).to_owned(),
            node: text(&object["spec"]["nodeName"]).to_owned(),
            running: object["status"]["phase"] == "Running" && !doomed,
            object: object.clone(),
        }
    }

    pub fn resources(&self) -> &Value {
        &self.object["spec"]["containers"][0]["resources"]
    }
}

#[derive(Default)]
struct Record {
    /// The events of each object, by UID.
    events: BTreeMap<String, Vec<Value>>,
    logs: BTreeMap<String, (NamedTempFile, Background)>,
}

pub struct Watch {
    record: Arc<Mutex<Record>>,
    _kubectl: Background,
}

impl Watch {
    pub fn jobs(namespace: &str) -> Self {
        Self::start(namespace, &format!("/apis/kmr.dev/v1/namespaces/{namespace}/mapreducejobs"))
    }

    pub fn pods(namespace: &str) -> Self {
        Self::start(namespace, &format!("/api/v1/namespaces/{namespace}/pods"))
    }

    fn start(namespace: &str, path: &str) -> Self {
        // Watching from a listed version misses nothing while kubectl is still starting.
        let list: Value = serde_json::from_str(&kubectl(namespace).args(["get", "--raw", path]).run()).unwrap();
        let url = format!("{path}?watch=true&resourceVersion={}", text(&list["metadata"]["resourceVersion"]));
        let watching = kubectl(namespace).args(["get", "--raw", &url]).stdout(Stdio::piped()).spawn();
        let mut process = Background(watching.unwrap());
        let lines = BufReader::new(process.0.stdout.take().unwrap()).lines().map_while(Result::ok);
        let record = Arc::<Mutex<Record>>::default();
        let shared = record.clone();
        let namespace = namespace.to_owned();
        thread::spawn(move || {
            for event in lines.map_while(|line| serde_json::from_str::<Value>(&line).ok()) {
                assert_ne!(event["type"], "ERROR", "the watch broke: {event}");
                let mut record = shared.lock().unwrap();
                // An AppMaster's log goes with its pod, which is gone by the time most tests could fail.
                let pod = Pod::after(&event);
                if pod.role == "appmaster" && ["Running", "Failed"].contains(&text(&pod.object["status"]["phase"])) {
                    record.logs.entry(pod.name.clone()).or_insert_with(|| follow_log(&namespace, &pod.name));
                }
                record.events.entry(text(&event["object"]["metadata"]["uid"]).to_owned()).or_default().push(event);
            }
        });
        Self { record, _kubectl: process }
    }

    /// Every status that the object has had, oldest first.
    pub fn statuses(&self, uid: &str) -> Vec<Value> {
        let record = self.record.lock().unwrap();
        record.events.get(uid).into_iter().flatten().map(|event| event["object"]["status"].clone()).collect()
    }

    /// The last event of each object that ever existed.
    pub fn latest(&self) -> Vec<Value> {
        self.record.lock().unwrap().events.values().filter_map(|events| events.last().cloned()).collect()
    }

    pub fn all_pods(&self) -> Vec<Pod> {
        self.latest().iter().map(Pod::after).collect()
    }

    pub fn app_master_logs(&self) -> Vec<(String, String)> {
        let record = self.record.lock().unwrap();
        record.logs.iter().map(|(pod, (log, _))| (pod.clone(), fs::read_to_string(log).unwrap_or_default())).collect()
    }
}

fn follow_log(namespace: &str, pod: &str) -> (NamedTempFile, Background) {
    let log = NamedTempFile::new().unwrap();
    let append = || File::options().append(true).open(&log).unwrap();
    let following = kubectl(namespace).args(["logs", "--follow", pod]).stdout(append()).stderr(append()).spawn();
    (log, Background(following.unwrap()))
}
