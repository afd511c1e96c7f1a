//! `splits.json`: the tasks of a run, fixed once for all its AppMasters.

mod files;
mod sample;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    api::{JobSpec, Partitioner},
    engine::{
        codec::{Codec, has_suffix},
        splits::{self, InputFile, Split},
    },
    model::{AttemptId, Failure, InputFormat, Reason, TaskKind},
    protocol::{Assignment, Boundaries},
    store::{
        Location, Store,
        listing::{check_count, list_input},
    },
    worker::rules,
};

/// Past this many offsets in all, reducers read each object's own index and the journal stays small.
const MAX_JOURNALED_OFFSETS: u64 = 1_000_000;
const INPUT_PER_REDUCER: u64 = 256 << 20;
const MAX_DEFAULT_REDUCERS: u64 = 10_000;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub files: Vec<InputFile>,
    pub splits: Vec<Split>,
    pub reduces: u32,
    /// How many neighbouring maps each merge task joins, if there are any.
    pub maps_per_merge: Option<u32>,
    pub boundaries: Arc<Boundaries>,
}

impl Plan {
    pub fn merges(&self) -> u32 {
        self.maps_per_merge.map_or(0, |group| (self.splits.len() as u32).div_ceil(group))
    }

    /// How many objects each reducer reads.
    pub fn sources(&self) -> u32 {
        if self.maps_per_merge.is_some() { self.merges() } else { self.splits.len() as u32 }
    }

    /// The part of an assignment that the plan fixes.
    pub fn assignment(&self, attempt: AttemptId) -> Assignment {
        let is_map = attempt.task.kind == TaskKind::Map;
        let pieces = if is_map { &self.splits[attempt.task.index as usize][..] } else { &[] };
        let is_for_reducers = !is_map || self.maps_per_merge.is_none();
        Assignment {
            attempt,
            maps: self.splits.len() as u32,
            sources: self.sources(),
            reduces: self.reduces,
            input: pieces.first().map_or(0, |piece| self.files[piece.file as usize].input),
            result_pieces: Vec::new(),
            result_files: Vec::new(),
            pieces: pieces.iter().map(|piece| (self.files[piece.file as usize].clone(), *piece)).collect(),
            boundaries: if is_map { self.boundaries.clone() } else { Default::default() },
            to_merge: Vec::new(),
            report_offsets: is_for_reducers
                && u64::from(self.sources()) * u64::from(self.reduces) <= MAX_JOURNALED_OFFSETS,
        }
    }

    pub fn input_size(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }
}

pub async fn make(store: &Store, spec: &JobSpec, output: &Location) -> Result<Plan, Failure> {
    spec.check_new_run()?;
    let mut files = Vec::new();
    let views = Vec::from_iter((0..spec.all_inputs().count()).map(|input| spec.for_input(input)));
    // Validation only parses a pattern.
    views.iter().try_for_each(|view| rules::builtin_map(view).map(drop))?;
    for (input, view) in views.iter().enumerate() {
        for object in list_input(store, view, output).await? {
            let url = object.location.to_string();
            check_name(&url, view)?;
            files.push(InputFile {
                url,
                size: object.size,
                version: object.version,
                input,
                detected: Default::default(),
            });
        }
        check_count(files.len())?;
    }
    let total: u64 = files.iter().map(|file| file.size).sum();
    let most = if spec.reason_for_one_reducer().is_some() { 1 } else { MAX_DEFAULT_REDUCERS };
    let by_size = total.div_ceil(INPUT_PER_REDUCER).clamp(1, most) as u32;
    let reduces = spec.reduce.as_ref().map_or(0, |reduce| reduce.tasks.map_or(by_size, |tasks| tasks as u32));
    let too_many = || {
        let advice = "use larger splits or fewer reduce tasks, or raise maxTasks and rerun the job";
        Failure::new(Reason::TooManyTasks, format!("the job needs more than {} tasks; {advice}", spec.max_tasks()))
    };
    let limit = spec.max_tasks().checked_sub(reduces as usize).ok_or_else(too_many)?;
    let mut splits = Vec::new();
    for (input, view) in views.iter().enumerate() {
        let [first, end] = [input, input + 1].map(|input| files.partition_point(|file| file.input < input));
        let more = files::split(store, view, &mut files[first..end], total, limit - splits.len()).await?;
        let mut more = more.ok_or_else(too_many)?;
        more.iter_mut().flatten().for_each(|piece| piece.file += first as u32);
        splits.append(&mut more);
    }
    let splits = splits::largest_first(splits);
    let boundaries = match spec.shuffle().partitioner() {
        Partitioner::TotalOrder if reduces > 1 => sample::boundaries(store, &views[0], &mut files, reduces).await?,
        _ => Boundaries::default(),
    };
    let sizes: Vec<_> = splits.iter().map(|split| expanded_size(split, &files)).collect();
    let maps_per_merge = maps_per_merge(spec.merge_shuffle, &sizes, reduces.into());
    Ok(Plan { files, splits, reduces, maps_per_merge, boundaries: Arc::new(boundaries) })
}

