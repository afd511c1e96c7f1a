//! A worker's pod.

use std::{net::SocketAddr, sync::Arc};

use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::{
    ImageChoice, Run, placement,
    secrets::mark_secrets,
    settings::{Binary, WorkerSettings},
};
use crate::{
    api::{Amount, JobSpec, names::*},
    model::WorkerId,
};

const SCRATCH: &str = "/kmr-work";
const TOOLS: &str = "/kmr-bin";

#[derive(Clone, Debug)]
pub struct Launch {
    pub worker: WorkerId,
    pub settings: WorkerSettings,
    pub avoid: Vec<String>,
    pub image: ImageChoice,
    /// Whether the AppMaster must be told which image the pod got.
    pub reports_image: bool,
    /// The whole job's, with the latest tuning.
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
        let [variables, template] = launch.settings.patches.clone();
        let epoch = worker.epoch.to_string();
        let mut labels = vec![(ROLE_LABEL, worker.role.name()), (EPOCH_LABEL, &epoch)];
        labels.extend(job.queue.as_deref().map(|queue| (QUEUE_LABEL, queue)));

        let mut pod =
            self.run.pod(&self.name(worker), &labels, job, [self.own_part(launch, &template), variables, template]);
        let spec = pod.spec.get_or_insert_default();
        launch.settings.near_nodes.iter().for_each(|labels| placement::prefer(spec, labels));
        placement::avoid(spec, &launch.avoid);
        mark_secrets(spec, &launch.settings.patches);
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
        let settings = &launch.settings;
        let installs = settings.binary == Binary::Installed;
        let binary = if installs { format!("{TOOLS}/kmr") } else { "/kmr".into() };
        let id = worker.to_string();
        let master = self.master.to_string();
        let memory = settings.resources.memory().to_string();
        let slots = settings.resources.slots().to_string();
        let mut command = vec![&binary, "worker", "--id", &id, "--master", &master, "--scratch", SCRATCH];
        command.extend(["--memory", &memory, "--slots", &slots]);
        let scratch = settings.scratch_size.map(|size| Amount(size.to_string()));
        let mut resources = settings.resources.clone();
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
        if settings.binary != Binary::InKmrsImage {
            container["image"] = json!(settings.image.as_ref().unwrap_or(&run.installation.python_image));
            container["imagePullPolicy"] = json!((launch.image == ImageChoice::Newest).then_some("Always"));
            if let ImageChoice::Pinned(image) = &launch.image {
                container["image"] = json!(image);
            }
            container["securityContext"]["readOnlyRootFilesystem"] = json!(false);
        }
        spec["containers"] = json!([container]);
        json!({"spec": spec})
    }
}
