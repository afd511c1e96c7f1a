//! What workers and their AppMaster say to each other. Every request may be repeated.

use std::{ops::Range, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

pub use crate::model::Boundaries;
use crate::{
    engine::{
        ranges::KeyRange,
        splits::{InputFile, Piece},
        table::ipc::StoredSchema,
    },
    model::{
        AttemptId, Counters, Failure, Heartbeat, Intake, KeptName, KeptTask, ObjectId, ResultOutput, ShuffleOutput,
        Slicing, StageName, TaskOutput, WorkerId,
    },
};

/// Holds the token with which a worker's requests prove that they belong to the run.
pub const TOKEN_VARIABLE: &str = "KMR_TOKEN";
/// Holds the role and version of the process that made the pod.
pub const STARTED_BY_VARIABLE: &str = "KMR_STARTED_BY";
/// A pod has each variable that came from a Secret a second time, under a name that starts with this.
pub const SECRET_PREFIX: &str = "KMR_SECRET_";

/// The AppMaster answers within this time, even if it has no news.
pub const LONG_POLL: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Reports how the last attempt in one of a worker's slots ended, and asks for another.
    Next {
        worker: WorkerId,
        slot: u32,
        finished: Option<Box<Finished>>,
    },
    Heartbeat {
        worker: WorkerId,
        attempt: AttemptId,
        heartbeat: Heartbeat,
    },
    /// Asks for a reducer's share of the maps that finished after the cursor `from`, which starts at 0.
    ///
    /// A map that ran again may be announced twice. Both attempts then wrote the same records.
    MapOutputs {
        reducer: AttemptId,
        from: usize,
    },
    /// Asks to be the one that installs the packages with this digest. The turn lasts as long as the attempt.
    Install {
        attempt: AttemptId,
        packages: String,
    },
    /// From a driver's pod, about the job that it submits with this number.
    Child {
        number: u32,
        wish: Wish,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finished {
    pub attempt: AttemptId,
    pub result: Result<TaskOutput, Failure>,
    pub intake: Intake,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Wish {
    /// With a spec, of which the AppMaster takes only what a driver may choose.
    Submit(serde_json::Value),
    Look,
    Kill,
}

/// What a driver is told about a job that it has submitted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobView {
    pub name: String,
    pub url: Option<String>,
    /// Finished tasks and all tasks.
    pub maps: (usize, usize),
    pub reduces: (usize, usize),
    pub message: String,
    /// `None` while it runs.
    pub end: Option<Result<Counters, Failure>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Run(Box<Assignment>),
    MapOutputs {
        outputs: Vec<MapOutput>,
        /// The `from` of the next request.
        next: usize,
        complete: bool,
        /// Set if the outputs also hold keys of other reducers.
        range: Option<KeyRange>,
    },
    /// No other attempt is installing those packages.
    Install,
    Child(Box<Result<JobView, Failure>>),
    /// Nothing new. Go on, or ask again.
    Continue,
    Exit,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub attempt: AttemptId,
    pub maps: u32,
    /// How many objects a reducer reads.
    pub sources: u32,
    pub reduces: u32,
    /// Which of its stage's inputs a map reads. A split never has two.
    pub input: usize,
    /// The input of a map that reads files.
    pub pieces: Vec<(InputFile, Piece)>,
    /// The input of a map that reads a result.
    pub result_pieces: Vec<ResultPiece>,
    /// The files that are made from other stages' results, each with its name and its pieces in the order of tasks.
    pub result_files: Vec<(String, Vec<ResultPiece>)>,
    /// A worker need not keep these stages' files.
    pub finished_stages: Vec<StageName>,
    pub boundaries: Arc<Boundaries>,
    /// Set if a map or merge writes one sorted run in slices, and no partitions.
    pub slicing: Option<Slicing>,
    /// For each of the stage's inputs, the columns of its files if they are read as one table.
    pub columns: Vec<Option<StoredSchema>>,
    /// A merge's input, in the order of the maps.
    pub to_merge: Vec<(AttemptId, ShuffleOutput)>,
    /// Whether to fill in [`ShuffleOutput::partition_ends`].
    pub report_offsets: bool,
    /// The number that programs see. It is the task's index, except that under `reuse` a map's comes from its split.
    pub number: u64,
    /// How many attempts share the worker's memory.
    pub sharers: u64,
    pub work: Work,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Work {
    Run,
    /// Runs the step, and only prints its records. No AppMaster asks for this.
    Print,
    /// Runs no step, and finds what the stage's programs would have around them, such as their packages.
    Survey,
    /// Runs no step, and gives the output the files that an earlier run kept.
    Copy(Box<KeptTask>),
}

impl Assignment {
    /// One with no input.
    pub fn empty(attempt: AttemptId) -> Self {
        Self {
            attempt,
            maps: 0,
            sources: 0,
            reduces: 0,
            input: 0,
            pieces: Vec::new(),
            result_pieces: Vec::new(),
            result_files: Vec::new(),
            finished_stages: Vec::new(),
            boundaries: Arc::default(),
            slicing: None,
            columns: Vec::new(),
            to_merge: Vec::new(),
            report_offsets: false,
            number: attempt.task.index.into(),
            sharers: 1,
            work: Work::Run,
        }
    }
}

/// Neighbouring segments of one task's share of a result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResultPiece {
    pub attempt: AttemptId,
    pub kept: Option<KeptName>,
    /// Where the segments are in the attempt's object.
    pub range: Range<u64>,
    /// Where their first line would be in a text output of the attempt.
    pub offset: u64,
    /// The size of their lines, as text.
    pub size: u64,
    pub widest_block: u64,
}

impl ResultPiece {
    /// Segments that the result lacks count as empty.
    pub fn of(attempt: AttemptId, result: &ResultOutput, segments: Range<u32>) -> Self {
        let start_of = |segment: u32| result.ends.iter().take(segment as usize).next_back().copied().unwrap_or(0);
        let offset_of = |segment: u32| result.sizes.iter().take(segment as usize).sum::<u64>();
        Self {
            attempt,
            kept: result.kept,
            range: start_of(segments.start)..start_of(segments.end),
            offset: offset_of(segments.start),
            size: offset_of(segments.end) - offset_of(segments.start),
            widest_block: result.widest_block,
        }
    }

    pub fn whole(attempt: AttemptId, result: &ResultOutput) -> Self {
        Self::of(attempt, result, 0..result.ends.len() as u32)
    }

    pub fn object(&self) -> ObjectId {
        ObjectId { attempt: self.attempt, kept: self.kept }
    }

    pub fn stored_size(&self) -> u64 {
        self.range.end - self.range.start
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MapOutput {
    pub object: ObjectId,
    pub widest_block: u64,
    pub place: Place,
}

/// Where a reducer's segment is, in a map's object.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Place {
    Known(Range<u64>),
    /// The offset of the object's index, which says where.
    Indexed(u64),
}

/// A worker's line to its AppMaster.
#[async_trait]
pub trait Master: Send + Sync {
    /// Gives [`Reply::Exit`] once the AppMaster is gone for good.
    async fn call(&self, request: Request) -> Reply;
}
