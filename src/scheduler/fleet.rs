//! Workers: how many there should be, where, and what their pods' troubles mean.

use super::{Action, JobState, Pooling, Scheduler, attempts::Attempt, suggests_lack_of_memory};
use crate::model::{Failure, Millis, Reason, Role, TaskKind, WorkerId};

/// More pods than this that are not yet running would only crowd the cluster's scheduler.
const MAX_STARTING: usize = 64;
const MAX_FAILED_STARTS: u32 = 10;
/// How long maps wait for quota before reducers must make room, and again before more of them must.
const STARVATION: Millis = 5_000;
/// How long maps wait for a node before reducers must make room. An autoscaler usually brings one sooner.
const NODE_ON_ITS_WAY: Millis = 180_000;
/// How long maps must have had room before reducers that made way for them may start again.
const RESPITE: Millis = 60_000;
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

/// What makes one pod of a role unlike another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PodShape {
    pub memory: u64,
    revision: (u64, u64),
}

#[derive(Debug)]
pub enum WorkerState {
    /// It has not asked for work yet.
    Starting(PodState),
    Idle,
    Busy(Attempt),
}

#[derive(Debug)]
pub struct Worker {
    pub state: WorkerState,
    pub shape: PodShape,
    pub node: Option<String>,
    pub heard_at: Millis,
    pub used: bool,
    /// The nodes that its pod was told to keep off.
    avoids: Vec<String>,
}

impl Worker {
    pub fn attempt(&self) -> Option<&Attempt> {
        if let WorkerState::Busy(attempt) = &self.state { Some(attempt) } else { None }
    }

    pub fn is_ready(&self) -> bool {
        !matches!(self.state, WorkerState::Starting(_))
    }

    fn lacks_a_node(&self) -> bool {
        matches!(self.state, WorkerState::Starting(PodState::Stuck(Failure { reason: Reason::Unschedulable, .. })))
    }

