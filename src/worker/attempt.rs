//! An attempt's surroundings: its place in the plan, its folders and its share of memory.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, OnceLock, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use arrow_schema::SchemaRef;
use tempfile::TempDir;

use super::{
    WorkerContext, files::LinkedFiles, live::Live, output_file::OutputFile, reading::Reading, retained::Retained,
    transfer::ObjectWriter, transfer_sizes::TransferSizes, variables,
};
use crate::{
    engine::{Workspace, partition::Layout, typed::Form},
    model::{Digest, FileName, Keepable, ObjectId, PendingFile, RoundId, TaskKind, TaskOutput, java_heap},
    plan::{Input, Output, Stage, Uses},
    protocol::{Assignment, Work},
    store::{Location, output::REJECTED, staging::Staging},
};

/// The process itself, and the parts of an upload.
const FIXED_MEMORY: u64 = 36 << 20;
/// The parts of one more upload, in a stage that writes a result or a kept copy beside its output.
const SECOND_UPLOAD_MEMORY: u64 = 20 << 20;
const MIN_BUFFERS: u64 = 8 << 20;
/// Of the buffers up to this size, an eighth is for transfers to and from the store. Of the rest, a quarter is.
const AMPLE_BUFFERS: u64 = 1 << 30;
/// A sort buffer addresses its records with 32 bits.
const MAX_BUFFERS: u64 = 4 << 30;

pub struct Attempt<'a> {
    pub context: &'a WorkerContext,
    /// With a store that counts only this attempt's requests.
    pub staging: Staging,
    /// Where the objects of the tasks that it reads are.
    pub sources: Staging,
    pub stage: &'a Stage,
    /// What a map reads. For any other task, the stage's first input.
    pub input: &'a Input,
    pub assignment: Assignment,
    pub layout: Layout,
    pub live: Arc<Live>,
    pub workspace: Workspace,
    /// All that the worker has, or this attempt's share of that.
    pub memory: u64,
    /// What is left for the user's step.
    pub memory_for_step: u64,
    /// How much to fetch with one request.
    pub chunk: u64,
    pub transfers: TransferSizes,
    /// The size of the runs that a reducer or merge has fetched.
    pub fetched_size: OnceLock<u64>,
    /// How many rows of its input a map has rejected.
    pub bad_rows: AtomicU64,
    pub retained: Retained,
    /// Its shuffle data, or its share of the result.
    pub object: ObjectId,
    /// `None` without `reuse`.
    keepable: Mutex<Option<Keepable>>,
    is_unfit: AtomicBool,
    folder: TempDir,
    files: Option<LinkedFiles>,
}

