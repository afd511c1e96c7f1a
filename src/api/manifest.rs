//! Reads jobs from YAML, as `kubectl apply` would.

mod bounds;
mod home;
mod variables;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub use home::{below_home, expand_home, home};
use k8s_openapi::api::core::v1::ConfigMap;
use serde::Deserialize;
use serde_json::Value;
pub use variables::Sources;

use super::{JobSpec, invalid, schema};
use crate::model::Failure;

/// One job, and the ConfigMaps that came with it.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub name: String,
    /// With its parameters filled in.
    pub spec: JobSpec,
    /// As it was written.
    pub document: Value,
    /// Shared by all the jobs of a file.
    pub config_maps: Arc<[ConfigMap]>,
}

/// The documents in a YAML file, leaving out empty ones.
pub fn documents(bytes: &[u8]) -> Result<Vec<Value>, String> {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or("it is not UTF-8 text; save it as UTF-8")?.trim_start_matches('\u{feff}');
    bounds::check(text)?;
    let parse = |document| {
        let mut yaml = serde_yaml::Value::deserialize(document)?;
        yaml.apply_merge()?;
        Value::deserialize(yaml)
    };
    let documents = serde_yaml::Deserializer::from_str(text).map(parse).filter(|read| !matches!(read, Ok(Value::Null)));
    documents.collect::<Result<_, serde_yaml::Error>>().map_err(|error| format!("it is not valid YAML: {error}"))
}

/// A valid spec, with its parameters filled in.
pub fn parse_spec(written: &Value) -> Result<JobSpec, Failure> {
    let spec = parse_without_validating(written)?;
    super::validate(&spec).map(|()| spec)
}

/// For a spec that is compiled next, which validates it.
pub fn parse_without_validating(written: &Value) -> Result<JobSpec, Failure> {
    let runs_java = !written["jar"].is_null() || !written["hadoopJob"].is_null();
    if !runs_java && written["stages"].as_array().is_none_or(Vec::is_empty) {
        check_required_fields(written).map_err(invalid)?;
    }
    let parsed = serde_path_to_error::deserialize(super::to_json(written));
    let mut spec: JobSpec = parsed.map_err(|error| invalid(format!("spec.{error}")))?;
    // In a spec that version 0.1 could run, `$(` in a path is only text.
    if !spec.parameters.is_empty() || !spec.stages.is_empty() || spec.jar.is_some() {
        super::cron::refuse_placeholders(&spec).map_err(invalid)?;
        spec = spec.fill()?;
    }
    Ok(spec)
}

/// The types cannot tell these fields from empty ones.
fn check_required_fields(spec: &Value) -> Result<(), String> {
    if spec["input"].is_null() == spec["inputs"].is_null() {
        return Err("spec: set exactly one of input and inputs, or else stages".into());
    }
    if spec["output"].is_null() {
        return Err("spec.output is required".into());
    }
    let named = spec["inputs"].as_array().into_iter().flatten().enumerate();
    let mut inputs =
        named.map(|(at, input)| (format!("inputs[{at}]"), input)).chain([("input".into(), &spec["input"])]);
    match inputs.find(|(_, input)| input.is_object() && input["paths"].is_null() && input["stage"].is_null()) {
        Some((field, _)) => Err(format!("spec.{field}.paths is required")),
        None => Ok(()),
    }
}

impl Manifest {
    /// Each job comes after those that it depends on.
    pub fn all_in(documents: &[Value]) -> Result<Vec<Self>, String> {
        let config_maps = config_maps(documents)?;
        let jobs: Vec<_> = documents.iter().filter(|document| document["kind"] == "MapReduceJob").collect();
        if jobs.is_empty() {
            return Err("it holds no document with kind: MapReduceJob or CronMapReduceJob".into());
        }
        let parse = |job: &&Value| {
            let name_it =
                |why| if jobs.len() > 1 { format!("in the job {}, {why}", job["metadata"]["name"]) } else { why };
            Self::with(job, config_maps.clone()).map_err(name_it)
        };
        dependencies_first(jobs.iter().map(parse).collect::<Result<_, _>>()?)
    }

    /// `documents` may hold its ConfigMaps.
    pub fn of(job: &Value, documents: &[Value]) -> Result<Self, String> {
        Self::with(job, config_maps(documents)?)
    }

    fn with(job: &Value, config_maps: Arc<[ConfigMap]>) -> Result<Self, String> {
        if job["apiVersion"] != "kmr.dev/v1" {
            return Err("the job's apiVersion must be kmr.dev/v1".into());
        }
        let name = job["metadata"]["name"].as_str().filter(|name| super::names::is_valid(name));
        let name = name.ok_or("metadata.name is required, in lower-case letters, digits and dashes")?.to_owned();
        if job["spec"].is_null() {
            return Err("spec is required".into());
        }
        let mut parameters = job["spec"]["parameters"].as_object().into_iter().flatten();
        if let Some((name, _)) = parameters.find(|(_, value)| value.is_null()) {
            return Err(format!("the parameter {name} has no value; give it one, or pass --set {name}=VALUE"));
        }
        schema::check_job(job)?;
        let spec = parse_spec(&job["spec"]).map_err(|failure| failure.message)?;
        spec.check_new_run().map_err(|failure| failure.message)?;
        Ok(Self { name, spec, document: job.clone(), config_maps })
    }

