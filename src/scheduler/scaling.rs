//! How many workers of each kind there should be, and what to do when the cluster has no room for them.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    PodState, Pooling, Readiness, Scheduler,
    fleet::{Worker, WorkerState},
    group::Group,
    policy::Side,
    reuse::Gate,
};
use crate::model::{Failure, Millis, Reason, Role, RoundId, WorkerId};

/// More pods than this that are not yet running would only crowd the cluster's scheduler.
const MAX_STARTING: usize = 64;
/// How long tasks wait for quota before early reducers must make room, and again before more of them must.
const STARVATION: Millis = 5_000;
/// How long tasks wait for a node before early reducers must make room. An autoscaler usually brings one sooner.
const NODE_ON_ITS_WAY: Millis = 180_000;
/// How long other tasks must have had room before reducers that made way for them may start early again.
const ROOM_BEFORE_RETURN: Millis = 60_000;
/// How long a pod without work is kept for a later stage or round.
const LINGERING: Millis = 30_000;

/// Workers whose pods are alike. They serve every group that would ask for such a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pool {
    pub memory: u64,
    /// As [`super::TaskPolicy::revision`].
    revision: u64,
}

/// How many workers a pool's groups could use.
#[derive(Clone, Copy, Default)]
struct Demand {
    ready: usize,
    early: usize,
    /// The stage and the role of the first group that wants workers. New pods take their settings and name from it.
    first: Option<(usize, Role)>,
}

impl Scheduler {
    pub(super) fn memory(&self, stage: usize, side: Side) -> u64 {
        let policy = self.policy.stages[stage].side(side);
        self.stages[stage].history.raised_memory[side as usize].min(policy.max_memory).max(policy.memory)
    }

    fn pool(&self, stage: usize, role: Role) -> Pool {
        let policy = &self.policy.stages[stage];
        let memory = |side| self.memory(stage, side);
        let (memory, revision) = match role {
            Role::Map => (memory(Side::Map), policy.map.revision),
            Role::Reduce => (memory(Side::Reduce), policy.reduce.revision),
            Role::Uber => (memory(Side::Map).max(memory(Side::Reduce)), policy.shared_revision),
        };
        Pool { memory, revision }
    }

    pub(super) fn pool_of(&self, group: &Group) -> Pool {
        self.pool(group.plan.stage, group.plan.role())
    }

    fn workers_in(&self, pool: Pool) -> impl DoubleEndedIterator<Item = (WorkerId, &Worker)> {
        self.workers.iter().filter(move |(_, worker)| worker.pool == pool).map(|(&id, worker)| (id, worker))
    }

    fn demands(&self) -> BTreeMap<Pool, Demand> {
        let mut demands = BTreeMap::new();
        for group in self.groups.iter().filter(|group| !group.is_done()) {
            let pool = self.pool_of(group);
            let workers_for = |attempts: usize| attempts.div_ceil(self.slots_for(group));
            let wanted = match group.plan.shared_workers {
                _ if group.gate == Gate::Surveying { will_run: false } => 1,
                Some(workers) => workers.min(workers_for(group.len() - group.finished)),
                None => workers_for(group.backlog() + group.running).min(self.task_policy(group).parallelism),
            };
            // After an edit or a rise in memory, attempts go on in their old pods.
            let is_elsewhere = |worker: &&Worker| worker.pool != pool && worker.group() == Some(group.plan.id);
            let elsewhere = if group.running > 0 { self.workers.values().filter(is_elsewhere).count() } else { 0 };
            let wanted = wanted.saturating_sub(elsewhere);
            let demand: &mut Demand = demands.entry(pool).or_default();
            match self.readiness(group) {
                Readiness::Ready => demand.ready += wanted,
                Readiness::Early => demand.early += wanted,
                Readiness::Blocked => continue,
            }
            demand.first = demand.first.or((wanted > 0).then_some((group.plan.stage, group.plan.role())));
        }
        demands
    }

    /// The pools that groups which cannot run yet, and rounds which are not planned yet, may want.
    fn pools_for_later(&self) -> BTreeSet<Pool> {
        let blocked =
            self.groups.iter().filter(|group| !group.is_done() && self.readiness(group) == Readiness::Blocked);
        let mut pools: BTreeSet<_> = blocked.map(|group| self.pool_of(group)).collect();
        for (stage_index, stage) in self.stages.iter().enumerate() {
            if !stage.is_done && stage.latest_round().is_none_or(RoundId::is_repeated) {
                let roles = match self.policy.stages[stage_index].pooling {
                    Pooling::Separate => &[Role::Map, Role::Reduce][..],
                    Pooling::Shared(_) => &[Role::Uber],
                    Pooling::SharedIfSmall => &[Role::Map, Role::Reduce, Role::Uber],
                };
                pools.extend(roles.iter().map(|&role| self.pool(stage_index, role)));
            }
        }
        pools
    }

    /// Whether the worker runs a reducer that cannot finish before some other task does.
    fn only_waits(&self, worker: &Worker) -> bool {
        let group = worker.group().and_then(|id| self.group(id));
        group.is_some_and(|group| group.plan.fetches.is_some() && group.ready_at.is_none())
    }

    /// The workers of a pool that can serve groups that are ready, now or once their pods have started.
    fn available_in(&self, pool: Pool) -> impl Iterator<Item = &Worker> {
        self.workers_in(pool).map(|(_, worker)| worker).filter(|worker| !self.only_waits(worker))
    }

