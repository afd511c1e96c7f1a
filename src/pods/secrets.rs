//! Tells a worker which of its variables came from Secrets, so that it can hide their values.

use k8s_openapi::api::core::v1::{EnvFromSource, EnvVar, PodSpec};
use serde_json::Value;

use crate::{api::names::WORKER_CONTAINER, protocol::SECRET_PREFIX};

/// Repeats what a step's `patches` take from Secrets, since a worker cannot ask which keys a Secret has.
pub fn mark_secrets(pod: &mut PodSpec, patches: &[Value]) {
    let Some(worker) = pod.containers.iter_mut().find(|container| container.name == WORKER_CONTAINER) else { return };
    let containers = patches.iter().filter_map(|patch| patch["spec"]["containers"].as_array()).flatten();
    let given = containers.filter(|container| container["name"] == WORKER_CONTAINER);
    let items = |field: &'static str| given.clone().filter_map(move |container| container[field].as_array()).flatten();
    for (index, variable) in items("env").filter(|it| it["valueFrom"]["secretKeyRef"].is_object()).enumerate() {
        let name = format!("{SECRET_PREFIX}KEY_{index}");
        let value_from = serde_json::from_value(variable["valueFrom"].clone()).ok();
        worker.env.get_or_insert_default().push(EnvVar { name, value_from, value: None });
    }
    for (index, source) in items("envFrom").filter(|source| source["secretRef"].is_object()).enumerate() {
        let prefix = Some(format!("{SECRET_PREFIX}{index}_"));
        let secret_ref = serde_json::from_value(source["secretRef"].clone()).ok();
        worker.env_from.get_or_insert_default().push(EnvFromSource { prefix, secret_ref, config_map_ref: None });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::TaskSpec;

    #[test]
    fn only_what_the_worker_takes_from_secrets_is_marked() {
        let from_secret = json!({"secretKeyRef": {"name": "db", "key": "password", "optional": true}});
        let containers = json!([
            {"name": "worker", "envFrom": [{"prefix": "API_", "secretRef": {"name": "api"}}]},
            {"name": "sidecar", "envFrom": [{"secretRef": {"name": "other"}}]},
        ]);
        let step: TaskSpec = serde_json::from_value(json!({
            "env": [{"name": "A", "value": "a"}, {"name": "B", "valueFrom": from_secret}],
            "envFrom": [{"configMapRef": {"name": "settings"}}],
            "podTemplate": {"spec": {"containers": containers}},
        }))
        .unwrap();
        let mut pod: PodSpec = serde_json::from_value(json!({"containers": [{"name": "worker"}]})).unwrap();
        mark_secrets(&mut pod, &step.pod_patches());
        let expected = json!({
            "name": "worker",
            "env": [{"name": "KMR_SECRET_KEY_0", "valueFrom": from_secret}],
            "envFrom": [{"prefix": "KMR_SECRET_0_", "secretRef": {"name": "api"}}],
        });
        assert_eq!(json!(pod.containers[0]), expected);
    }
}
