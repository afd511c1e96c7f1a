//! Checks a spec. The API server makes many of these checks too, but `kmr run` has no API server.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{FileSpec, InputFormat, JobSpec, MapBuiltin, Partitioner, TaskSpec};
use crate::{
    engine::key_fields::KeyFields,
    model::{Failure, Reason},
};

/// Sort buffers address records with 32 bits.
const MAX_RECORD_SIZE: u64 = 1 << 30;
/// Below this the worker's own buffers do not fit.
const MIN_WORKER_MEMORY: u64 = 64 << 20;

type Check = Result<(), String>;

fn require(holds: bool, problem: impl Into<String>) -> Check {
    if holds { Ok(()) } else { Err(problem.into()) }
}

/// Paths are checked by the store, and plain ranges and patterns against the schema.
pub fn validate(spec: &JobSpec) -> Result<(), Failure> {
    let checked = check_steps(spec).and_then(|()| check_data(spec)).and_then(|()| check_files(&spec.files));
    checked.and_then(|()| super::pod::check(spec)).map_err(|problem| Failure::new(Reason::InvalidSpec, problem))
}

fn check_steps(spec: &JobSpec) -> Check {
    let one_of = |step: &str, command: &Option<Vec<String>>, builtin: bool| {
        require(command.is_some() != builtin, format!("{step}: set exactly one of command and builtin"))
    };
    one_of("map", &spec.map.task.command, spec.map.builtin.is_some())?;
    check_task("map", &spec.map.task)?;
    let greps = spec.map.builtin == Some(MapBuiltin::Grep);
    require(greps == spec.map.grep.is_some(), "map: builtin: grep and grep.pattern go together")?;
    if let Some(grep) = &spec.map.grep {
        regex::bytes::Regex::new(&grep.pattern).map_err(|error| {
            format!("map.grep.pattern is not valid: {}", error.to_string().lines().last().unwrap_or_default())
        })?;
    }
    if let Some(combine) = &spec.combine {
        one_of("combine", &combine.command, combine.builtin.is_some())?;
        require(spec.reduce.is_some(), "combine needs a reduce step; add reduce or remove combine")?;
    }
    if let Some(reduce) = &spec.reduce {
        one_of("reduce", &reduce.task.command, reduce.builtin.is_some())?;
        check_task("reduce", &reduce.task)?;
    }
    let shuffle = spec.shuffle();
    for (field, options) in [("partitionBy", &shuffle.partition_by), ("sortBy", &shuffle.sort_by)] {
        KeyFields::parse(options.as_deref().unwrap_or_default(), "\t")
            .map_err(|why| format!("shuffle.{field}: {why}"))?;
    }
    let partitions_by_fields = shuffle.partitioner() == Partitioner::KeyFields;
    require(
        shuffle.partition_by.is_none() || partitions_by_fields,
        "shuffle.partitionBy needs the KeyFields partitioner",
    )
}

fn check_task(step: &str, task: &TaskSpec) -> Check {
    let resources = task.resources();
    let too_little = resources.limits.contains_key("memory") && resources.memory() < MIN_WORKER_MEMORY;
    require(!too_little, format!("{step}.resources: a worker needs a memory limit of at least 64Mi"))?;
    let over_limit = |(name, request): &(&String, &super::Amount)| {
        resources.limits.get(*name).is_some_and(|limit| request.value() > limit.value())
    };
    match resources.requests.iter().find(over_limit) {
        Some((name, _)) => Err(format!("{step}.resources: the request for {name} is above its limit")),
        None => Ok(()),
    }
}

fn check_data(spec: &JobSpec) -> Check {
    let names_a_secret = spec.storage.as_ref().is_some_and(|storage| storage.secret_name.is_some());
    require(
        !(names_a_secret && spec.uses_workload_identity()),
        "storage: choose one of secretName and workloadIdentity",
    )?;
    let input = &spec.input;
    let mut paths = input.paths.iter().chain([&spec.output.path]).chain(spec.files.iter().flat_map(|file| &file.url));
    require(paths.all(|path| !path.trim().is_empty()), "a path is empty; check for a template's unset variable")?;
    require(input.max_record_size().0 <= MAX_RECORD_SIZE, "input.maxRecordSize may be at most 1Gi")?;
    let (nline, key_value) = (input.format() == InputFormat::NLine, input.format() == InputFormat::KeyValue);
    require(input.lines_per_split.is_none() || nline, "input.linesPerSplit needs format: NLine")?;
    require(input.key_separator.is_none() || key_value, "input.keySeparator needs format: KeyValue")?;
    let ways_to_split = [nline, input.split_size.is_some(), input.hadoop_splits.is_some()];
    let one_way = ways_to_split.into_iter().filter(|&chosen| chosen).count() <= 1;
    require(one_way, "input: choose one of splitSize, hadoopSplits and format: NLine")
}

fn check_files(files: &[FileSpec]) -> Check {
    for (index, file) in files.iter().enumerate() {
        let sources =
            [file.content.is_some(), file.binary_content.is_some(), file.url.is_some(), file.config_map.is_some()];
        let one_source = sources.into_iter().filter(|&given| given).count() == 1;
        require(one_source, format!("files[{index}]: set exactly one of content, binaryContent, url and configMap"))?;
        match (file.name(), &file.config_map) {
            (None, None) => return Err(format!("files[{index}]: inline content needs a name")),
            (Some(_), Some(_)) => {
                return Err(format!("files[{index}]: a configMap's keys name its files; remove name"));
            }
            _ => {}
        }
        file.inline_bytes().map_err(|why| format!("files[{index}].binaryContent is not base64: {why}"))?;
    }
    check_file_names(files.iter().filter_map(FileSpec::name)).map_err(|failure| failure.message)
}

/// Each must name one entry of the working directory, and no two the same.
pub fn check_file_names<'a>(names: impl Iterator<Item = &'a str>) -> Result<(), Failure> {
    let mut seen = BTreeSet::new();
    for name in names {
        let problem = match name {
            _ if ["", ".", ".."].contains(&name) || name.contains(['/', '\0']) || name.len() > 255 => {
                "is not a plain name"
            }
            _ if !seen.insert(name) => "is used twice",
            _ => continue,
        };
        return Err(Failure::new(
            Reason::InvalidSpec,
            format!("files: {name:?} {problem}; give the file another name"),
        ));
    }
    Ok(())
}

impl FileSpec {
    pub fn inline_bytes(&self) -> Result<Option<Vec<u8>>, base64::DecodeError> {
        match &self.binary_content {
            Some(encoded) => BASE64_STANDARD.decode(encoded.split_whitespace().collect::<String>()).map(Some),
            None => Ok(self.content.clone().map(String::into_bytes)),
        }
    }
}