    fn lacks_room(&self) -> bool {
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

    fn dismiss(&mut self, workers: Vec<WorkerId>, why: &str, now: Millis) {
        workers.into_iter().for_each(|id| self.remove_worker(id, Failure::new(Reason::Superseded, why), now));
    }

    pub(super) fn memory(&self, kind: TaskKind) -> u64 {
        let policy = self.policy.stage(kind);
        self.stage(kind).raised_memory.min(policy.max_memory).max(policy.memory)
    }

    fn shape(&self, role: Role) -> PodShape {
        let map = self.policy.map.revision;
        let reduce = self.policy.reduce.revision;
        let (memory, revision) = match role {
            Role::Map => (self.memory(TaskKind::Map), (map, 0)),
            Role::Reduce => (self.memory(TaskKind::Reduce), (0, reduce)),
            Role::Uber => (self.memory(TaskKind::Map).max(self.memory(TaskKind::Reduce)), (map, reduce)),
        };
        PodShape { memory, revision }
    }

    /// Whether a worker should take no further attempt.
    pub(super) fn is_outdated(&self, id: WorkerId) -> bool {
        self.workers.get(&id).is_some_and(|worker| {
            worker.shape != self.shape(id.role)
                || worker.used && !self.policy.pod_reuse
                || worker.node.as_ref().is_some_and(|node| self.nodes.avoided().contains(node))
        })
    }

    fn pool(&self, role: Role) -> impl DoubleEndedIterator<Item = (WorkerId, &Worker)> {
        self.workers.iter().filter(move |(id, _)| id.role == role).map(|(&id, worker)| (id, worker))
    }

    fn due_role(&self) -> Role {
        match (self.policy.pooling, self.due()) {
            (Pooling::Shared(_), _) => Role::Uber,
            (Pooling::Separate, TaskKind::Map | TaskKind::Merge) => Role::Map,
            (Pooling::Separate, TaskKind::Reduce) => Role::Reduce,
        }
    }

    /// What keeps the work that is due from having any worker.
    pub(super) fn obstacle(&self) -> Option<&PodState> {
        let states = self.pool(self.due_role()).map(|(_, worker)| match &worker.state {
            WorkerState::Starting(state) => Some(state),
            _ => None,
        });
        // A pod that exists and is stuck says more than the quota that it takes from the others.
        let rank = |state: &&PodState| match state {
            PodState::Stuck(_) => 0,
            PodState::Alive => 1,
            _ => 2,
        };
        states.collect::<Option<Vec<_>>>()?.into_iter().min_by_key(rank)
    }

    pub(super) fn watch_for_stall(&mut self, now: Millis) {
        let limit = self.policy.startup_timeout;
        let failure = match self.obstacle() {
            Some(PodState::Stuck(failure)) => failure.clone(),
            Some(PodState::Alive) => Failure::new(
                Reason::StartupTimeout,
                "it never reached the AppMaster; check the pod's Events, and that no NetworkPolicy is in the way",
            ),
            _ => return self.stalled_since = None,
        };
        if now - *self.stalled_since.get_or_insert(now) > limit {
            let message = format!("no {} pod started in {}s: {failure}", self.due_role().name(), limit / 1000);
            self.fail(Failure { message, ..failure });
        }
    }

    pub(super) fn scale(&mut self, now: Millis) {
        let unwanted = self.workers.iter().filter(|&(&id, worker)| worker.attempt().is_none() && self.is_outdated(id));
        self.dismiss(unwanted.map(|(&id, _)| id).collect(), "its worker was retired", now);
        self.replace_pods_that_avoid_in_vain(now);
        if let Pooling::Shared(size) = self.policy.pooling {
            let open = |kind| self.stage(kind).len() - self.stage(kind).finished;
            return self.resize(Role::Uber, size.min(TaskKind::ALL.map(open).into_iter().max().unwrap_or(0)), now);
        }
        self.resize(Role::Map, self.demand(self.due_of_map_workers()), now);
        self.preempt_reducers(now);
        let maps_lack_room = self.pool(Role::Map).any(|(_, worker)| worker.lacks_room());
        if maps_lack_room {
            self.maps_lacked_room_at = now;
        }
        self.preempted_at.take_if(|_| now - self.maps_lacked_room_at >= RESPITE);
        let maps_lack_room = maps_lack_room || self.preempted_at.is_some();
        let too_early = (self.sources().finished as f64) < self.policy.slow_start * self.sources().len() as f64;
        let reducers = match self.demand(TaskKind::Reduce) {
            all if self.maps_are_done() || !(maps_lack_room || too_early) => all,
            _ => 0,
        };
        self.resize(Role::Reduce, reducers, now);
    }

    fn demand(&self, kind: TaskKind) -> usize {
        (self.stage(kind).backlog() + self.stage(kind).running).min(self.policy.stage(kind).parallelism)
    }

    /// Karpenter adds no node for a pod that names nodes to avoid, whether by label or by field.
    fn replace_pods_that_avoid_in_vain(&mut self, now: Millis) {
        let in_vain = self.workers.iter().filter(|(_, worker)| {
            !worker.avoids.is_empty() && worker.lacks_a_node() && now - worker.heard_at >= AVOIDANCE_PATIENCE
        });
        let in_vain: Vec<_> = in_vain.map(|(&id, _)| id).collect();
        self.launches_anywhere += in_vain.len();
        self.dismiss(in_vain, "its pod found no node", now);
    }

    /// Reducers cannot finish before the maps do, so they must not hold all the room.
    fn preempt_reducers(&mut self, now: Millis) {
        let mut maps = self.pool(Role::Map).map(|(_, worker)| worker).peekable();
        let waited = |since: Millis| now - since >= STARVATION;
        // The job must not fail for want of a pod while its own reducers hold the room.
        let node_patience = NODE_ON_ITS_WAY.min(self.policy.startup_timeout / 4);
        let is_starved = |worker: &Worker| match self.stalled_since {
            Some(since) if worker.lacks_a_node() => now - since >= node_patience,
            _ => !worker.lacks_a_node() && worker.lacks_room() && waited(worker.heard_at),
        };
        let starved = maps.peek().is_some() && maps.all(is_starved);
        drop(maps);
        let reducers: Vec<_> = self.pool(Role::Reduce).rev().map(|(id, _)| id).collect();
        if starved && !reducers.is_empty() && self.preempted_at.is_none_or(waited) {
            self.preempted_at = Some(now);
            self.dismiss(reducers[..reducers.len().div_ceil(2)].to_vec(), "it had to make room for maps", now);
        }
    }

    /// Never interrupts an attempt.
    fn resize(&mut self, role: Role, wanted: usize, now: Millis) {
        debug_assert_eq!(self.state, JobState::Running);
        let present = self.pool(role).count();
        let mut spare: Vec<_> = self.pool(role).rev().filter(|(_, worker)| worker.attempt().is_none()).collect();
        spare.sort_by_key(|(_, worker)| (worker.is_ready(), !worker.lacks_room()));
        let starting = spare.iter().filter(|(_, worker)| !worker.is_ready()).count();
        let surplus = spare.iter().take(present.saturating_sub(wanted)).map(|(id, _)| *id).collect();
        self.dismiss(surplus, "its worker was not needed", now);

        for _ in 0..wanted.saturating_sub(present).min(MAX_STARTING.saturating_sub(starting)) {
            let id = WorkerId { role, epoch: self.epoch, number: self.workers_launched };
            self.workers_launched += 1;
            let state = WorkerState::Starting(PodState::Alive);
            let shape = self.shape(role);
            let avoid = if self.launches_anywhere > 0 { Vec::new() } else { self.nodes.avoided() };
            self.launches_anywhere = self.launches_anywhere.saturating_sub(1);
            let avoids = avoid.clone();
            self.workers.insert(id, Worker { state, shape, node: None, heard_at: now, used: false, avoids });
            self.actions.push_back(Action::Launch { worker: id, shape, avoid });
        }
    }
}