    pub fn dependencies(&self) -> impl Iterator<Item = &str> {
        self.spec.depends_on.iter().map(|other| other.name.as_str())
    }
}

/// Gives a parameter a new value in each job and schedule that declares it.
pub fn set_parameter(documents: &mut [Value], name: &str, value: &str) -> Result<(), String> {
    let mut declared = Vec::from_iter(documents.iter_mut().filter_map(|document| {
        let pointer = match document["kind"].as_str()? {
            "MapReduceJob" => "/spec/parameters",
            "CronMapReduceJob" => "/spec/jobTemplate/spec/parameters",
            _ => return None,
        };
        document.pointer_mut(pointer)?.as_object_mut()
    }));
    if !declared.iter().any(|parameters| parameters.contains_key(name)) {
        let known = declared.iter().flat_map(|parameters| parameters.keys()).map(String::as_str);
        let advice = schema::nearest(name, known)
            .map_or("declare it in spec.parameters".into(), |nearest| format!("did you mean {nearest}?"));
        return Err(format!("--set names {name}, but no job has a parameter of that name; {advice}"));
    }
    declared.iter_mut().filter_map(|parameters| parameters.get_mut(name)).for_each(|old| *old = value.into());
    Ok(())
}

fn config_maps(documents: &[Value]) -> Result<Arc<[ConfigMap]>, String> {
    let found = documents.iter().filter(|document| document["kind"] == "ConfigMap");
    let parsed = found.map(serde_path_to_error::deserialize).collect::<Result<_, _>>();
    parsed.map_err(|error| format!("in a ConfigMap, {error}"))
}

/// Of the jobs that are due, the one that was written first comes next.
fn dependencies_first(jobs: Vec<Manifest>) -> Result<Vec<Manifest>, String> {
    let mut places = BTreeMap::new();
    for (place, job) in jobs.iter().enumerate() {
        if places.insert(job.name.as_str(), place).is_some() {
            return Err(format!("it holds two jobs named {}; rename one", job.name));
        }
    }
    let mut dependants = vec![Vec::new(); jobs.len()];
    let mut unmet = vec![0; jobs.len()];
    for (place, job) in jobs.iter().enumerate() {
        for &dependency in job.dependencies().filter_map(|name| places.get(name)) {
            dependants[dependency].push(place);
            unmet[place] += 1;
        }
    }
    let mut due: BTreeSet<_> = (0..jobs.len()).filter(|&place| unmet[place] == 0).collect();
    let mut waiting: BTreeMap<_, _> = jobs.into_iter().enumerate().collect();
    let mut ordered = Vec::new();
    while let Some(place) = due.pop_first() {
        ordered.extend(waiting.remove(&place));
        for &dependant in &dependants[place] {
            unmet[dependant] -= 1;
            due.extend((unmet[dependant] == 0).then_some(dependant));
        }
    }
    if waiting.is_empty() { Ok(ordered) } else { Err("dependsOn is circular; break it".into()) }
}

/// The name and content of each file that a ConfigMap stands for.
pub fn files_of(config_map: ConfigMap) -> impl Iterator<Item = (String, Vec<u8>)> {
    let text = config_map.data.into_iter().flatten().map(|(name, text)| (name, text.into_bytes()));
    text.chain(config_map.binary_data.into_iter().flatten().map(|(name, bytes)| (name, bytes.0)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn job(name: usize, dependencies: &[usize]) -> Value {
        let depends_on = Value::from_iter(dependencies.iter().map(|other| json!({"name": format!("j{other}")})));
        let spec = json!({
            "input": {"paths": ["in"]}, "output": {"path": "out"}, "map": {"builtin": "words"}, "dependsOn": depends_on,
        });
        let metadata = json!({"name": format!("j{name}")});
        json!({"apiVersion": "kmr.dev/v1", "kind": "MapReduceJob", "metadata": metadata, "spec": spec})
    }

    fn order(documents: &[Value]) -> Result<Vec<String>, String> {
        Ok(Manifest::all_in(documents)?.into_iter().map(|job| job.name).collect())
    }

    #[test]
    fn jobs_keep_their_order_except_to_follow_their_dependencies() {
        assert_eq!(
            order(&[job(0, &[2, 2]), job(1, &[9]), job(2, &[]), job(3, &[])]).unwrap(),
            ["j1", "j2", "j0", "j3"]
        );
        assert!(order(&[job(0, &[1]), job(1, &[0])]).unwrap_err().contains("circular"));
        assert!(order(&[job(0, &[]), job(0, &[])]).unwrap_err().contains("two jobs named j0"));
    }

    #[test]
    fn a_long_chain_that_is_written_backwards_shares_its_config_maps() {
        let mut documents = Vec::from_iter((0..10_000).map(|name| job(name, &[name + 1])));
        documents.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "scripts"}}));
        let jobs = Manifest::all_in(&documents).unwrap();
        assert_eq!([&jobs[0].name, &jobs[9999].name], ["j9999", "j0"]);
        assert!(Arc::ptr_eq(&jobs[0].config_maps, &jobs[9999].config_maps));
    }
}
