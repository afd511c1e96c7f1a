//! Where a job writes, and whether that is safe beside what it reads.

use crate::{
    api::{JobSpec, OutputSpec},
    model::{Failure, OutputMode, Reason},
    store::{
        Location, check_buckets,
        glob::{self, Budget, Component},
        listing::{
            check_not_overwritten,
            rules::{Rules, partition_column},
        },
        staging::default_root,
    },
};

#[derive(Clone, Debug)]
pub struct Places {
    pub output: Location,
    pub staging_root: Location,
}

fn invalid(message: String) -> Failure {
    Failure::new(Reason::InvalidSpec, message)
}

fn parse(field: &str, text: &str) -> Result<Location, Failure> {
    text.parse().map_err(|why| invalid(format!("{field}: {why}")))
}

impl Places {
    /// Parses all of a spec's paths, and refuses those with which the job would destroy what it needs.
    pub fn of(spec: &JobSpec) -> Result<Self, Failure> {
        check_buckets(spec.buckets()).map_err(|why| invalid(format!("storage.buckets: {why}")))?;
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
        each_input_path(spec, |_, fixed_part, patterns| {
            check_not_overwritten(spec, &output, &fixed_part.resolved())?;
            match overwrites && patterns.is_empty() && output.is_within(&fixed_part.resolved()) {
                true => Err(invalid(format!("the output {output} is inside the input {fixed_part}; move one"))),
                false => Ok(()),
            }
        })?;
        for url in spec.files.iter().filter_map(|file| file.url.as_deref()) {
            check_not_overwritten(spec, &output, &parse("files.url", url)?.resolved())?;
        }
        Ok(Self { output, staging_root })
    }

    /// Refuses an input that would match the job's own files, so that a later run would read this one's result.
    ///
    /// Only a new run is checked, since one that has begun has fixed its input.
    pub fn check_not_read_back(&self, spec: &JobSpec) -> Result<(), Failure> {
        let staged = self.staging_root.join("namespace/name/run/job.json");
        each_input_path(spec, |rules, fixed_part, patterns| {
            let fixed_part = fixed_part.resolved();
            let part = self.output.join(likeliest_match(&spec.output, patterns));
            let is_read = |file: &Location| {
                file.below(&fixed_part).is_some_and(|rest| rules.reads(patterns, &Vec::from_iter(rest.split('/'))))
            };
            let problem = match () {
                () if rules.is_hadoops => return Ok(()),
                () if is_read(&part) => format!("the output {}", self.output),
                () if is_read(&staged) => format!("the staging folder {}", self.staging_root),
                () => return Ok(()),
            };
            Err(invalid(format!("{problem} is inside the input {fixed_part}, so a run would read it; move one")))
        })
    }
}

/// The name of a part below the output. A partition may have any value, so it has the one that `patterns` ask for.
fn likeliest_match(output: &OutputSpec, patterns: &[Component]) -> String {
    let asked_for: Vec<_> = patterns.iter().filter_map(Component::example).collect();
    let folder = |column: &String| {
        let name = asked_for.iter().find(|name| partition_column(name) == Some(column));
        name.map_or_else(|| format!("{column}=0/"), |name| format!("{name}/"))
    };
    format!("{}part-00000{}", String::from_iter(output.partition_by.iter().map(folder)), output.suffix())
}

/// Calls `check` with what each path names before its first pattern, and with the rest of it.
fn each_input_path(
    spec: &JobSpec,
    mut check: impl FnMut(Rules, Location, &[Component]) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let budget = &mut Budget::default();
    for input in spec.all_inputs() {
        let rules = Rules::of(spec, input);
        for path in &input.paths {
            for reading in rules.readings(path, budget)? {
                for components in &reading.alternatives {
                    let (fixed_part, patterns) = glob::fixed_part(&reading.location, components);
                    check(rules, fixed_part, patterns)?;
                }
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(input: &str, output: &str, mode: OutputMode) -> JobSpec {
        let mut spec = JobSpec::default();
        spec.input.paths = vec![input.into()];
        spec.output.path = output.into();
        spec.output.mode = Some(mode);
        spec
    }

    #[test]
    fn overwrite_refuses_a_root_and_any_overlap() {
        let overwriting = |input, output| Places::of(&job(input, output, OutputMode::Overwrite));
        for (input, output) in [
            ("s3://a/in", "s3://b/"),
            ("s3://b/data", "s3a://b/data/"),
            ("s3://b/{x,data}/*.txt", "s3://b/data"),
            ("s3://a/in", "s3://b/_kmr/out"),
            ("s3://b/data", "s3://b/data/out"),
            ("abfss://c@a.dfs.core.windows.net/data", "az://c/data"),
        ] {
            assert_eq!(overwriting(input, output).unwrap_err().reason, Reason::InvalidSpec, "{input} to {output}");
        }
        assert_eq!(overwriting("s3://b/*.txt", "s3://b/out").unwrap().staging_root.to_string(), "s3://b/_kmr");
    }

    #[test]
    fn the_braces_of_all_paths_together_are_bounded() {
        let mut spec = job("", "s3://b/out", OutputMode::ErrorIfExists);
        spec.input.paths = vec![format!("s3://b/{}", "{a,b}".repeat(13)); 1000];
        assert!(Places::of(&spec).unwrap_err().message.contains("too many paths"));
    }
}
