//! A worker's pod.

use std::{net::SocketAddr, sync::Arc};

use k8s_openapi::api::core::v1::{Pod, PodSpec};
use serde_json::{Value, json};

use super::{Run, placement, secrets::mark_secrets};
use crate::{
    api::{Amount, JobSpec, Resources, names::*},
    model::{Role, WorkerId},
};

const SCRATCH: &str = "/kmr-work";
pub(super) const SCRATCH_VOLUME: &str = "kmr-work";
const TOOLS: &str = "/kmr-bin";

#[derive(Clone, Debug)]
pub struct Launch {
    pub worker: WorkerId,
    pub resources: Resources,
    pub avoid: Vec<String>,
    /// With the latest tuning.
    pub spec: Arc<JobSpec>,
}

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
        let job = &*launch.spec;
        let worker = launch.worker;
        let step = job.reduce.as_ref().filter(|_| worker.role == Role::Reduce).map_or(&job.map.task, |it| &it.task);
        let [variables, template] = step.pod_patches();
        let epoch = worker.epoch.to_string();
        let mut labels = vec![(ROLE_LABEL, worker.role.name()), (EPOCH_LABEL, &epoch)];
        labels.extend(job.queue.as_deref().map(|queue| (QUEUE_LABEL, queue)));

        let mut pod =
            self.run.pod(&self.name(worker), &labels, job, [self.own_part(launch, &template), variables, template]);
        let spec = pod.spec.get_or_insert_default();
        steer(spec, launch);
        mark_secrets(spec, &step.pod_patches());
        // Validation refuses these too, but they must hold whatever a template says.
        spec.automount_service_account_token = Some(false);
        for account in [&mut spec.service_account_name, &mut spec.service_account] {
            account.take_if(|name| RESERVED_ACCOUNTS.contains(&name.as_str()));
        }
        pod
    }

    fn own_part(&self, launch: &Launch, template: &Value) -> Value {
        let run = &self.run;
        let job = &*launch.spec;
        let worker = launch.worker;
        let runs_user_code = worker.role != Role::Reduce && job.maps_run_user_code()
            || worker.role != Role::Map && job.reduces_run_user_code();
        // With native steps, the job's image has its own build of kmr.
        let installs = runs_user_code && !job.has_native_steps();
        let binary = if installs { format!("{TOOLS}/kmr") } else { "/kmr".into() };
        let id = worker.to_string();
        let master = self.master.to_string();
        let memory = launch.resources.memory().to_string();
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
            json!({"name": SCRATCH_VOLUME, "mountPath": SCRATCH}),
            json!({"name": "kmr-bin", "mountPath": TOOLS, "readOnly": true}),
        ];
        container["volumeMounts"].as_array_mut().into_iter().for_each(|own| own.extend(mounts.clone()));
        let mut volumes = vec![json!({"name": "kmr-bin", "emptyDir": {}})];
        // A template may bring a scratch volume of its own.
        if !template["spec"]["volumes"].as_array().into_iter().flatten().any(|volume| volume["name"] == SCRATCH_VOLUME)
        {
            volumes.push(json!({"name": SCRATCH_VOLUME, "emptyDir": {"sizeLimit": scratch}}));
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
    for labels in near.filter(|labels| worker.role != Role::Reduce && !labels.is_empty()) {
        placement::prefer(pod, labels);
    }
    placement::avoid(pod, avoid);
}
