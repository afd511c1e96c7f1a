//! The few fields that the operator reads when it lists or watches resources. The rest may be large, and is skipped.

use jiff::Timestamp;
use kube::{Api, Client, Resource, ResourceExt, api::ObjectMeta};
use serde::{Deserialize, Deserializer};

use crate::{
    api::{
        MapReduceJob, Parameters, Phase, Reference, cron::CronMapReduceJob, fill_texts,
        names::SCHEDULED_TIME_ANNOTATION, placeholders::Place,
    },
    pods::brief_metadata,
};

/// Lists are read in small pages, since one resource can take 1.5Mi and a whole page is in memory at once.
pub const PAGE: u32 = 25;

/// The fields' types are no stricter than the CRD's, since one job that did not parse would stall the watch.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = "MapReduceJob")]
pub struct JobSummary {
    #[serde(deserialize_with = "brief_metadata")]
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: SpecSummary,
    #[serde(default)]
    pub status: StatusSummary,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SpecSummary {
    pub priority: Option<f64>,
    depends_on: Option<Vec<Reference>>,
    output: OutputSummary,
    stages: Vec<StageSummary>,
    parameters: Parameters,
    pub jar: Option<serde::de::IgnoredAny>,
}

impl SpecSummary {
    /// With parameters filled in.
    pub fn dependencies(&self) -> Vec<String> {
        let names = self.depends_on.iter().flatten().map(|other| other.name.as_str());
        fill_texts(names, Place::Text, &self.parameters)
    }

    /// With parameters filled in.
    pub fn output_paths(&self) -> Vec<String> {
        let outputs = self.stages.iter().map(|stage| &stage.output).chain([&self.output]);
        fill_texts(outputs.filter_map(|output| output.path.as_deref()), Place::Path, &self.parameters)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct StageSummary {
    output: OutputSummary,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct OutputSummary {
    path: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StatusSummary {
    pub observed_generation: Option<f64>,
    pub phase: Option<String>,
    pub waiting_for: Option<String>,
    pub run: Option<String>,
    pub secret_name: Option<String>,
    pub completion_time: Option<String>,
    pub cleaned_up: Option<bool>,
    pub kept: Option<KeptSummary>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct KeptSummary {
    pub folder: String,
}

impl JobSummary {
    /// The jobs of one namespace, or else of all.
    pub fn api(client: &Client, namespace: Option<&str>) -> Api<Self> {
        namespace.map_or_else(|| Api::all(client.clone()), |namespace| Api::namespaced(client.clone(), namespace))
    }

    pub fn phase(&self) -> Phase {
        serde_json::from_value(self.status.phase.clone().into()).unwrap_or(Phase::New)
    }

    pub fn scheduled_time(&self) -> Option<Timestamp> {
        self.annotations().get(SCHEDULED_TIME_ANNOTATION)?.parse().ok()
    }
}

/// Only a schedule's identity, since the controller keeps a summary of every schedule in the cluster.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = "CronMapReduceJob")]
pub struct CronSummary {
    #[serde(deserialize_with = "identity_only")]
    metadata: ObjectMeta,
}

fn identity_only<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    let ObjectMeta { name, namespace, uid, resource_version, .. } = brief_metadata(deserializer)?;
    Ok(ObjectMeta { name, namespace, uid, resource_version, ..ObjectMeta::default() })
}
