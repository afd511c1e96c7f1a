//! The parts of a spec that are pieces of a Kubernetes pod.
//!
//! Their schemas would make the definition too large for `kubectl apply`, so they are checked here instead.

use std::{borrow::Cow, sync::LazyLock};

use k8s_openapi::api::core::v1::PodTemplateSpec;
use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    JobSpec, TaskSpec,
    names::{QUEUE_LABEL, RESERVED_ACCOUNTS, WORKER_CONTAINER},
    schema, to_json,
};

/// A mapping that the API server stores unchecked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Open(pub Map<String, Value>);

impl JsonSchema for Open {
    fn inline_schema() -> bool {
        true
    }
    fn schema_name() -> Cow<'static, str> {
        "Open".into()
    }
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}

impl TaskSpec {
    /// What is merged into this step's pods, in order.
    pub fn pod_patches(&self) -> [Value; 2] {
        let env: Vec<_> = self.env.iter().filter(|variable| variable.value_from.is_some()).collect();
        let env_from = Some(&self.env_from).filter(|sources| !sources.is_empty());
        let own = json!({"spec": {"containers": [{"name": WORKER_CONTAINER, "env": env, "envFrom": env_from}]}});
        [to_json(&own), to_json(&self.pod_template.clone().unwrap_or_default())]
    }
}

impl JobSpec {
    /// Whether one pod could not serve for both maps and reduces.
    pub fn pods_differ(&self) -> bool {
        self.reduce.as_ref().is_some_and(|reduce| reduce.task.pod_patches() != self.map.task.pod_patches())
    }

    pub fn app_master_patch(&self) -> Value {
        let mut own = self.app_master.clone().unwrap_or_default();
        own.labels.extend(own.queue.map(|queue| (QUEUE_LABEL.to_owned(), queue)));
        let spec = json!({"nodeSelector": own.node_selector, "tolerations": own.tolerations, "affinity": own.affinity});
        to_json(&json!({"metadata": {"labels": own.labels, "annotations": own.annotations}, "spec": spec}))
    }
}

/// What belongs to the whole job, and to no stage.
pub(super) fn check_job(spec: &JobSpec) -> Result<(), String> {
    check_account(spec.service_account_name.as_deref(), "serviceAccountName")?;
    super::cron::refuse_placeholders(spec)?;
    if let Some(own) = &spec.app_master {
        if let Some(name) = own.labels.keys().chain(own.annotations.keys()).find(|name| name.starts_with("kmr.dev/")) {
            return Err(format!("appMaster: {name} is kmr's own; remove it"));
        }
        check_fields(&spec.app_master_patch(), "").map_err(|why| why.replacen(".spec", "appMaster", 1))?;
    }
    Ok(())
}

pub(super) fn check_steps(spec: &JobSpec) -> Result<(), String> {
    let steps = [("map", Some(&spec.map.task)), ("reduce", spec.reduce.as_ref().map(|reduce| &reduce.task))];
    for (step, task) in steps.into_iter().filter_map(|(step, task)| Some((step, task?))) {
        if let Some(both) = task.env.iter().find(|it| it.value.is_some() && it.value_from.is_some()) {
            return Err(format!("{step}.env: give {} a value or a valueFrom, not both", both.name));
        }
        let [own, template] = task.pod_patches();
        if [&own, &template] != TaskSpec::default().pod_patches().each_ref() {
            check_fields(&own, "").map_err(|why| why.replacen(".spec.containers[0]", step, 1))?;
            check_fields(&template, &format!("{step}.podTemplate"))?;
            check_template(&template, step).map_err(|why| format!("{step}.podTemplate: {why}"))?;
        }
    }
    match spec.uber {
        Some(true) if spec.pods_differ() => {
            Err("uber needs the same podTemplate, envFrom and valueFrom for map and reduce".into())
        }
        _ => Ok(()),
    }
}

fn check_fields(template: &Value, path: &str) -> Result<(), String> {
    static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
        let generator = SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
        let mut schema = generator.into_root_schema_for::<PodTemplateSpec>().to_value();
        // kmr supplies the containers.
        schema["properties"]["spec"]["required"] = Value::Null;
        schema
    });
    schema::check(template, &SCHEMA, path)?;
    let typed = serde_path_to_error::deserialize::<_, PodTemplateSpec>(template.clone());
    typed.map(drop).map_err(|error| format!("{path}.{error}"))
}

