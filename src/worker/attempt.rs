//! An attempt's surroundings: its folders, its share of memory, and its steps.

use std::{fs, io, path::Path, path::PathBuf, sync::Arc};

use tempfile::TempDir;

use super::{Site, files, live::Live, protocol::Assignment, rules, transfer::ObjectWriter};
use crate::{
    api::{JobSpec, ReduceBuiltin},
    engine::{
        Sink, Step, Workspace,
        aggregate::Aggregate,
        builtin::{Identity, Sum},
        partition::Layout,
        steps::{mapping, reducing},
    },
    model::{Failure, PendingFile, Reason, TaskKind, TaskOutput},
    store::{output::SUCCESS, staging::Staging},
};

/// The process itself, and the parts of an upload.
const FIXED_MEMORY: u64 = 36 << 20;
const MIN_BUFFERS: u64 = 8 << 20;
/// A sort buffer addresses its records with 32 bits.
const MAX_BUFFERS: u64 = 4 << 30;
const MAX_SIDE_FILES: usize = 1000;

pub struct Attempt<'a> {
    pub site: &'a Site,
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
    folder: TempDir,
}

impl<'a> Attempt<'a> {
    pub fn prepare(
        site: &'a Site,
        spec: &'a JobSpec,
        assignment: Assignment,
        memory: u64,
        live: Arc<Live>,
    ) -> io::Result<Self> {
        let runs_user_code = match assignment.attempt.task.kind {
            TaskKind::Map => spec.maps_run_user_code(),
            TaskKind::Merge => false,
            TaskKind::Reduce => spec.reduces_run_user_code(),
        };
        let allowed = if runs_user_code { memory / 2 } else { memory / 4 * 3 };
        let buffers = allowed.saturating_sub(FIXED_MEMORY).clamp(MIN_BUFFERS, MAX_BUFFERS);
        let chunk = (buffers / 64).clamp(256 << 10, 8 << 20);
        let folder = tempfile::Builder::new().prefix(&format!("{}.", assignment.attempt)).tempdir_in(&site.scratch)?;
        // An eighth is for the chunks that are on their way.
        let memory = (buffers - buffers / 8) as usize;
        let workspace = Workspace { memory, scratch: folder.path().to_owned(), pulse: live.pulse.clone() };
        let layout = rules::layout(spec, assignment.reduces, &assignment.boundaries)?;
        let staging = Staging { store: site.staging.store.with_new_counts(), ..site.staging.clone() };
        let attempt = Self { site, staging, spec, assignment, layout, live, workspace, chunk, folder };
        if runs_user_code {
            [attempt.working_dir(), attempt.side_output_dir(), attempt.temp_dir()]
                .iter()
                .try_for_each(fs::create_dir)?;
            files::link_into(&attempt.working_dir(), site, &attempt.live)?;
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
                reducing(Aggregate { combining, workspace: self.workspace.with_memory(memory) })
            }
        }
    }

    /// A writer for a file in the job's output.
    pub fn output_file(&self, name: &str) -> ObjectWriter<'_> {
        ObjectWriter::new(&self.staging, self.assignment.attempt, self.site.job.output.join(name), &self.live)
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

    /// Uploads the files that programs have left for the output so far.
    pub fn take_side_files(&self, files: &mut Vec<PendingFile>) -> io::Result<()> {
        if self.side_output_dir().is_dir() {
            self.upload_side_files(&self.side_output_dir(), "", files)?;
            self.drop_side_files()?;
        }
        Ok(())
    }

    pub fn drop_side_files(&self) -> io::Result<()> {
        fs::remove_dir_all(self.side_output_dir()).and_then(|()| fs::create_dir(self.side_output_dir()))
    }

    /// Where a whole file is put for its mapper. It keeps its name, since programs go by suffixes.
    pub fn local_copy_of(&self, url: &str) -> PathBuf {
        let name = url.rsplit('/').next().unwrap_or(url);
        self.folder.path().join("input").join(&name[name.ceil_char_boundary(name.len().saturating_sub(255))..])
    }

    /// The name of a map's input, if the job has several.
    pub fn input_name(&self) -> Option<&str> {
        let named = self.spec.inputs.get(self.assignment.input()).filter(|_| !self.assignment.pieces.is_empty());
        named.map(|named| named.name.as_str())
    }

    fn upload_side_files(&self, folder: &Path, prefix: &str, files: &mut Vec<PendingFile>) -> io::Result<()> {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let refuse = |why: &str| {
                let message = format!("{:?} in KMR_OUTPUT_DIR {why}", entry.file_name());
                Err(Failure::new(Reason::ProgramFailed, message).into())
            };
            let Some(name) = entry.file_name().to_str().map(|name| format!("{prefix}{name}")) else {
                return refuse("has a name that is not UTF-8; rename it");
            };
            if entry.file_type()?.is_dir() {
                self.upload_side_files(&entry.path(), &format!("{name}/"), files)?;
            } else if name == SUCCESS || !entry.path().is_file() {
                return refuse("cannot be part of the output; write it elsewhere");
            } else if files.iter().any(|file| file.name == name) {
                return refuse("was written twice; put the input's name or the task's number in its name");
            } else if files.len() >= MAX_SIDE_FILES {
                return refuse(&format!("is past the limit of {MAX_SIDE_FILES} files for a task; use more tasks"));
            } else {
                let mut writer = self.output_file(&name);
                io::copy(&mut fs::File::open(entry.path())?, &mut writer)?;
                files.push(writer.leave_pending(name)?);
            }
        }
        Ok(())
    }
}

/// Counts what passes through to a sink.
pub struct Counted<'a, S: ?Sized> {
    sink: &'a mut S,
    pub records: u64,
    pub bytes: u64,
}

impl<'a, S: ?Sized> Counted<'a, S> {
    pub fn new(sink: &'a mut S) -> Self {
        Self { sink, records: 0, bytes: 0 }
    }
}

impl<S: Sink + ?Sized> Sink for Counted<'_, S> {
    #[inline]
    fn push(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        self.records += 1;
        self.bytes += (key.len() + value.len()) as u64;
        self.sink.push(key, value)
    }

    fn push_words(&mut self, text: &[u8]) -> io::Result<(u64, u64)> {
        let (words, bytes) = self.sink.push_words(text)?;
        (self.records, self.bytes) = (self.records + words, self.bytes + bytes + words);
        Ok((words, bytes))
    }
}