fn expanded_size(split: &Split, files: &[InputFile]) -> u64 {
    split.iter().map(|piece| files[piece.file as usize].expanded(piece.length)).sum()
}

/// Merging pays when reducers would otherwise make very many small requests.
fn maps_per_merge(wanted: Option<bool>, split_sizes: &[u64], reduces: u64) -> Option<u32> {
    /// A merge holds this much on its disk, if map output is as large as the input.
    const INPUT_PER_MERGE: u64 = 8 << 30;
    const MIN_MERGES: u64 = 16;
    let maps = split_sizes.len() as u64;
    let input = split_sizes.iter().sum::<u64>();
    // The largest splits are neighbours, so they all go to one merge.
    let pairs = maps * reduces;
    let fitting = INPUT_PER_MERGE / split_sizes.iter().max()?.max(&1);
    let is_wanted = wanted.unwrap_or(pairs > 50_000 && input / pairs < 1 << 20 && fitting >= 4);
    (is_wanted && maps > 1 && reduces > 0).then(|| fitting.min(maps.div_ceil(MIN_MERGES)).clamp(2, 10_000) as u32)
}

/// Refuses at once what the name alone rules out. Version 0.1 knew fewer codecs, and never looked into a file.
fn check_name(url: &str, JobSpec { input, is_staged_by_0_1, .. }: &JobSpec) -> Result<(), Failure> {
    let problem = match [".snappy", ".lz4", ".lzo"].into_iter().find(|suffix| has_suffix(url, suffix)) {
        _ if matches!(input.format(), InputFormat::WholeFile | InputFormat::Parquet) => return Ok(()),
        _ if url.ends_with(".parquet") => "it is Parquet; set input.format".into(),
        _ if !is_staged_by_0_1 => return Ok(()),
        Some(suffix) => format!("kmr does not read {suffix} files; recompress it with gzip or zstd"),
        None if input.format() == InputFormat::NLine && Codec::of_name(url).is_some() => {
            "NLine cannot split a compressed file; decompress it".into()
        }
        None => return Ok(()),
    };
    Err(Failure::new(Reason::BadInput, format!("cannot read {url}: {problem}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_shuffle_of_many_small_pieces_is_merged_and_in_groups_that_fit_a_disk() {
        let even = |maps, size: u64, reduces| maps_per_merge(None, &vec![size << 20; maps], reduces);
        assert_eq!([even(100, 1, 200), even(1000, 128, 100), even(1000, 1, 0)], [None; 3]);
        assert_eq!([even(1000, 1, 200), even(100_000, 128, 2000)], [Some(63), Some(64)]);
        let skewed = |largest: u64| maps_per_merge(None, &[vec![largest << 30], vec![1 << 20; 1000]].concat(), 200);
        assert_eq!([skewed(1), skewed(5)], [Some(8), None]);
    }
}
