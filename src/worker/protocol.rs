//! What workers and their AppMaster say to each other. Every request may be repeated.

use std::{ops::Range, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

pub use crate::model::Boundaries;
use crate::{
    engine::splits::{InputFile, Piece},
    model::{AttemptId, Failure, Heartbeat, ShuffleOutput, TaskOutput, WorkerId},
};

/// The AppMaster answers within this time, even if it has no news.
pub const LONG_POLL: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Reports how the last attempt ended, and asks for another.
    Next {
        worker: WorkerId,
        finished: Option<Box<(AttemptId, Result<TaskOutput, Failure>)>>,
    },
    Heartbeat {
        worker: WorkerId,
        attempt: AttemptId,
        heartbeat: Heartbeat,
    },
    /// Asks for a reducer's share of the maps that finished after the first `from`.
    MapOutputs {
        reducer: AttemptId,
        from: usize,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Run(Assignment),
    MapOutputs {
        outputs: Vec<MapOutput>,
        complete: bool,
    },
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
    /// A map's input.
    pub pieces: Vec<(InputFile, Piece)>,
    pub boundaries: Arc<Boundaries>,
    /// A merge's input, in the order of the maps.
    pub to_merge: Vec<(AttemptId, ShuffleOutput)>,
    /// Whether to fill in [`ShuffleOutput::partition_ends`].
    pub report_offsets: bool,
}

impl Assignment {
    /// Which of the job's inputs a map reads. A split never has two.
    pub fn input(&self) -> usize {
        self.pieces.first().map_or(0, |(file, _)| file.input)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MapOutput {
    pub attempt: AttemptId,
    pub widest_block: u64,
    pub place: Place,
}

/// Where a reducer's segment is, in a map's object.
#[derive(Debug, Serialize, Deserialize)]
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
