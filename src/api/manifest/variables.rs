//! For a run with no pods, finds the variables that Kubernetes would have given them.

use std::{collections::BTreeMap, sync::LazyLock};

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::{Container, EnvFromSource, EnvVar, EnvVarSource, PodTemplateSpec};
use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::Value;

use crate::api::{JobSpec, TaskSpec, names::WORKER_CONTAINER};

const CONFIG_MAP: &str = "ConfigMap";
const SECRET: &str = "Secret";
/// Linux starts no program with a longer variable.
const MAX_VALUE: usize = 128 << 10;

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub value: String,
    pub is_secret: bool,
}

impl std::fmt::Debug for Variable {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.name)
    }
}

/// They stay in memory, and are never staged.
#[derive(Clone, Debug, Default)]
pub struct Variables {
    pub map: Vec<Variable>,
    pub reduce: Vec<Variable>,
}

/// Where values come from: a manifest's ConfigMaps and Secrets, and then kmr's own environment.
pub struct Sources<'a> {
    /// By kind and name.
    objects: BTreeMap<(&'a str, &'a str), Vec<&'a Value>>,
    environment: fn(&str) -> Option<String>,
}

impl<'a> Sources<'a> {
    pub fn new(documents: &'a [Value], environment: fn(&str) -> Option<String>) -> Self {
        let mut objects = BTreeMap::<_, Vec<_>>::new();
        for document in documents {
            if let Some(key) = document["kind"].as_str().zip(document["metadata"]["name"].as_str()) {
                objects.entry(key).or_default().push(document);
            }
        }
        Self { objects, environment }
    }

    /// `namespace` is the one that the job states, if any.
    pub fn resolve(&self, spec: &JobSpec, namespace: Option<&str>) -> Result<Variables, String> {
        let mut variables = Variables::default();
        if spec.maps_run_user_code() {
            variables.map = self.of_step(&spec.map.task, namespace).map_err(|why| format!("map: {why}"))?;
        }
        if let Some(reduce) = spec.reduce.as_ref().filter(|_| spec.reduces_run_user_code()) {
            variables.reduce = self.of_step(&reduce.task, namespace).map_err(|why| format!("reduce: {why}"))?;
        }
        let is_unexported = |variable: &&Variable| (self.environment)(&variable.name).as_ref() != Some(&variable.value);
        match variables.map.iter().chain(&variables.reduce).find(is_unexported) {
            Some(Variable { name, .. }) if spec.has_native_steps() => {
                Err(format!("a native step sees only kmr's own environment; export {name} with the manifest's value"))
            }
            _ => Ok(variables),
        }
    }

    /// As in a container, `env` wins over `envFrom`, and the later over the earlier.
    fn of_step(&self, task: &TaskSpec, namespace: Option<&str>) -> Result<Vec<Variable>, String> {
        let mut workers = Vec::<Container>::new();
        for patch in task.pod_patches() {
            let pod = PodTemplateSpec::deserialize(patch).map_err(|error| error.to_string())?.spec;
            workers.extend(pod.into_iter().flat_map(|pod| pod.containers).filter(|it| it.name == WORKER_CONTAINER));
        }
        let mut found = BTreeMap::new();
        // A template's `envFrom` replaces the step's, as it does in a pod.
        for source in workers.iter().rev().find_map(|worker| worker.env_from.as_ref()).into_iter().flatten() {
            found.extend(self.all_of(source, namespace)?.into_iter().map(|it| (it.name.clone(), it)));
        }
        for EnvVar { name, value, value_from } in workers.iter().flat_map(|worker| worker.env.iter().flatten()) {
            let variable = match value_from {
                Some(source) => self.one_of(name, source, namespace)?,
                None => Some(expanded(name, value.as_deref().unwrap_or_default(), &found)?),
            };
            found.extend(variable.map(|variable| (name.clone(), variable)));
        }
        Ok(found.into_values().collect())
    }

    fn all_of(&self, source: &EnvFromSource, namespace: Option<&str>) -> Result<Vec<Variable>, String> {
        let config_map = source.config_map_ref.iter().map(|it| (CONFIG_MAP, &it.name, it.optional));
        let secret = source.secret_ref.iter().map(|it| (SECRET, &it.name, it.optional));
        let prefix = source.prefix.as_deref().unwrap_or_default();
        let mut variables = Vec::new();
        for (kind, object, optional) in config_map.chain(secret) {
            let data = self.data(kind, object, namespace)?;
            if data.is_none() && optional != Some(true) {
                return Err(format!("envFrom names the {kind} {object}, which is not in the manifest; add it there"));
            }
            let variable = |(key, value)| Variable { name: format!("{prefix}{key}"), value, is_secret: kind == SECRET };
            variables.extend(data.into_iter().flatten().map(variable));
        }
        Ok(variables)
    }

    fn one_of(&self, name: &str, source: &EnvVarSource, namespace: Option<&str>) -> Result<Option<Variable>, String> {
        let variable = |value| Variable { name: name.to_owned(), value, is_secret: source.secret_key_ref.is_some() };
        let exported = (self.environment)(name);
        let config_map = source.config_map_key_ref.as_ref().map(|it| (CONFIG_MAP, &it.name, &it.key, it.optional));
        let secret = source.secret_key_ref.as_ref().map(|it| (SECRET, &it.name, &it.key, it.optional));
        let Some((kind, object, key, optional)) = secret.or(config_map) else {
            let missing = || format!("{name} comes from the pod, and a local run has none; export {name}");
            return exported.map(variable).map(Some).ok_or_else(missing);
        };
        match self.data(kind, object, namespace)?.and_then(|mut data| data.remove(key)).or(exported) {
            None if optional != Some(true) => Err(format!(
                "{name} comes from the key {key} of the {kind} {object}, which is not in the manifest; \
                 add it there, or export {name}"
            )),
            value => Ok(value.map(variable)),
        }
    }

