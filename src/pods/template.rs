//! Builds pods. They pass the `restricted` Pod Security level.

use std::net::SocketAddr;

use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde_json::{Value, json};

use super::PORT;
use crate::{
    api::{AppMasterStatus, JobSpec, Resources, names::*},
    appmaster::Launch,
    model::{Role, WorkerId},
    store::Credentials,
    worker::pod::TOKEN_VARIABLE,
};

/// In the run's own Secret.
pub const TOKEN_KEY: &str = "token";
const USER: u32 = 65532;
const SCRATCH: &str = "/kmr-work";
const TOOLS: &str = "/kmr-bin";

/// kmr's own image.
#[derive(Clone, Debug)]
pub struct Image {
    pub name: String,
    pub pull_policy: String,
}

/// What all the pods of a run have in common.
#[derive(Clone, Debug)]
pub struct Run {
    pub namespace: String,
    pub job_name: String,
    pub job_uid: String,
    pub id: String,
    pub staging: String,
    pub job_digest: String,
    pub secret_name: String,
    pub image: Image,
}

impl Run {
    /// Also the name of the Secret with the run's token.
    pub fn prefix(&self) -> String {
        run_prefix(&self.job_name, &self.id)
    }

    /// For an object that the job owns.
    pub fn metadata(&self, name: &str) -> ObjectMeta {
        typed(json!({
            "name": name,
            "namespace": self.namespace,
            "labels": {JOB_LABEL: shortened(&self.job_name, 63), RUN_LABEL: self.id},
            "ownerReferences": [{
                "apiVersion": "kmr.dev/v1",
                "kind": "MapReduceJob",
                "name": self.job_name,
                "uid": self.job_uid,
                "controller": true,
            }],
        }))
    }

    pub fn app_master_pod(&self, app_master: &AppMasterStatus, resources: &Resources) -> Pod {
        let mut command = vec!["/kmr", "appmaster", "--pod", &app_master.pod, "--job-uid", &self.job_uid];
        command.extend(["--staging", &self.staging, "--job-digest", &self.job_digest]);
        command.extend(["--image", &self.image.name, "--image-pull-policy", &self.image.pull_policy]);
        command.extend(app_master.ended_pod.iter().flat_map(|pod| ["--ended-pod", pod]));
        let mut container = self.container("appmaster", &command, resources);
        container["env"] = self.environment("KMR_POD_IP", json!({"fieldRef": {"fieldPath": "status.podIP"}}));
        container["ports"] = json!([{"name": "workers", "containerPort": PORT}]);
        let spec = json!({"containers": [container], "serviceAccountName": APP_MASTER_ACCOUNT});
        self.pod(&app_master.pod, &[(ROLE_LABEL, APP_MASTER_ROLE)], spec)
    }

    fn container(&self, name: &str, command: &[&str], resources: &Resources) -> Value {
        // Kubernetes would expand `$(NAME)`, and paths are the user's text.
        let command: Vec<_> = command.iter().map(|word| word.replace('$', "$$")).collect();
        json!({
            "name": name,
            "image": self.image.name,
            "imagePullPolicy": self.image.pull_policy,
            "command": command,
            "resources": resources,
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"]},
            },
        })
    }

    /// The storage keys, the run's token, and one variable from the downward API.
    fn environment(&self, name: &str, source: Value) -> Value {
        let secret = |secret: &str, key: &str, optional: bool| json!({"secretKeyRef": {"name": secret, "key": key, "optional": optional}});
        let keys = Credentials::VARIABLES.map(|key| (key, secret(&self.secret_name, key, true)));
        let sources =
            keys.into_iter().chain([(TOKEN_VARIABLE, secret(&self.prefix(), TOKEN_KEY, false)), (name, source)]);
        sources.map(|(name, source)| json!({"name": name, "valueFrom": source})).collect()
    }

    fn pod(&self, name: &str, labels: &[(&str, &str)], mut spec: Value) -> Pod {
        // By default a lost node would hold the job up for five minutes.
        let briefly = |taint: &str| {
            let key = format!("node.kubernetes.io/{taint}");
            json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 15})
        };
        spec["tolerations"] = json!([briefly("not-ready"), briefly("unreachable")]);
        spec["restartPolicy"] = json!("Never");
        spec["enableServiceLinks"] = json!(false);
        spec["terminationGracePeriodSeconds"] = json!(10);
        spec["securityContext"] = json!({
            "runAsNonRoot": true,
            "runAsUser": USER,
            "runAsGroup": USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        });
        let mut metadata = self.metadata(name);
        metadata.labels.get_or_insert_default().extend(labels.iter().map(|&(key, value)| (key.into(), value.into())));
        Pod { metadata, spec: Some(typed(spec)), status: None }
    }
}