impl<'a> Attempt<'a> {
    pub fn prepare(
        context: &'a WorkerContext,
        assignment: Assignment,
        memory: u64,
        live: Arc<Live>,
        retained: &Retained,
    ) -> io::Result<Self> {
        variables::hide_own_secrets();
        retained.files.drop_those_of(&assignment.finished_stages, &context.job);
        retained.hosts.drop_those_of(&assignment.finished_stages);
        let task = assignment.attempt.task;
        let stage = context.job.plan.stage(task.round.stage)?;
        let runs_user_code = stage.runs_user_code(task.kind)
            && !stage.only_copies(task.round)
            && matches!(assignment.work, Work::Run | Work::Print);
        let allowed = match runs_user_code {
            true if stage.runs_java() => java_heap::kmrs_share_of(memory),
            true => memory / 2,
            false => memory / 4 * 3,
        };
        let writes_both = stage.output.is_some() && stage.keeps_result && stage.repeat.is_none();
        let is_last = task.kind == TaskKind::Reduce || assignment.reduces == 0;
        let keeps_a_copy = is_last && stage.output.is_some() && stage.reuse.is_some();
        let further_uploads = u64::from(writes_both) + u64::from(keeps_a_copy);
        let fixed = FIXED_MEMORY + further_uploads * SECOND_UPLOAD_MEMORY;
        let buffers = allowed.saturating_sub(fixed).clamp(MIN_BUFFERS, MAX_BUFFERS);
        let folder =
            tempfile::Builder::new().prefix(&format!("{}.", assignment.attempt)).tempdir_in(&context.scratch)?;
        let for_transfers = buffers / 8 + buffers.saturating_sub(AMPLE_BUFFERS) / 8;
        let workspace = Workspace {
            memory: (buffers - for_transfers) as usize,
            scratch: folder.path().to_owned(),
            activity: live.activity.clone(),
            spare: retained.sort_buffer.clone(),
        };
        let staging = Staging { store: context.staging.store.with_new_counts(), ..context.staging.clone() };
        // A task that sorts has read everything before it writes.
        let reads_while_writing = assignment.reduces == 0;
        let transfers = match context.job.plan.extent.sample {
            Some(_) => TransferSizes::SMALLEST,
            None => TransferSizes::within(for_transfers, 1 + further_uploads + u64::from(reads_while_writing)),
        };
        let partitions = if assignment.slicing.is_some() { 1 } else { assignment.reduces };
        let mut attempt = Self {
            context,
            sources: context.other_run.clone().unwrap_or_else(|| staging.clone()),
            staging,
            stage,
            input: stage.input(task.round.number, assignment.input),
            layout: stage.layout(task.round.number, partitions, &assignment.boundaries),
            object: ObjectId { attempt: assignment.attempt, kept: context.staging.new_kept_name() },
            keepable: Mutex::new(stage.reuse.as_ref().map(|_| Keepable::default())),
            is_unfit: false.into(),
            assignment,
            live,
            workspace,
            memory,
            memory_for_step: memory - allowed,
            bad_rows: AtomicU64::new(0),
            chunk: transfers.chunk,
            transfers,
            fetched_size: OnceLock::new(),
            folder,
            retained: retained.clone(),
            files: None,
        };
        if runs_user_code {
            [attempt.working_dir(), attempt.extra_files_dir(), attempt.temp_dir()]
                .iter()
                .try_for_each(fs::create_dir)?;
            attempt.files = Some(LinkedFiles::create(&attempt, attempt.uses(), &attempt.working_dir())?);
        }
        Ok(attempt)
    }

    pub fn round(&self) -> RoundId {
        self.assignment.attempt.task.round
    }