    /// `None` if the manifest has no such object. No error repeats a value.
    fn data(
        &self,
        kind: &str,
        name: &str,
        namespace: Option<&str>,
    ) -> Result<Option<BTreeMap<String, String>>, String> {
        let is_elsewhere = |object: &Value| {
            object["metadata"]["namespace"].as_str().zip(namespace).is_some_and(|(stated, wanted)| stated != wanted)
        };
        let Some(object) = self.objects.get(&(kind, name)).and_then(|all| all.iter().rfind(|it| !is_elsewhere(it)))
        else {
            return Ok(None);
        };
        let mut data = BTreeMap::new();
        for field in ["data", "stringData"] {
            let is_encoded = kind == SECRET && field == "data";
            let wanted = if is_encoded { "text in base64" } else { "text in quotes" };
            for (key, value) in object[field].as_object().into_iter().flatten() {
                let text = value.as_str().and_then(|text| if is_encoded { decoded(text) } else { Some(text.into()) });
                let unreadable = || format!("in the {kind} {name}, {field}.{key} must be {wanted}");
                data.insert(key.clone(), text.ok_or_else(unreadable)?);
            }
        }
        Ok(Some(data))
    }
}

fn decoded(base64: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(base64.replace(['\r', '\n'], "")).ok()?).ok()
}

/// Kubernetes replaces `$(NAME)` with an earlier variable, and `$$` with `$`.
fn expanded(name: &str, text: &str, earlier: &BTreeMap<String, Variable>) -> Result<Variable, String> {
    static REFERENCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\$|\$\(([^)]*)\)").expect("the pattern is valid"));
    let used = || REFERENCE.captures_iter(text).filter_map(|found| earlier.get(found.get(1)?.as_str()));
    if used().map(|variable| variable.value.len()).sum::<usize>() > MAX_VALUE {
        return Err(format!("{name} would be over {}Ki; put its value in a file", MAX_VALUE >> 10));
    }
    let value = REFERENCE.replace_all(text, |found: &Captures| match found.get(1) {
        None => "$".to_owned(),
        Some(other) => earlier.get(other.as_str()).map_or(&found[0], |variable| &variable.value).to_owned(),
    });
    Ok(Variable { name: name.to_owned(), value: value.into(), is_secret: used().any(|variable| variable.is_secret) })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each as `NAME=value`, with `!` after a secret one.
    fn resolved(map: Value) -> Result<Vec<String>, String> {
        let documents = [
            json!({"kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"A": "1", "B": "2"}}),
            json!({"kind": "ConfigMap", "metadata": {"name": "settings", "namespace": "other"}, "data": {"A": "9"}}),
            json!({"kind": "Secret", "metadata": {"name": "keys"}, "data": {"K": "a2V5"}, "stringData": {"L": "l"}}),
        ];
        let spec = serde_json::from_value(json!({"output": {"path": "out"}, "map": map})).unwrap();
        let sources = Sources::new(&documents, |name| (name == "EXPORTED").then(|| "shell".into()));
        let show = |it: &Variable| format!("{}={}{}", it.name, it.value, if it.is_secret { "!" } else { "" });
        Ok(sources.resolve(&spec, Some("ours"))?.map.iter().map(show).collect())
    }

    fn from_secret(variable: &str, secret: &str, optional: bool) -> Value {
        json!({"name": variable, "valueFrom": {"secretKeyRef": {"name": secret, "key": "K", "optional": optional}}})
    }

    #[test]
    fn variables_come_from_the_manifest_or_else_the_environment_as_in_a_container() {
        let worker = json!({"name": "worker", "env": [{"name": "URL", "value": "$(B)@$(A)/$$(A)/$(UNSET)"}]});
        let found = resolved(json!({
            "command": ["env"],
            "envFrom": [{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "keys"}, "prefix": "S_"}],
            "env": [from_secret("B", "keys", false), from_secret("EXPORTED", "x", false), from_secret("C", "x", true)],
            "podTemplate": {"spec": {"containers": [worker]}},
        }));
        assert_eq!(
            found.unwrap(),
            ["A=1", "B=key!", "EXPORTED=shell!", "S_K=key!", "S_L=l!", "URL=key@1/$(A)/$(UNSET)!"]
        );
    }

    #[test]
    fn a_variable_that_cannot_be_had_is_refused_unless_no_program_runs() {
        let from_pod = json!({"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
        for (map, advice) in [
            (json!({"command": ["env"], "env": [from_secret("SALT", "absent", false)]}), "export SALT"),
            (json!({"command": ["env"], "envFrom": [{"secretRef": {"name": "absent"}}]}), "the Secret absent"),
            (json!({"command": ["env"], "env": [from_pod]}), "export POD"),
            (json!({"native": "step", "env": [from_secret("KEY", "keys", false)]}), "export KEY"),
        ] {
            assert!(resolved(map).unwrap_err().contains(advice), "{advice}");
        }
        assert_eq!(resolved(json!({"builtin": "identity", "env": [from_pod]})), Ok(Vec::new()));
    }
}
