//! Workers, and what their pods' troubles mean.

use super::{Action, Scheduler, attempts::Attempt, scaling::Pool, suggests_lack_of_memory};
use crate::model::{AttemptId, Failure, GroupId, Millis, Reason, Role, WorkerId};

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
    Ready,
}

#[derive(Debug)]
pub struct Worker {
    pub state: WorkerState,
    /// At most one for each of its slots, and all from one group.
    pub attempts: Vec<Attempt>,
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
    /// The group whose attempts it runs, unless it is idle.
    pub fn group(&self) -> Option<GroupId> {
        self.attempts.first().map(|attempt| attempt.id.task.group())
    }

    pub fn is_idle(&self) -> bool {
        self.attempts.is_empty()
    }

    pub fn attempt_mut(&mut self, id: AttemptId) -> Option<&mut Attempt> {
        self.attempts.iter_mut().find(|attempt| attempt.id == id)
    }

    pub fn take_attempt(&mut self, id: AttemptId, now: Millis) -> Option<Attempt> {
        let index = self.attempts.iter().position(|attempt| attempt.id == id)?;
        self.idle_since = now;
        Some(self.attempts.remove(index))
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
        while let Some(attempt) = self.workers.get(&id).and_then(|worker| worker.attempts.first()) {
            self.finish(id, attempt.id, Err(why.clone()), now);
        }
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
        let worker = Worker {
            state: WorkerState::Starting(PodState::Alive),
            attempts: Vec::new(),
            pool,
            role,
            node: None,
            heard_at: now,
            idle_since: now,
            used: false,
            avoids: avoid.clone(),
        };
        self.workers.insert(id, worker);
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
        let retired = self.workers.iter().filter(|&(&id, worker)| worker.is_idle() && self.is_retired(id));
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
