//! The variables that come from ConfigMaps and Secrets, and how a worker learns which of them to hide.

use std::{
    process::Command,
    sync::{Mutex, Once, PoisonError},
};

use k8s_openapi::api::core::v1::{EnvFromSource, EnvVar, PodSpec};
use serde_json::Value;

use super::pod::TOKEN_VARIABLE;
use crate::{
    api::{manifest::Variables, names::WORKER_CONTAINER},
    engine::secrets,
    model::TaskKind,
    store::Credentials,
};

/// A pod has each variable that came from a Secret a second time, under a name that starts with this.
const SECRET_PREFIX: &str = "KMR_SECRET_";
/// A store's shorter key, such as a trial's, is a word that its error messages need too.
const MIN_STORE_KEY: usize = 8;

/// They stay in memory, since anything in the spec is written to staging.
static PROVIDED: Mutex<Option<Variables>> = Mutex::new(None);

/// Gives the commands of this process's next local runs what a pod would have in its own environment.
pub fn provide(variables: Variables) {
    let all = variables.map.iter().chain(&variables.reduce);
    secrets::add(all.filter(|variable| variable.is_secret).map(|variable| variable.value.as_str()));
    *PROVIDED.lock().unwrap_or_else(PoisonError::into_inner) = Some(variables);
}

pub(super) fn apply(command: &mut Command, kind: TaskKind) {
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with(SECRET_PREFIX)) {
        command.env_remove(name);
    }
    if let Some(provided) = &*PROVIDED.lock().unwrap_or_else(PoisonError::into_inner) {
        command.envs(provided.of(kind).iter().map(|variable| (&variable.name, &variable.value)));
    }
}

/// Hides the secrets in this process's own environment, which `env` or `set -x` would leave in logs and status.
pub(super) fn hide_own_secrets() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let is_secret = |name: &str, value: &str| {
            let is_key = Credentials::CONFIDENTIAL.iter().any(|key| name.ends_with(key)) || name == TOKEN_VARIABLE;
            name.starts_with(SECRET_PREFIX) || is_key && value.len() >= MIN_STORE_KEY
        };
        let own = std::env::vars_os().filter_map(|(name, value)| {
            let value = value.to_string_lossy().into_owned();
            is_secret(&name.to_string_lossy(), &value).then_some(value)
        });
        secrets::add(Vec::from_iter(own).iter().map(String::as_str));
    });
}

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