pub struct WorkerTemplate {
    pub run: Run,
    pub spec: JobSpec,
    pub master: SocketAddr,
}

impl WorkerTemplate {
    pub fn name(&self, worker: WorkerId) -> String {
        format!("{}-{worker}", self.run.prefix())
    }

    pub fn worker_named(&self, pod: &str) -> Option<WorkerId> {
        pod.strip_prefix(&self.run.prefix())?.strip_prefix('-')?.parse().ok()
    }

    pub fn pod(&self, launch: &Launch) -> Pod {
        let (run, worker) = (&self.run, launch.worker);
        let runs_commands = worker.role != Role::Reduce && self.spec.maps_run_commands()
            || worker.role != Role::Map && self.spec.reduces_run_commands();
        let binary = if runs_commands { format!("{TOOLS}/kmr") } else { "/kmr".into() };
        let (id, master, memory) = (worker.to_string(), self.master.to_string(), launch.resources.memory().to_string());
        let mut command = vec![&binary, "worker", "--id", &id, "--master", &master, "--memory", &memory];
        command.extend(["--scratch", SCRATCH, "--staging", &run.staging, "--job-digest", &run.job_digest]);

        let mut container = run.container("worker", &command, &launch.resources);
        container["env"] =
            run.environment("KMR_MEMORY_LIMIT", json!({"resourceFieldRef": {"resource": "limits.memory"}}));
        container["volumeMounts"] =
            json!([{"name": "work", "mountPath": SCRATCH}, {"name": "bin", "mountPath": TOOLS, "readOnly": true}]);
        let mut spec = json!({
            "automountServiceAccountToken": false,
            "volumes": [{"name": "work", "emptyDir": {}}, {"name": "bin", "emptyDir": {}}],
            "affinity": affinity(launch),
        });
        if runs_commands {
            // The same resources, so that the pod asks for no more and passes the same quotas.
            let mut install = run.container("install", &["/kmr", "install", &binary], &launch.resources);
            install["volumeMounts"] = json!([{"name": "bin", "mountPath": TOOLS}]);
            spec["initContainers"] = json!([install]);
            container["image"] = json!(self.spec.image);
            container["imagePullPolicy"] = Value::Null;
            container["securityContext"]["readOnlyRootFilesystem"] = json!(false);
        }
        spec["containers"] = json!([container]);

        let epoch = worker.epoch.to_string();
        let mut labels = vec![(ROLE_LABEL, worker.role.name()), (EPOCH_LABEL, &epoch)];
        labels.extend(launch.queue.as_deref().map(|queue| ("kueue.x-k8s.io/queue-name", queue)));
        run.pod(&self.name(worker), &labels, spec)
    }
}

fn affinity(Launch { avoid, near, .. }: &Launch) -> Value {
    let elsewhere = avoid.iter().map(|node| json!({"key": "metadata.name", "operator": "NotIn", "values": [node]}));
    let close = near.iter().map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
    let required = json!({"nodeSelectorTerms": [{"matchFields": Value::from_iter(elsewhere)}]});
    let preferred = json!([{"weight": 100, "preference": {"matchExpressions": Value::from_iter(close)}}]);
    let affinity = json!({"nodeAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": (!avoid.is_empty()).then_some(required),
        "preferredDuringSchedulingIgnoredDuringExecution": (!near.is_empty()).then_some(preferred),
    }});
    if avoid.is_empty() && near.is_empty() { Value::Null } else { affinity }
}

fn typed<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).expect("the templates here match the API's types")
}
