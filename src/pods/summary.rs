//! The fields of a pod that say how it is getting on. A watch skips the rest, which is most of it.

use k8s_openapi::api::core::v1::{Container, Pod, PodSchedulingGate, PodSpec, PodStatus, ResourceRequirements};
use kube::{Resource, api::ObjectMeta};
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = "Pod")]
pub struct PodSummary {
    #[serde(deserialize_with = "super::brief_metadata")]
    metadata: ObjectMeta,
    #[serde(default)]
    spec: SpecSummary,
    status: Option<PodStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct SpecSummary {
    node_name: Option<String>,
    scheduling_gates: Option<Vec<PodSchedulingGate>>,
    init_containers: Vec<ContainerSummary>,
    containers: Vec<ContainerSummary>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ContainerSummary {
    name: String,
    image: Option<String>,
    image_pull_policy: Option<String>,
    restart_policy: Option<String>,
    resources: Option<ResourceRequirements>,
}

impl From<PodSummary> for Pod {
    fn from(PodSummary { metadata, spec, status }: PodSummary) -> Self {
        let spec = PodSpec {
            node_name: spec.node_name,
            scheduling_gates: spec.scheduling_gates,
            init_containers: Some(spec.init_containers.into_iter().map(Container::from).collect()),
            containers: spec.containers.into_iter().map(Container::from).collect(),
            ..PodSpec::default()
        };
        Self { metadata, spec: Some(spec), status }
    }
}

impl From<ContainerSummary> for Container {
    fn from(ContainerSummary { name, image, image_pull_policy, restart_policy, resources }: ContainerSummary) -> Self {
        Self { name, image, image_pull_policy, restart_policy, resources, ..Self::default() }
    }
}
