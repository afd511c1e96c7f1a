//! The API server's objects, and what each verb does to them.

use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::simulation::{bugs::Bug, world::State};

/// The one namespace that has jobs.
pub const NAMESPACE: &str = "jobs";
pub const JOBS: &str = "mapreducejobs";
pub const LEASES: &str = "leases";
pub const PODS: &str = "pods";
pub const SECRETS: &str = "secrets";

#[derive(Default)]
pub struct Resources {
    pub version: u64,
    /// By plural, such as `pods`.
    kinds: BTreeMap<String, Collection>,
}

#[derive(Default)]
pub struct Collection {
    /// Each with the change that left it as it is.
    objects: BTreeMap<String, (Arc<Value>, Arc<Change>)>,
    pub changes: Vec<Arc<Change>>,
    pub changed: Arc<Notify>,
}

pub struct Change {
    pub version: u64,
    /// `ADDED`, `MODIFIED` or `DELETED`.
    pub verb: &'static str,
    /// Only the object's name and labels, which selectors look at. Keeping each whole object would be slow.
    pub outline: Value,
    /// The whole object, as JSON.
    pub text: String,
}

#[derive(Debug)]
pub struct Refusal {
    pub code: u16,
    pub reason: &'static str,
    pub message: String,
}

pub type Answer = Result<Arc<Value>, Refusal>;

impl Resources {
    pub fn of(&mut self, kind: &str) -> &mut Collection {
        self.kinds.entry(kind.into()).or_default()
    }

    pub fn all(&self, kind: &str) -> impl Iterator<Item = &Arc<Value>> {
        self.kinds.get(kind).into_iter().flat_map(|collection| collection.objects.values()).map(|(object, _)| object)
    }

    fn find(&self, kind: &str, name: &str) -> Option<&(Arc<Value>, Arc<Change>)> {
        self.kinds.get(kind)?.objects.get(name)
    }

    pub fn get(&self, kind: &str, name: &str) -> Answer {
        let found = self.find(kind, name).map(|(object, _)| object.clone());
        found.ok_or_else(|| Refusal { code: 404, reason: "NotFound", message: format!("{kind} {name:?} not found") })
    }

    /// The object as JSON. That of a stored one is at hand.
    pub fn text_of(&self, kind: &str, object: &Arc<Value>) -> String {
        let stored = object["metadata"]["name"].as_str().and_then(|name| self.find(kind, name));
        let stored = stored.filter(|(stored, _)| Arc::ptr_eq(stored, object));
        stored.map_or_else(|| text_of(object), |(_, change)| change.text.clone())
    }

    /// Takes an object out to change it, which saves a copy. It must be recorded again.
    fn take(&mut self, kind: &str, object: Arc<Value>) -> Value {
        self.of(kind).objects.remove(name_of(&object));
        Arc::unwrap_or_clone(object)
    }

    fn record(&mut self, kind: &str, verb: &'static str, mut object: Value) -> Arc<Value> {
        self.version += 1;
        let version = self.version;
        object["metadata"]["resourceVersion"] = version.to_string().into();
        let outline = json!({"metadata": {"name": name_of(&object), "labels": object["metadata"]["labels"]}});
        let change = Arc::new(Change { version, verb, outline, text: text_of(&object) });
        let object = Arc::new(object);
        let collection = self.of(kind);
        if verb != "DELETED" {
            collection.objects.insert(name_of(&object).into(), (object.clone(), change.clone()));
        }
        collection.changes.push(change);
        collection.changed.notify_waiters();
        object
    }
}

/// It is several times as fast as `to_string`.
pub fn text_of(value: &Value) -> String {
    serde_json::to_string(value).expect("a value is JSON")
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().expect("every object has a name")
}

