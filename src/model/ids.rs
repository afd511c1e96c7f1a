//! Names of tasks, attempts and workers.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum TaskKind {
    Map,
    /// Joins the shuffle objects of neighbouring maps, in a job with very many.
    Merge,
    Reduce,
}

impl TaskKind {
    /// In the order that they run.
    pub const ALL: [Self; 3] = [Self::Map, Self::Merge, Self::Reduce];

    fn letter(self) -> &'static str {
        ["m", "g", "r"][self as usize]
    }
}

/// Written `m-000003`, `g-000001` (for a group of maps) or `r-000000`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId {
    pub kind: TaskKind,
    pub index: u32,
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:06}", self.kind.letter(), self.index)
    }
}

impl FromStr for TaskId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (kind, index) = text.split_once('-')?;
            Some(Self {
                kind: TaskKind::ALL.into_iter().find(|known| known.letter() == kind)?,
                index: index.parse().ok()?,
            })
        };
        parse().ok_or_else(|| format!("{text:?} is not a task, such as m-000003"))
    }
}

/// Written `m-000003-e0-1`: the task, the AppMaster's epoch, and a count of the task's attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct AttemptId {
    pub task: TaskId,
    pub epoch: u64,
    pub number: u32,
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-e{}-{}", self.task, self.epoch, self.number)
    }
}

impl FromStr for AttemptId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (task, (epoch, number)) =
                text.split_once("-e").and_then(|(task, rest)| Some((task, rest.split_once('-')?)))?;
            Some(Self { task: task.parse().ok()?, epoch: epoch.parse().ok()?, number: number.parse().ok()? })
        };
        parse().ok_or_else(|| format!("{text:?} is not an attempt id"))
    }
}

impl From<AttemptId> for String {
    fn from(id: AttemptId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for AttemptId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// The kind of tasks a worker takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Role {
    Map,
    Reduce,
    /// Both: in a small job's only pod, and in a local run.
    Uber,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Map => "map",
            Self::Reduce => "reduce",
            Self::Uber => "uber",
        }
    }
}

/// Written `map-0-12`: the role, the AppMaster's epoch, and a count of its workers. Never reused within a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WorkerId {
    pub role: Role,
    pub epoch: u64,
    pub number: u32,
}

impl fmt::Display for WorkerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", self.role.name(), self.epoch, self.number)
    }
}

impl FromStr for WorkerId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let [role, epoch, number] = text.split('-').collect::<Vec<_>>()[..] else { return None };
            let role = [Role::Map, Role::Reduce, Role::Uber].into_iter().find(|known| known.name() == role)?;
            Some(Self { role, epoch: epoch.parse().ok()?, number: number.parse().ok()? })
        };
        parse().ok_or_else(|| format!("{text:?} is not a worker id"))
    }
}
