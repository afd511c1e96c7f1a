//! Stages a job: its files, and then `job.json`.

use k8s_openapi::api::core::v1::ConfigMap;

use crate::{
    api::{JobSpec, check_file_names, manifest::files_of},
    model::{Failure, Millis, Reason},
    plan::Places,
    store::{
        Location,
        staging::{FileSource, Identity, StagedJob, Staging},
    },
};

pub struct Submission<'a> {
    pub identity: Identity,
    pub start_time: Millis,
    pub spec: &'a JobSpec,
    pub output: Location,
    pub config_maps: &'a [ConfigMap],
}

/// Returns the digest of `job.json`.
pub async fn stage(staging: &Staging, submission: Submission<'_>) -> Result<String, Failure> {
    let Submission { identity, start_time, spec, output, config_maps } = submission;
    Places { output: output.clone(), staging_root: staging.root() }.check_not_read_back(spec)?;
    let mut files = Vec::new();
    for (name, extract, source) in sources(spec, config_maps)? {
        files.push(staging.stage_file(&name, extract, source).await?);
    }
    let spec = JobSpec { files: Vec::new(), ..spec.clone() }.with_defaults();
    Ok(staging.stage_job(&StagedJob { identity, start_time, outputs: vec![output], spec, files }).await?)
}

fn sources(spec: &JobSpec, config_maps: &[ConfigMap]) -> Result<Vec<(String, bool, FileSource)>, Failure> {
    let invalid = |why: String| Failure::new(Reason::InvalidSpec, format!("files: {why}"));
    let mut sources = Vec::new();
    for file in &spec.files {
        let name = file.name().unwrap_or_default().to_owned();
        let extract = file.extract.unwrap_or(false);
        if let Some(wanted) = &file.config_map {
            let found = config_maps.iter().find(|found| found.metadata.name.as_ref() == Some(&wanted.name));
            let missing = format!("the ConfigMap {} does not exist; create it beside the job", wanted.name);
            let files = files_of(found.ok_or(Failure::new(Reason::ConfigMapMissing, missing))?.clone());
            sources.extend(files.map(|(name, bytes)| (name, extract, FileSource::Bytes(bytes.into()))));
        } else if let Some(url) = &file.url {
            sources.push((name, extract, FileSource::Object(url.parse().map_err(invalid)?)));
        } else {
            let bytes = file.inline_bytes().map_err(|why| invalid(why.to_string()))?.unwrap_or_default();
            sources.push((name, extract, FileSource::Bytes(bytes.into())));
        }
    }
    check_file_names(sources.iter().map(|(name, ..)| name.as_str()))?;
    Ok(sources)
}