fn check_account(name: Option<&str>, field: &str) -> Result<(), String> {
    match name.filter(|name| RESERVED_ACCOUNTS.contains(name)) {
        Some(name) => Err(format!("{field} cannot be {name}, which is kmr's own; use another account")),
        None => Ok(()),
    }
}

/// Refuses what kmr would otherwise have to override without a word.
fn check_template(template: &Value, step: &str) -> Result<(), String> {
    fn items(list: &Value) -> impl Iterator<Item = &Value> {
        list.as_array().into_iter().flatten()
    }
    fn keys(fields: &Value) -> impl Iterator<Item = &str> {
        fields.as_object().into_iter().flat_map(Map::keys).map(String::as_str)
    }
    let metadata = &template["metadata"];
    let spec = &template["spec"];
    ["serviceAccountName", "serviceAccount"].iter().try_for_each(|field| check_account(spec[field].as_str(), field))?;
    let mut sources = items(&spec["volumes"]).flat_map(|volume| items(&volume["projected"]["sources"]));
    if spec["automountServiceAccountToken"] == true || sources.any(|source| source["serviceAccountToken"].is_object()) {
        return Err("workers get no API token; remove automountServiceAccountToken and serviceAccountToken".into());
    }
    if let Some(field) = keys(metadata).find(|field| !["labels", "annotations"].contains(field)) {
        return Err(format!("metadata.{field} cannot be set, only labels and annotations"));
    }
    if let Some(name) = keys(&metadata["labels"]).find(|name| name.starts_with("kmr.dev/")) {
        return Err(format!("the label {name} is kmr's own; remove it"));
    }
    if spec["restartPolicy"].as_str().is_some_and(|policy| policy != "Never") {
        return Err("kmr retries tasks itself; remove restartPolicy".into());
    }
    for container in items(&spec["containers"]) {
        let sets_memory = ["requests", "limits"].iter().any(|kind| !container["resources"][kind]["memory"].is_null());
        if container["name"] != WORKER_CONTAINER {
            if container["image"].is_null() {
                return Err(format!(
                    "{} has no image; the container that runs tasks is named worker",
                    container["name"]
                ));
            }
        } else if sets_memory || keys(container).any(|field| ["image", "command", "args"].contains(&field)) {
            return Err(format!(
                "set the worker's image, command and memory in image, {step}.command and {step}.resources"
            ));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problem(map: Value) -> Option<String> {
        let spec = serde_json::from_value(json!({"map": map})).unwrap();
        check_job(&spec).and_then(|()| check_steps(&spec)).err()
    }

    #[test]
    fn a_misspelt_field_is_named_with_the_nearest_one() {
        let said = problem(json!({"podTemplate": {"spec": {"tolerations": [{"efect": "NoSchedule"}]}}}));
        assert_eq!(said.unwrap(), "map.podTemplate.spec.tolerations[0].efect is not a field; did you mean effect?");
        let said = problem(json!({"envFrom": [{"secretref": {}}]}));
        assert_eq!(said.unwrap(), "map.envFrom[0].secretref is not a field; did you mean secretRef?");
    }

    #[test]
    fn a_placeholder_that_nothing_fills_in_is_refused_wherever_it_is() {
        let said = problem(json!({"builtin": "grep", "grep": {"pattern": "^$(scheduledDate-1d)"}})).unwrap();
        assert!(said.starts_with("map.grep.pattern holds $(scheduledDate-1d),"), "{said}");
        let said = problem(json!({"command": ["sh", "-c", "grep $(scheduledTime:%H) $(date)"]})).unwrap();
        assert!(said.starts_with("map.command[2] holds $(scheduledTime:%H),"), "{said}");
        assert_eq!(problem(json!({"command": ["sh", "-c", "echo $(date) $(scheduled_jobs)"]})), None);
    }

    #[test]
    fn a_template_may_ask_for_a_gpu_but_not_for_a_token() {
        let with = |spec: Value| problem(json!({"podTemplate": {"spec": spec}}));
        assert_eq!(with(json!({"containers": [{"name": "worker", "resources": {"limits": {"x.io/gpu": 1}}}]})), None);
        for forbidden in [
            json!({"serviceAccount": "kmr-appmaster"}),
            json!({"automountServiceAccountToken": true}),
            json!({"volumes": [{"name": "t", "projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}}]}),
            json!({"containers": [{"name": "main"}]}),
        ] {
            assert!(with(forbidden.clone()).is_some(), "{forbidden}");
        }
    }
}