    pub fn uses(&self) -> &'a Uses {
        self.stage.uses(self.assignment.attempt.task.kind, self.input)
    }

    /// Calls `add` only under `reuse`.
    pub fn keep(&self, add: impl FnOnce(&mut Keepable)) {
        self.keepable.lock().unwrap_or_else(PoisonError::into_inner).as_mut().map(add);
    }

    /// For a task that succeeds in spite of a failure, which may have passed by the next run.
    pub fn do_not_keep(&self) {
        self.is_unfit.store(true, Ordering::Relaxed);
    }

    pub fn shuffle_form(&self) -> Form {
        self.stage.shuffle_form(self.round().number)
    }

    /// Whether a map's records are sorted as they are, and are neither the stage's last nor on their way to a table.
    pub fn shuffles_records(&self) -> bool {
        self.assignment.reduces > 0 && self.shuffle_form() != Form::Table
    }

    /// The form in which a map's records leave the mapper, or the step that converts them. A table's rows are JSON.
    pub fn form_after_map(&self) -> Form {
        match self.input.mapped_form() {
            _ if self.shuffles_records() => self.shuffle_form(),
            Form::Table => Form::Text,
            form => form,
        }
    }

    pub fn reading(&self) -> Reading<'_> {
        let Workspace { scratch, memory, .. } = &self.workspace;
        Reading { input: self.input, is_staged_by_0_1: self.stage.is_staged_by_0_1, scratch, memory: *memory }
    }

    /// Those of the files of the input with this index, if they are read as one table.
    pub fn fixed_columns(&self, input: usize) -> Option<&SchemaRef> {
        self.assignment.columns.get(input)?.as_ref().map(|stored| &stored.0)
    }

    /// Whether its records go to standard output, in place of the output and the result.
    pub fn prints(&self) -> bool {
        matches!(self.assignment.work, Work::Print)
    }

    pub fn writes_result(&self) -> bool {
        self.stage.keeps_result && !self.only_copies() && !self.prints()
    }

    pub fn only_copies(&self) -> bool {
        self.stage.only_copies(self.round())
    }

    /// The output that this attempt's round writes.
    pub fn output(&self) -> Option<&'a Output> {
        self.stage.output_of(self.round())
    }

    /// A part that is copied from a result keeps the number of the task that wrote it, even if others were skipped.
    pub fn part_number(&self) -> u32 {
        let copied = self.assignment.result_pieces.first().filter(|_| self.only_copies());
        copied.map_or(self.assignment.attempt, |piece| piece.attempt).task.index
    }

    pub fn working_dir(&self) -> PathBuf {
        self.folder.path().join("work")
    }

    pub fn extra_files_dir(&self) -> PathBuf {
        self.folder.path().join("output")
    }

    pub fn temp_dir(&self) -> PathBuf {
        self.folder.path().join("tmp")
    }

    /// Where a step puts the records that it rejects, as lines of JSON.
    pub fn rejected_file(&self) -> PathBuf {
        self.folder.path().join("rejected")
    }

    /// Where the reader puts the rows that it rejects. It runs beside the step, so it needs a file of its own.
    pub fn bad_rows_file(&self) -> PathBuf {
        self.folder.path().join("bad-rows")
    }

    fn upload_rejected(&self) -> io::Result<Option<Box<PendingFile>>> {
        if self.input.max_bad_rows > 0 && self.bad_rows_file().try_exists()? {
            let mut rejected = fs::File::options().create(true).append(true).open(self.rejected_file())?;
            io::copy(&mut fs::File::open(self.bad_rows_file())?, &mut rejected)?;
        }
        let has_any = self.stage.rejection_limits().is_some() && self.rejected_file().try_exists()?;
        let Some(output) = self.context.job.plan.output_for_rejected(self.stage).filter(|_| has_any) else {
            return Ok(None);
        };
        let name = format!("{REJECTED}/{}.jsonl", self.assignment.attempt.task);
        self.upload(&self.rejected_file(), output, name).map(|file| Some(file.into()))
    }

    /// A guess at how much the attempt writes: as much as it reads, once that is decompressed.
    pub fn expected_size(&self) -> u64 {
        let files = self.assignment.pieces.iter().map(|(file, piece)| file.expanded(piece.length));
        let results = self.assignment.result_pieces.iter().map(|piece| piece.size);
        self.fetched_size.get().copied().unwrap_or_else(|| files.chain(results).sum())
    }

    pub fn writer(&self, target: Location, expected_size: u64) -> ObjectWriter<'_> {
        ObjectWriter::new(&self.staging, self.assignment.attempt, target, expected_size, self.transfers, &self.live)
    }

    /// Leaves a local file for the commit to publish as `name`.
    pub fn upload(&self, file: &Path, output: &Output, name: String) -> io::Result<PendingFile> {
        let mut writer = OutputFile::new(self, output, FileName::Other(name), fs::metadata(file)?.len());
        writer.take_file(file)?;
        writer.leave_pending()
    }

    /// Adds what the attempt's programs counted, and the files that they left for the output.
    pub fn complete(self, mut output: TaskOutput) -> io::Result<TaskOutput> {
        output.counters.merge(&self.live.take_counters());
        let mut extra_files = Vec::new();
        self.take_extra_files(&mut extra_files)?;
        output.files.append(&mut extra_files);
        output.rejected = self.upload_rejected()?;
        self.staging.store.add_counts_to(&mut output.counters);
        let keepable = self.keepable.into_inner().unwrap_or_else(PoisonError::into_inner);
        // Shuffled rows do not carry the names of their columns.
        if let Some(Keepable { columns, .. }) = keepable.as_ref().filter(|it| !it.columns.is_empty() && !output.reused)
        {
            output.digest = output.digest.map(|digest| Digest::of(&(digest, columns)).to_string());
        }
        let has_tolerated = output.rejected.is_some() || !output.failed_files.is_empty() || self.is_unfit.into_inner();
        output.keepable = keepable.filter(|_| !has_tolerated).map(Box::new);
        Ok(output)
    }

    /// Where a whole file is put for its mapper. It keeps its name, since programs go by suffixes.
    pub fn local_copy_of(&self, url: &str) -> PathBuf {
        let name = url.rsplit('/').next().unwrap_or(url);
        self.folder.path().join("input").join(&name[name.ceil_char_boundary(name.len().saturating_sub(255))..])
    }

    /// The name of a map's input, if its stage has several.
    pub fn input_name(&self) -> Option<&str> {
        self.input.name.as_deref().filter(|_| self.assignment.attempt.task.kind == TaskKind::Map)
    }
}
