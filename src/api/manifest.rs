//! Reads a job from YAML, as `kubectl apply` would.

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
    let invalid = |error| Failure::new(Reason::InvalidSpec, format!("spec.{error}"));
    let spec = serde_path_to_error::deserialize(super::to_json(spec)).map_err(invalid)?;
    super::validate(&spec)?;
    Ok(spec)
}

impl Manifest {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        Self::from_documents(&documents(bytes)?)
    }

    pub fn from_documents(documents: &[Value]) -> Result<Self, String> {
        let of_kind = |kind: &'static str| documents.iter().filter(move |document| document["kind"] == kind);
        let job = match of_kind("MapReduceJob").collect::<Vec<_>>()[..] {
            [job] => job,
            [] => return Err("it holds no document with kind: MapReduceJob".into()),
            _ => return Err("it holds several jobs; put each in a file of its own".into()),
        };
        if job["apiVersion"] != "kmr.dev/v1" {
            return Err("the job's apiVersion must be kmr.dev/v1".into());
        }
        let is_name = |name: &&str| {
            let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '.';
            name.len() <= 253 && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(allowed)
        };
        let name = job["metadata"]["name"].as_str().filter(is_name);
        let name = name.ok_or("metadata.name is required, in lower-case letters, digits and dashes")?.to_owned();
        if job["spec"].is_null() {
            return Err("spec is required".into());
        }
        schema::check_spec(&job["spec"])?;
        let spec = parse_spec(&job["spec"]).map_err(|failure| failure.message)?;
        let config_maps = of_kind("ConfigMap").map(serde_path_to_error::deserialize).collect::<Result<_, _>>();
        Ok(Self { name, spec, config_maps: config_maps.map_err(|error| format!("in a ConfigMap, {error}"))? })
    }
}

/// The name and content of each file that a ConfigMap stands for.
pub fn files_of(config_map: ConfigMap) -> impl Iterator<Item = (String, Vec<u8>)> {
    let text = config_map.data.into_iter().flatten().map(|(name, text)| (name, text.into_bytes()));
    text.chain(config_map.binary_data.into_iter().flatten().map(|(name, bytes)| (name, bytes.0)))
}
