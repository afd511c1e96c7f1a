//! Workers, and what their pods' troubles mean.

use super::{Action, Scheduler, attempts::Attempt, scaling::Pool, suggests_lack_of_memory};
use crate::model::{Failure, Millis, Reason, Role, WorkerId};

const MAX_FAILED_STARTS: u32 = 10;
/// How long a pod that avoids some nodes waits for another.
const AVOIDANCE_PATIENCE: Millis = 60_000;

/// What a worker's pod is doing.
#[derive(Clone, Debug, PartialEq)]
pub enum PodState {
    /// On its way, or running.
    Alive,
    /// Waiting for quota or admission, which may take any time.
    Queued(String),
    /// Held up by something that may never pass.
    Stuck(Failure),
    /// Kubernetes will not create such a pod.
    Refused(Failure),
    Ended(Failure),
}

#[derive(Debug)]
pub enum WorkerState {
    /// It has not asked for work yet.
    Starting(PodState),
    Idle,
    Busy(Box<Attempt>),
}

#[derive(Debug)]
pub struct Worker {
    pub state: WorkerState,
    pub pool: Pool,
    /// What it was launched for. It may serve other groups of its pool too.
    pub role: Role,
    pub node: Option<String>,
    pub heard_at: Millis,
    /// When it was launched, or last had work.
    pub idle_since: Millis,
    pub used: bool,
    /// The nodes that its pod was told to keep off.
    avoids: Vec<String>,
}

impl Worker {
    pub fn attempt(&self) -> Option<&Attempt> {
        if let WorkerState::Busy(attempt) = &self.state { Some(attempt) } else { None }
    }

    pub fn take_attempt(&mut self, now: Millis) -> Option<Attempt> {
        self.attempt()?;
        self.idle_since = now;
        match std::mem::replace(&mut self.state, WorkerState::Idle) {
            WorkerState::Busy(attempt) => Some(*attempt),
            _ => None,
        }
    }

    pub fn become_idle(&mut self, now: Millis) {
        self.state = WorkerState::Idle;
        self.idle_since = now;
    }

    pub fn is_ready(&self) -> bool {
        !matches!(self.state, WorkerState::Starting(_))
    }

    pub fn lacks_a_node(&self) -> bool {
        matches!(self.state, WorkerState::Starting(PodState::Stuck(Failure { reason: Reason::Unschedulable, .. })))
    }

    pub fn lacks_room(&self) -> bool {
        self.lacks_a_node() || matches!(self.state, WorkerState::Starting(PodState::Queued(_)))
    }
}

impl Scheduler {
    pub fn pod_changed(&mut self, id: WorkerId, node: Option<String>, state: PodState, now: Millis) {
        let Some(worker) = self.workers.get_mut(&id) else { return };
        if let Some(node) = node {
            self.nodes.note(&node);
            if worker.avoids.contains(&node) {
                self.nodes.note_unavoidable(&node);
            }
            worker.node = Some(node);
        }
        match state {
            PodState::Refused(failure) => self.abort(failure, now),
            PodState::Ended(failure) => {
                if !worker.is_ready() && failure.reason != Reason::Disrupted {
                    self.failed_starts += 1;
                    let blamed = worker.node.iter().filter(|_| !suggests_lack_of_memory(&failure));
                    blamed.for_each(|node| self.nodes.blame(node));
                }
                self.remove_worker(id, failure.clone(), now);
                if self.failed_starts >= MAX_FAILED_STARTS {
                    let message = format!("{} pods keep ending before they start work: {failure}", id.role.name());
                    self.abort(Failure { message, ..failure }, now);
                }
            }
            waiting if !worker.is_ready() => worker.state = WorkerState::Starting(waiting),
            _ => {}
        }
    }

    pub(super) fn remove_worker(&mut self, id: WorkerId, why: Failure, now: Millis) {
        self.end_attempt(id, Err(why), now);
        if self.workers.remove(&id).is_some() {
            self.actions.push_back(Action::Remove(id));
        }
    }

    pub(super) fn remove_all_workers(&mut self, now: Millis) {
        self.dismiss(self.workers.keys().copied().collect(), "the job ended", now);
    }

    pub(super) fn dismiss(&mut self, workers: Vec<WorkerId>, why: &str, now: Millis) {
        workers.into_iter().for_each(|id| self.remove_worker(id, Failure::new(Reason::Superseded, why), now));
    }

    pub(super) fn launch(&mut self, pool: Pool, stage: usize, role: Role, now: Millis) {
        let id = WorkerId { role, epoch: self.epoch, number: self.workers_launched };
        self.workers_launched += 1;
        let avoid = if self.launches_anywhere > 0 { Vec::new() } else { self.nodes.avoided() };
        self.launches_anywhere = self.launches_anywhere.saturating_sub(1);
        let state = WorkerState::Starting(PodState::Alive);
        let avoids = avoid.clone();
        self.workers
            .insert(id, Worker { state, pool, role, node: None, heard_at: now, idle_since: now, used: false, avoids });
        self.actions.push_back(Action::Launch { worker: id, stage, memory: pool.memory, avoid });
    }

    /// Whether a worker should take no further attempt, whatever work there is.
    pub(super) fn is_retired(&self, id: WorkerId) -> bool {
        self.workers.get(&id).is_some_and(|worker| {
            worker.used && !self.policy.pod_reuse
                || worker.node.as_ref().is_some_and(|node| self.nodes.avoided().contains(node))
        })
    }

    pub(super) fn dismiss_retired_workers(&mut self, now: Millis) {
        let retired = self.workers.iter().filter(|&(&id, worker)| worker.attempt().is_none() && self.is_retired(id));
        self.dismiss(retired.map(|(&id, _)| id).collect(), "its worker was retired", now);
    }

    /// Karpenter adds no node for a pod that names nodes to avoid, whether by label or by field.
    pub(super) fn replace_pods_that_avoid_in_vain(&mut self, now: Millis) {
        let in_vain = self.workers.iter().filter(|(_, worker)| {
            !worker.avoids.is_empty() && worker.lacks_a_node() && now - worker.heard_at >= AVOIDANCE_PATIENCE
        });
        let in_vain: Vec<_> = in_vain.map(|(&id, _)| id).collect();
        self.launches_anywhere += in_vain.len();
        self.dismiss(in_vain, "its pod found no node", now);
    }
}
