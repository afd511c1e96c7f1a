//! A worker's pod.

use std::net::SocketAddr;

use k8s_openapi::api::core::v1::{NodeSelectorTerm, Pod, PodSpec};
use serde_json::{Value, json};

use super::{Run, run::typed};
use crate::{
    api::{Amount, JobSpec, Resources, names::*},
    appmaster::Launch,
    model::{Role, WorkerId},
};

const SCRATCH: &str = "/kmr-work";
const TOOLS: &str = "/kmr-bin";

pub struct WorkerTemplate {
    pub run: Run,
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
        let (job, worker) = (&*launch.spec, launch.worker);
        let step = job.reduce.as_ref().filter(|_| worker.role == Role::Reduce).map_or(&job.map.task, |it| &it.task);
        let [variables, template] = step.pod_patches();
        let epoch = worker.epoch.to_string();
        let mut labels = vec![(ROLE_LABEL, worker.role.name()), (EPOCH_LABEL, &epoch)];
        labels.extend(job.queue.as_deref().map(|queue| ("kueue.x-k8s.io/queue-name", queue)));

        let mut pod =
            self.run.pod(&self.name(worker), &labels, job, [self.own_part(launch, &template), variables, template]);
        let spec = pod.spec.get_or_insert_default();
        steer(spec, launch);
        // Validation refuses these too, but they must hold whatever a template says.
        spec.automount_service_account_token = Some(false);
        for account in [&mut spec.service_account_name, &mut spec.service_account] {
            account.take_if(|name| RESERVED_ACCOUNTS.contains(&name.as_str()));
        }
        pod
    }

    fn own_part(&self, launch: &Launch, template: &Value) -> Value {
        let (run, job, worker) = (&self.run, &*launch.spec, launch.worker);
        let runs_user_code = worker.role != Role::Reduce && job.maps_run_user_code()
            || worker.role != Role::Map && job.reduces_run_user_code();
        // With native steps, the job's image has its own build of kmr.
        let installs = runs_user_code && !job.has_native_steps();
        let binary = if installs { format!("{TOOLS}/kmr") } else { "/kmr".into() };
        let (id, master, memory) = (worker.to_string(), self.master.to_string(), launch.resources.memory().to_string());
        let command =
            vec![&binary, "worker", "--id", &id, "--master", &master, "--memory", &memory, "--scratch", SCRATCH];
        let scratch = scratch_size(job, worker.role);
        let mut resources: Resources = launch.resources.clone();
        if let Some(size) = &scratch {
            resources.requests.entry("ephemeral-storage".into()).or_insert_with(|| size.clone());
        }

        let limit =
            json!({"name": "KMR_MEMORY_LIMIT", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory"}}});
        let mut container = run.main_container(WORKER_CONTAINER, "AppMaster", command, &resources, limit);
        let mounts = [
            json!({"name": "kmr-work", "mountPath": SCRATCH}),
            json!({"name": "kmr-bin", "mountPath": TOOLS, "readOnly": true}),
        ];
        container["volumeMounts"].as_array_mut().into_iter().for_each(|own| own.extend(mounts.clone()));
        let mut volumes = vec![json!({"name": "kmr-bin", "emptyDir": {}})];
        // A template may bring a scratch volume of its own.
        if !template["spec"]["volumes"].as_array().into_iter().flatten().any(|volume| volume["name"] == "kmr-work") {
            volumes.push(json!({"name": "kmr-work", "emptyDir": {"sizeLimit": scratch}}));
        }
        let mut spec = json!({"serviceAccountName": job.service_account_name, "volumes": volumes});
        if installs {
            // The same resources, so that the pod asks for no more and passes the same quotas.
            let mut install = run.container("kmr-install", &["/kmr", "install", &binary], &resources);
            install["volumeMounts"] = json!([{"name": "kmr-bin", "mountPath": TOOLS}]);
            spec["initContainers"] = json!([install]);
        }
        if runs_user_code {
            container["image"] = json!(job.image);
            container["imagePullPolicy"] = Value::Null;
            container["securityContext"]["readOnlyRootFilesystem"] = json!(false);
        }
        spec["containers"] = json!([container]);
        json!({"spec": spec})
    }
}

fn scratch_size(job: &JobSpec, role: Role) -> Option<Amount> {
    let map = job.map.task.scratch_size.filter(|_| role != Role::Reduce);
    let reduce = job.reduce.as_ref().and_then(|reduce| reduce.task.scratch_size).filter(|_| role != Role::Map);
    map.max(reduce).map(|size| Amount(size.to_string()))
}

/// Adds the nodes to avoid and to prefer to whatever affinity the pod has.
fn steer(pod: &mut PodSpec, Launch { worker, avoid, spec, .. }: &Launch) {
    let near = spec.all_inputs().map(|input| &input.near_nodes);
    let near: Vec<_> = near.filter(|labels| worker.role != Role::Reduce && !labels.is_empty()).collect();
    if avoid.is_empty() && near.is_empty() {
        return;
    }
    let affinity = pod.affinity.get_or_insert_default().node_affinity.get_or_insert_default();
    for near in near {
        let close = near.iter().map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
        let preference = json!({"weight": 100, "preference": {"matchExpressions": Value::from_iter(close)}});
        affinity.preferred_during_scheduling_ignored_during_execution.get_or_insert_default().push(typed(preference));
    }
    for node in avoid {
        let required = affinity.required_during_scheduling_ignored_during_execution.get_or_insert_default();
        if required.node_selector_terms.is_empty() {
            required.node_selector_terms.push(NodeSelectorTerm::default());
        }
        for term in &mut required.node_selector_terms {
            let elsewhere = json!({"key": "metadata.name", "operator": "NotIn", "values": [node]});
            term.match_fields.get_or_insert_default().push(typed(elsewhere));
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;
    use crate::pods::Installation;

    #[test]
    fn no_template_gets_a_token_or_kmrs_labels_and_its_affinity_is_kept() {
        let matches = Installation::augment_args(Command::new("kmr")).get_matches_from(["kmr", "--image", "kmr"]);
        let [namespace, job_name, job_uid, id, staging, job_digest] = ["x"; 6].map(String::from);
        let installation = Installation::from_arg_matches(&matches).unwrap();
        let run = Run { namespace, job_name, job_uid, id, staging, job_digest, secret_name: None, installation };
        let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "gpu", "operator": "Exists"}]}]});
        let template = json!({
            "metadata": {"name": "other", "labels": {ROLE_LABEL: APP_MASTER_ROLE, RUN_LABEL: "other", "team": "a"}},
            "spec": {
                "serviceAccountName": APP_MASTER_ACCOUNT,
                "automountServiceAccountToken": true,
                "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}},
            },
        });
        let spec = typed(json!({"input": {"paths": []}, "output": {"path": ""}, "map": {"podTemplate": template}}));
        let (worker, avoid) = ("map-0-0".parse().unwrap(), vec!["bad".into()]);
        let launch = Launch { worker, resources: Resources::for_a_worker(), avoid, spec };
        let pod = json!(WorkerTemplate { run, master: ([127, 0, 0, 1], 1).into() }.pod(&launch));

        let (labels, spec) = (&pod["metadata"]["labels"], &pod["spec"]);
        assert_eq!([&labels[ROLE_LABEL], &labels[RUN_LABEL], &labels["team"]], ["map", "x", "a"]);
        assert!(spec["serviceAccountName"].is_null() && spec["automountServiceAccountToken"] == false);
        let required = &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        let term = &required["nodeSelectorTerms"][0];
        assert_eq!([&term["matchExpressions"][0]["key"], &term["matchFields"][0]["values"][0]], ["gpu", "bad"]);
    }
}
