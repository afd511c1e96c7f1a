//! An attempt's surroundings: its folders, its share of memory, and its steps.

use std::{
    fs, io,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use tempfile::TempDir;

use super::{WorkerContext, files, live::Live, rules, transfer::ObjectWriter, variables};
use crate::{
    api::{JobSpec, ReduceBuiltin},
    engine::{
        Step, Workspace,
        aggregate::Aggregate,
        buffer::Spare,
        builtin::{Identity, Sum},
        partition::Layout,
        steps::{mapping, reducing},
    },
    model::{TaskKind, TaskOutput},
    protocol::Assignment,
    store::staging::Staging,
};

/// The process itself, and the parts of an upload.
const FIXED_MEMORY: u64 = 36 << 20;
const MIN_BUFFERS: u64 = 8 << 20;
/// A sort buffer addresses its records with 32 bits.
const MAX_BUFFERS: u64 = 4 << 30;

pub struct Attempt<'a> {
    pub context: &'a WorkerContext,
    /// With a store that counts only this attempt's requests.
    pub staging: Staging,
    /// As this attempt's input sees it.
    pub spec: &'a JobSpec,
    pub assignment: Assignment,
    pub layout: Layout,
    pub live: Arc<Live>,
    pub workspace: Workspace,
    /// How much to fetch with one request.
    pub chunk: u64,
    /// The size of the runs that a reducer or merge has fetched.
    pub fetched_size: OnceLock<u64>,
    folder: TempDir,
}

impl<'a> Attempt<'a> {
    pub fn prepare(
        context: &'a WorkerContext,
        spec: &'a JobSpec,
        assignment: Assignment,
        memory: u64,
        live: Arc<Live>,
        spare: Spare,
    ) -> io::Result<Self> {
        variables::hide_own_secrets();
        let runs_user_code = match assignment.attempt.task.kind {
            TaskKind::Map => spec.maps_run_user_code(),
            TaskKind::Merge => false,
            TaskKind::Reduce => spec.reduces_run_user_code(),
        };
        let allowed = if runs_user_code { memory / 2 } else { memory / 4 * 3 };
        let buffers = allowed.saturating_sub(FIXED_MEMORY).clamp(MIN_BUFFERS, MAX_BUFFERS);
        let chunk = (buffers / 64).clamp(256 << 10, 8 << 20);
        let folder =
            tempfile::Builder::new().prefix(&format!("{}.", assignment.attempt)).tempdir_in(&context.scratch)?;
        // An eighth is for the chunks that are on their way.
        let memory = (buffers - buffers / 8) as usize;
        let workspace = Workspace { memory, scratch: folder.path().to_owned(), activity: live.activity.clone(), spare };
        let layout = rules::layout(spec, assignment.reduces, &assignment.boundaries)?;
        let staging = Staging { store: context.staging.store.with_new_counts(), ..context.staging.clone() };
        let attempt = Self {
            context,
            staging,
            spec,
            assignment,
            layout,
            live,
            workspace,
            chunk,
            fetched_size: OnceLock::new(),
            folder,
        };
        if runs_user_code {
            [attempt.working_dir(), attempt.side_output_dir(), attempt.temp_dir()]
                .iter()
                .try_for_each(fs::create_dir)?;
            files::link_into(&attempt.working_dir(), context, &attempt.live)?;
        }
        Ok(attempt)
    }

    pub fn working_dir(&self) -> PathBuf {
        self.folder.path().join("work")
    }

    pub fn side_output_dir(&self) -> PathBuf {
        self.folder.path().join("output")
    }

    pub fn temp_dir(&self) -> PathBuf {
        self.folder.path().join("tmp")
    }

    pub fn builtin(&self, builtin: ReduceBuiltin, combining: bool, memory: usize) -> Box<dyn Step> {
        match builtin {
            ReduceBuiltin::Identity => mapping(Identity::default()),
            ReduceBuiltin::Sum => reducing(Sum),
            ReduceBuiltin::Aggregate => {
                let wraps = self.spec.keeps_hadoop_rules();
                reducing(Aggregate { combining, wraps, workspace: self.workspace.with_memory(memory) })
            }
        }
    }

    /// A guess at how much the attempt writes: as much as it reads, once that is decompressed.
    pub fn expected_size(&self) -> u64 {
        let pieces = self.assignment.pieces.iter().map(|(file, piece)| file.expanded(piece.length));
        self.fetched_size.get().copied().unwrap_or_else(|| pieces.sum())
    }

    /// A writer for a file in the job's output.
    pub fn output_file(&self, name: &str, expected_size: u64) -> ObjectWriter<'_> {
        let target = self.context.job.outputs[0].join(name);
        ObjectWriter::new(&self.staging, self.assignment.attempt, target, expected_size, &self.live)
    }

    /// Adds what the attempt's programs counted, and the files that they left for the output.
    pub fn complete(self, mut output: TaskOutput) -> io::Result<TaskOutput> {
        output.counters.merge(&self.live.take_counters());
        let mut side_files = Vec::new();
        self.take_side_files(&mut side_files)?;
        output.files.append(&mut side_files);
        self.staging.store.add_counts_to(&mut output.counters);
        Ok(output)
    }

    /// Where a whole file is put for its mapper. It keeps its name, since programs go by suffixes.
    pub fn local_copy_of(&self, url: &str) -> PathBuf {
        let name = url.rsplit('/').next().unwrap_or(url);
        self.folder.path().join("input").join(&name[name.ceil_char_boundary(name.len().saturating_sub(255))..])
    }

    /// The name of a map's input, if the job has several.
    pub fn input_name(&self) -> Option<&str> {
        let named = self.spec.inputs.get(self.assignment.input).filter(|_| !self.assignment.pieces.is_empty());
        named.map(|named| named.name.as_str())
    }
}
