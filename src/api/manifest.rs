//! Reads jobs from YAML, as `kubectl apply` would.

use k8s_openapi::api::core::v1::ConfigMap;
use serde::Deserialize;
use serde_json::Value;

use super::{JobSpec, schema};
use crate::model::{Failure, Reason};

/// One job, and the ConfigMaps that came with it.
#[derive(Debug)]
pub struct Manifest {
    pub name: String,
    pub spec: JobSpec,
    /// As it was written.
    pub document: Value,
    pub config_maps: Vec<ConfigMap>,
}

/// The documents in a YAML file, leaving out empty ones.
pub fn documents(bytes: &[u8]) -> Result<Vec<Value>, String> {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or("it is not UTF-8 text; save it as UTF-8")?.trim_start_matches('\u{feff}');
    let parse = |document| {
        let mut yaml = serde_yaml::Value::deserialize(document)?;
        yaml.apply_merge()?;
        Value::deserialize(yaml)
    };
    let documents = serde_yaml::Deserializer::from_str(text).map(parse).filter(|read| !matches!(read, Ok(Value::Null)));
    documents.collect::<Result<_, serde_yaml::Error>>().map_err(|error| format!("it is not valid YAML: {error}"))
}

pub fn parse_spec(spec: &Value) -> Result<JobSpec, Failure> {
    if spec["input"].is_null() == spec["inputs"].is_null() {
        return Err(Failure::new(Reason::InvalidSpec, "spec: set exactly one of input and inputs"));
    }
    let invalid = |error| Failure::new(Reason::InvalidSpec, format!("spec.{error}"));
    let spec = serde_path_to_error::deserialize(super::to_json(spec)).map_err(invalid)?;
    super::validate(&spec)?;
    Ok(spec)
}

impl Manifest {
    /// Each job comes after those that it depends on.
    pub fn parse_all(bytes: &[u8]) -> Result<Vec<Self>, String> {
        let documents = documents(bytes)?;
        let jobs: Vec<_> = documents.iter().filter(|document| document["kind"] == "MapReduceJob").collect();
        let parse = |job: &&Value| {
            let name_it =
                |why| if jobs.len() > 1 { format!("in the job {}, {why}", job["metadata"]["name"]) } else { why };
            Self::of(job, &documents).map_err(name_it)
        };
        let (mut waiting, mut ordered) = (jobs.iter().map(parse).collect::<Result<Vec<_>, _>>()?, Vec::<Self>::new());
        while !waiting.is_empty() {
            let is_due =
                |job: &Self| job.spec.depends_on.iter().all(|it| waiting.iter().all(|other| other.name != it.name));
            let next = waiting.remove(waiting.iter().position(is_due).ok_or("dependsOn is circular; break it")?);
            if ordered.iter().any(|other| other.name == next.name) {
                return Err(format!("it holds two jobs named {}; rename one", next.name));
            }
            ordered.push(next);
        }
        if ordered.is_empty() { Err("it holds no document with kind: MapReduceJob".into()) } else { Ok(ordered) }
    }

    /// `documents` may hold its ConfigMaps.
    pub fn of(job: &Value, documents: &[Value]) -> Result<Self, String> {
        if job["apiVersion"] != "kmr.dev/v1" {
            return Err("the job's apiVersion must be kmr.dev/v1".into());
        }
        let name = job["metadata"]["name"].as_str().filter(|name| super::names::is_valid(name));
        let name = name.ok_or("metadata.name is required, in lower-case letters, digits and dashes")?.to_owned();
        if job["spec"].is_null() {
            return Err("spec is required".into());
        }
        schema::check_job(job)?;
        let spec = parse_spec(&job["spec"]).map_err(|failure| failure.message)?;
        let config_maps = documents
            .iter()
            .filter(|document| document["kind"] == "ConfigMap")
            .map(serde_path_to_error::deserialize)
            .collect::<Result<_, _>>();
        Ok(Self {
            name,
            spec,
            document: job.clone(),
            config_maps: config_maps.map_err(|error| format!("in a ConfigMap, {error}"))?,
        })
    }
}

/// The name and content of each file that a ConfigMap stands for.
pub fn files_of(config_map: ConfigMap) -> impl Iterator<Item = (String, Vec<u8>)> {
    let text = config_map.data.into_iter().flatten().map(|(name, text)| (name, text.into_bytes()));
    text.chain(config_map.binary_data.into_iter().flatten().map(|(name, bytes)| (name, bytes.0)))
}
