//! The output folder: whether a run may write it, and the `_SUCCESS` that vouches for it.

use serde::{Deserialize, Serialize};

use super::{
    Listing, Location, Store,
    glob::{self, Component},
    staging::{Identity, default_root},
};
use crate::{
    api::{JobSpec, OutputMode},
    model::{Counters, Failure, Reason},
};

pub const SUCCESS: &str = "_SUCCESS";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Success {
    #[serde(flatten)]
    pub identity: Identity,
    pub files: Vec<PublishedFile>,
    pub counters: Counters,
    pub skipped: Vec<Skipped>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PublishedFile {
    pub name: String,
    pub size: u64,
}

/// A task that failed, or a file that its mapper failed on, and that was tolerated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub task: String,
    pub inputs: Vec<String>,
}

impl Success {
    /// `None` for the marker of another tool, which may be empty or any JSON.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok()
    }

    pub async fn find(store: &Store, output: &Location) -> super::Result<Option<Self>> {
        Ok(store.get(&output.join(SUCCESS)).await?.as_deref().and_then(Self::parse))
    }
}

/// Where a job writes.
#[derive(Clone, Debug)]
pub struct Places {
    pub output: Location,
    pub staging_root: Location,
}

impl Places {
    /// Parses all of a spec's paths, and refuses those with which the job would destroy what it needs.
    pub fn of(spec: &JobSpec) -> Result<Self, Failure> {
        let invalid = |message: String| Failure::new(Reason::InvalidSpec, message);
        let parse =
            |field: &str, text: &str| text.parse::<Location>().map_err(|why| invalid(format!("{field}: {why}")));
        let output = parse("output.path", &spec.output.path)?.resolved();
        let staging_root = spec.staging().map_or(Ok(default_root(&output)), |text| parse("storage.staging", text))?;
        let staging_root = staging_root.resolved();
        let overwrites = spec.output.mode() != OutputMode::ErrorIfExists;
        if output.key().is_empty() && (overwrites || spec.staging().is_none()) {
            return Err(invalid(format!("output.path is the root {output}; name a folder in it")));
        }
        if output.is_within(&staging_root) || staging_root.is_within(&output) {
            return Err(invalid(format!("the output {output} overlaps the staging folder {staging_root}; move one")));
        }
        if output.bucket().is_some() != staging_root.bucket().is_some() {
            return Err(invalid(
                "storage.staging and output.path must both be in object storage, or both be local".into(),
            ));
        }
        for path in spec.all_inputs().flat_map(|input| &input.paths) {
            let input = parse("input.paths", path)?;
            for components in glob::parse(input.key()).map_err(|why| invalid(format!("input path {path}: {why}")))? {
                let fixed_part = glob::fixed_part(&input, &components);
                check_not_overwritten(spec, &output, &fixed_part)?;
                let is_literal = components.iter().all(|component| matches!(component, Component::Literal(_)));
                if overwrites && is_literal && output.is_within(&fixed_part.resolved()) {
                    return Err(invalid(format!("the output {output} is inside the input {fixed_part}; move one")));
                }
            }
        }
        for url in spec.files.iter().filter_map(|file| file.url.as_deref()) {
            check_not_overwritten(spec, &output, &parse("files.url", url)?)?;
        }
        Ok(Self { output, staging_root })
    }
}

pub fn check_not_overwritten(spec: &JobSpec, output: &Location, input: &Location) -> Result<(), Failure> {
    if spec.output.mode() != OutputMode::ErrorIfExists && input.resolved().is_within(output) {
        let message = format!("the input {input} is inside the output {output}, which Overwrite replaces; move one");
        return Err(Failure::new(Reason::InvalidSpec, message));
    }
    Ok(())
}

/// A job that was deleted and made again may find that its work is done.
pub async fn check_not_done(store: &Store, output: &Location, identity: &Identity) -> Result<(), Failure> {
    let is_first_run = identity.run.ends_with("-1");
    if is_first_run
        && let Some(Success { identity: found, .. }) = Success::find(store, output).await?
        && *identity == (Identity { run: identity.run.clone(), ..found })
    {
        return Err(Failure::new(
            Reason::AlreadyDone,
            "the output was committed by an earlier job with this name and spec",
        ));
    }
    Ok(())
}

/// Checked once the output is claimed, before any worker starts.
pub async fn check_writable(store: &Store, output: &Location, mode: OutputMode) -> Result<(), Failure> {
    if !output.key().is_empty() && store.exists(output).await? {
        return Err(Failure::new(Reason::OutputExists, format!("the output {output} is a file; name a folder")));
    }
    match store.list(output).await? {
        listing if mode == OutputMode::ErrorIfExists && !is_empty(&listing) => Err(exists(output)),
        _ => Ok(()),
    }
}

pub fn is_empty(listing: &Listing) -> bool {
    listing.objects.is_empty() && listing.folders.is_empty()
}

pub fn exists(output: &Location) -> Failure {
    let advice = "delete it, choose another path, or set output.mode to Overwrite";
    Failure::new(Reason::OutputExists, format!("the output {output} already exists; {advice}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn overwriting(input: &str, output: &str) -> Result<Places, Failure> {
        let mut spec = JobSpec::default();
        spec.input.paths = vec![input.into()];
        (spec.output.path, spec.output.mode) = (output.into(), Some(OutputMode::Overwrite));
        Places::of(&spec)
    }

    #[test]
    fn overwrite_refuses_a_root_and_any_overlap() {
        for (input, output) in [
            ("s3://a/in", "s3://b/"),
            ("s3://b/data", "s3a://b/data/"),
            ("s3://b/{x,data}/*.txt", "s3://b/data"),
            ("s3://a/in", "s3://b/_kmr/out"),
            ("s3://b/data", "s3://b/data/out"),
        ] {
            assert_eq!(overwriting(input, output).unwrap_err().reason, Reason::InvalidSpec, "{input} to {output}");
        }
        assert_eq!(overwriting("s3://b/*.txt", "s3://b/out").unwrap().staging_root.to_string(), "s3://b/_kmr");
    }
}