    pub(super) fn scale(&mut self, now: Millis) {
        self.dismiss_retired_workers(now);
        self.replace_pods_that_avoid_in_vain(now);
        let mut demands = self.demands();
        let lacks_room = self.workers.values().any(Worker::lacks_room)
            && demands.iter().any(|(&pool, demand)| {
                let with_room = self.available_in(pool).filter(|worker| !worker.lacks_room()).count();
                with_room < demand.ready && self.available_in(pool).any(Worker::lacks_room)
            });
        if lacks_room {
            self.lacked_room_at = now;
            self.preempt_early_reducers(&demands, now);
        }
        self.preempted_at.take_if(|_| now - self.lacked_room_at >= ROOM_BEFORE_RETURN);
        let is_crowded = lacks_room || self.preempted_at.is_some();
        let for_later = if lacks_room { BTreeSet::new() } else { self.pools_for_later() };
        self.workers.values().for_each(|worker| _ = demands.entry(worker.pool).or_default());
        for (pool, demand) in demands {
            // Reducers that wait keep their workers, so those cannot count towards the tasks that they wait for.
            let waiting = self.workers_in(pool).filter(|(_, worker)| self.only_waits(worker)).count();
            let early = if is_crowded { waiting } else { demand.early.max(waiting) };
            let wanted = (demand.ready + early).min(self.policy.max_workers);
            self.shrink(pool, wanted, for_later.contains(&pool), now);
            if let Some((stage, role)) = demand.first {
                self.grow(pool, wanted, stage, role, now);
            }
        }
    }

    /// Never interrupts an attempt.
    fn shrink(&mut self, pool: Pool, wanted: usize, is_for_later: bool, now: Millis) {
        let surplus = self.workers_in(pool).count().saturating_sub(wanted);
        if surplus == 0 {
            return;
        }
        let mut spare: Vec<_> = self.workers_in(pool).rev().filter(|(_, worker)| worker.is_idle()).collect();
        spare.sort_by_key(|(_, worker)| (worker.is_ready(), !worker.lacks_room()));
        let lingers = |worker: &Worker| is_for_later && !worker.lacks_room() && now - worker.idle_since < LINGERING;
        let unwanted = spare.iter().take(surplus).filter(|(_, worker)| !lingers(worker)).map(|(id, _)| *id).collect();
        self.dismiss(unwanted, "its worker was not needed", now);
    }

    fn grow(&mut self, pool: Pool, wanted: usize, stage: usize, role: Role, now: Millis) {
        let missing = wanted.saturating_sub(self.workers_in(pool).count());
        if missing > 0 {
            let starting = self.workers_in(pool).filter(|(_, worker)| !worker.is_ready()).count();
            (0..missing.min(MAX_STARTING.saturating_sub(starting))).for_each(|_| self.launch(pool, stage, role, now));
        }
    }

    /// Reducers cannot finish before the maps do, so they must not hold all the room.
    fn preempt_early_reducers(&mut self, demands: &BTreeMap<Pool, Demand>, now: Millis) {
        let waited = |since: Millis| now - since >= STARVATION;
        // The job must not fail for want of a pod while its own reducers hold the room.
        let node_patience = NODE_ON_ITS_WAY.min(self.policy.startup_timeout / 4);
        let is_starved = |worker: &Worker| match self.stalled_since {
            Some(since) if worker.lacks_a_node() => now - since >= node_patience,
            _ => !worker.lacks_a_node() && worker.lacks_room() && waited(worker.heard_at),
        };
        let starves = |pool| self.available_in(pool).next().is_some() && self.available_in(pool).all(is_starved);
        let any_starves = demands.iter().any(|(&pool, demand)| demand.ready > 0 && starves(pool));
        let early = self.workers.iter().rev().filter(|(_, worker)| self.only_waits(worker));
        let mut early: Vec<_> = early.map(|(&id, _)| id).collect();
        if any_starves && !early.is_empty() && self.preempted_at.is_none_or(waited) {
            self.preempted_at = Some(now);
            early.truncate(early.len().div_ceil(2));
            self.dismiss(early, "it had to make room for maps", now);
        }
    }

    /// What keeps some work that is ready from having any worker, and the role of the pod that it holds up.
    pub(super) fn obstacle(&self) -> Option<(Role, &PodState)> {
        let ready = || self.groups.iter().filter(|group| group.ready_at.is_some());
        // Room is coming for as long as other tasks of the job are on their way to finishing.
        let is_advancing = ready().any(|group| group.running > 0);
        let pools = BTreeSet::from_iter(ready().filter(|group| group.running == 0).map(|group| self.pool_of(group)));
        let unserved = pools.into_iter().filter(|&pool| !self.available_in(pool).any(Worker::is_ready));
        let held_up = unserved.flat_map(|pool| self.available_in(pool)).filter(|it| !(is_advancing && it.lacks_room()));
        let states = held_up.filter_map(|worker| match &worker.state {
            WorkerState::Starting(state) => Some((worker.role, state)),
            _ => None,
        });
        // A pod that exists and is stuck says more than the quota that it takes from the others.
        states.min_by_key(|(_, state)| match state {
            PodState::Stuck(_) => 0,
            PodState::Alive => 1,
            _ => 2,
        })
    }

    pub(super) fn watch_for_stall(&mut self, now: Millis) {
        let limit = self.policy.startup_timeout;
        let (role, failure) = match self.obstacle() {
            Some((role, PodState::Stuck(failure))) => (role, failure.clone()),
            Some((role, PodState::Alive)) => {
                let advice = "check the pod's Events, and that no NetworkPolicy is in the way";
                (role, Failure::new(Reason::StartupTimeout, format!("it never reached the AppMaster; {advice}")))
            }
            _ => return self.stalled_since = None,
        };
        if now - *self.stalled_since.get_or_insert(now) > limit {
            let message = format!("no {} pod started in {}s: {failure}", role.name(), limit / 1000);
            self.fail(Failure { message, ..failure });
        }
    }
}