pub fn is_being_deleted(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn has_finalizers(object: &Value) -> bool {
    items(&object["metadata"]["finalizers"]).next().is_some()
}

pub fn has_ended(pod: &Value) -> bool {
    pod["status"]["phase"] == "Succeeded" || pod["status"]["phase"] == "Failed"
}

/// As RFC 7386 says.
fn merge(target: &mut Value, patch: &Value) {
    let Some(patch) = patch.as_object() else { return *target = patch.clone() };
    if !target.is_object() {
        *target = json!({});
    }
    for (key, value) in patch {
        match value {
            Value::Null => drop(target.as_object_mut().and_then(|fields| fields.remove(key))),
            _ => merge(&mut target[key], value),
        }
    }
}

/// Whether merging `patch` would change `target`.
fn changes(target: &Value, patch: &Value) -> bool {
    match patch {
        Value::Object(fields) if target.is_object() => fields.iter().any(|(key, value)| changes(&target[key], value)),
        _ => target != patch,
    }
}

/// `wanted` may name a UID and a version, which the object must then have.
fn check_preconditions(object: &Value, wanted: &Value) -> Result<(), Refusal> {
    let differs = |field: &&str| !wanted[*field].is_null() && wanted[*field] != object["metadata"][*field];
    match ["uid", "resourceVersion"].into_iter().find(differs) {
        Some(field) => Err(Refusal { code: 409, reason: "Conflict", message: format!("the {field} has changed") }),
        None => Ok(()),
    }
}

impl State {
    /// The API server keeps whole seconds.
    fn timestamp(&self) -> Value {
        format!("{:.0}", self.now()).into()
    }

    /// `Null` if the job is gone.
    pub fn status_of(&self, job: &str) -> Value {
        self.resources.get(JOBS, job).unwrap_or_default()["status"].clone()
    }

    /// Whether the object could be created.
    pub fn admit(&mut self, kind: &str, object: &Value) -> Result<(), Refusal> {
        let name = name_of(object);
        let running_pods = self.resources.all(PODS).filter(|pod| !has_ended(pod)).count();
        // Admission comes first, so even a pod that exists already is refused for want of room.
        if kind == PODS && self.scenario.pod_quota.is_some_and(|quota| running_pods >= quota) {
            self.reached.insert("a full quota");
            let message = format!("pods {name:?} is forbidden: exceeded quota: pods, requested: pods=1");
            return Err(Refusal { code: 403, reason: "Forbidden", message });
        }
        if self.resources.get(kind, name).is_ok() {
            return Err(Refusal { code: 409, reason: "AlreadyExists", message: format!("{name:?} already exists") });
        }
        Ok(())
    }

    pub fn create(&mut self, kind: &str, mut object: Value) -> Answer {
        self.admit(kind, &object)?;
        if let Some(Value::Object(texts)) = object.as_object_mut().and_then(|fields| fields.remove("stringData")) {
            for (key, text) in texts {
                object["data"][key] = BASE64_STANDARD.encode(text.as_str().unwrap_or_default()).into();
            }
        }
        // A run is named after its job's UID, so this keeps traces readable.
        let uid = if kind == JOBS { name_of(&object).to_owned() } else { format!("uid-{}", self.resources.version) };
        merge(&mut object["metadata"], &json!({"uid": uid, "generation": 1, "creationTimestamp": self.timestamp()}));
        let created = self.resources.record(kind, "ADDED", object);
        self.collect_garbage();
        Ok(created)
    }

    /// A write to the status subresource changes only status, and no other write changes status.
    pub fn replace(&mut self, kind: &str, name: &str, is_status: bool, mut object: Value) -> Answer {
        let old = self.resources.get(kind, name)?;
        check_preconditions(&old, &object["metadata"])?;
        let part = if is_status { "status" } else { "spec" };
        if old[part] == object[part] {
            return Ok(old);
        }
        self.update(kind, old, !is_status, |old| old[part] = object[part].take())
    }

    pub fn patch(&mut self, kind: &str, name: &str, is_status: bool, patch: &Value) -> Answer {
        let old = self.resources.get(kind, name)?;
        check_preconditions(&old, &patch["metadata"])?;
        let parts = if is_status { &["status"][..] } else { &["metadata", "spec"] };
        let parts =
            Vec::from_iter(parts.iter().filter(|part| patch.get(part).is_some_and(|it| changes(&old[part], it))));
        let removes_finalizers = patch["metadata"]["finalizers"] == json!([]);
        if parts.is_empty() || self.has_bug(Bug::FinalizerStays) && removes_finalizers {
            return Ok(old);
        }
        let changes_spec = parts.contains(&&"spec");
        self.update(kind, old, changes_spec, |old| parts.iter().for_each(|part| merge(&mut old[part], &patch[part])))
    }

    fn update(&mut self, kind: &str, old: Arc<Value>, changes_spec: bool, change: impl FnOnce(&mut Value)) -> Answer {
        let old_status = (kind == JOBS).then(|| {
            let status = &old["status"];
            json!({"run": status["run"], "completionTime": status["completionTime"]})
        });
        let mut new = self.resources.take(kind, old);
        change(&mut new);
        if changes_spec {
            new["metadata"]["generation"] = (new["metadata"]["generation"].as_u64().unwrap_or(0) + 1).into();
        }
        let new = self.resources.record(kind, "MODIFIED", new);
        let name = name_of(&new);
        old_status.inspect(|old_status| self.check_status(old_status, &new["status"]));
        if kind != PODS && is_being_deleted(&new) && !has_finalizers(&new) {
            self.remove(kind, name);
        }
        Ok(new)
    }

    /// An object with finalizers, or a pod that is running on a node, is only marked.
    pub fn delete(&mut self, kind: &str, name: &str, preconditions: &Value) -> Answer {
        let old = self.resources.get(kind, name)?;
        check_preconditions(&old, preconditions)?;
        let is_running = kind == PODS && !old["spec"]["nodeName"].is_null() && !has_ended(&old);
        if !is_running && !has_finalizers(&old) {
            self.remove(kind, name);
        } else if !is_being_deleted(&old) {
            let mut marked = self.resources.take(kind, old);
            marked["metadata"]["deletionTimestamp"] = self.timestamp();
            return Ok(self.resources.record(kind, "MODIFIED", marked));
        }
        Ok(old)
    }

    pub fn remove(&mut self, kind: &str, name: &str) {
        if let Ok(object) = self.resources.get(kind, name) {
            self.note(format_args!("{kind}/{name} is gone"), &[]);
            let object = self.resources.take(kind, object);
            self.resources.record(kind, "DELETED", object);
            if kind == JOBS {
                self.collect_garbage();
            }
        }
    }

    fn collect_garbage(&mut self) {
        let jobs = Vec::from_iter(self.resources.all(JOBS).cloned());
        self.delete_dependents(|owner| jobs.iter().all(|job| job["metadata"]["uid"] != *owner));
    }

    /// `is_doomed` is asked about the UID of each object's owner.
    pub fn delete_dependents(&mut self, is_doomed: impl Fn(&Value) -> bool) {
        for kind in [PODS, SECRETS] {
            let has_doomed_owner =
                |object: &&Arc<Value>| items(&object["metadata"]["ownerReferences"]).any(|it| is_doomed(&it["uid"]));
            for object in Vec::from_iter(self.resources.all(kind).filter(has_doomed_owner).cloned()) {
                drop(self.delete(kind, name_of(&object), &Value::Null));
            }
        }
    }
}
