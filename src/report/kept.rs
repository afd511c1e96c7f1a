//! With `storage.keepHistory`, a deleted job leaves a ConfigMap that says where its history is.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams, ObjectMeta},
};
use serde_json::json;

use crate::{
    api::{
        self, JobStatus,
        names::{HISTORY_LABEL, JOB_LABEL, shortened},
    },
    pods::{bounded, has_code},
};

const KEY: &str = "job.json";
const MAX_LISTED: u32 = 500;

pub fn config_map(name: &str, uid: &str, status: &JobStatus) -> ConfigMap {
    let labels =
        [(HISTORY_LABEL, "true"), (JOB_LABEL, shortened(name, 63))].map(|(key, value)| (key.into(), value.into()));
    let status = JobStatus { conditions: Vec::new(), ..status.clone() };
    let job = api::to_json(&json!({"metadata": {"name": name, "uid": uid}, "status": status}));
    ConfigMap {
        metadata: ObjectMeta {
            name: Some(format!("kmr-history-{uid}")),
            labels: Some(labels.into()),
            ..Default::default()
        },
        data: Some([(KEY.into(), job.to_string())].into()),
        ..ConfigMap::default()
    }
}

pub fn is_kept(job: &DynamicObject) -> bool {
    job.data["spec"].is_null()
}

/// The jobs as they last were, without their specs. Someone who may not list ConfigMaps finds none.
pub async fn list(client: Client, namespace: &str, name: Option<&str>) -> kube::Result<Vec<DynamicObject>> {
    let selector =
        name.map_or(HISTORY_LABEL.into(), |name| format!("{HISTORY_LABEL},{JOB_LABEL}={}", shortened(name, 63)));
    let listing = ListParams::default().labels(&selector).limit(MAX_LISTED);
    let found = match bounded(Api::<ConfigMap>::namespaced(client, namespace).list(&listing)).await {
        Err(error) if has_code(&error, 403) => return Ok(Vec::new()),
        found => found?,
    };
    let jobs = found.into_iter().filter_map(|config_map| {
        let mut job: DynamicObject = serde_json::from_str(config_map.data?.get(KEY)?).ok()?;
        // Whoever wrote the ConfigMap must not be able to speak for another namespace.
        job.metadata.namespace = Some(namespace.to_owned());
        Some(job).filter(|job| name.is_none_or(|name| job.name_any() == name))
    });
    Ok(jobs.collect())
}
