//! Plays the scheduler's driver and its workers.

mod graphs;
mod losses;
mod one_stage;
mod slots;

use super::*;
use crate::model::*;

const GI: u64 = 1 << 30;

fn policy(stages: usize) -> Policy {
    let tasks = TaskPolicy {
        parallelism: 2,
        slots: 1,
        max_attempts: 4,
        max_failed_percent: 0,
        runs_user_code: true,
        speculative: true,
        memory: GI,
        max_memory: GI,
        revision: 0,
    };
    let stage = StagePolicy {
        map: tasks.clone(),
        reduce: TaskPolicy { revision: 1, ..tasks },
        pooling: Pooling::Separate,
        shared_revision: 2,
        slow_start: 0.05,
    };
    Policy {
        stages: vec![stage; stages],
        max_workers: usize::MAX,
        pod_reuse: true,
        task_timeout: Some(600_000),
        startup_timeout: 600_000,
    }
}

/// A stage with one input: the stage at that place, or else a file.
fn stage(name: &str, input: Option<usize>) -> StageShape {
    let files = Vec::from_iter(input.is_none().then_some(1));
    StageShape { name: name.parse().unwrap(), inputs: vec![input], file_splits: [files, vec![]], ..Default::default() }
}

/// Its journal is durable at once. A round has a map for each share of a result, and a merge for every 20 maps.
struct Job {
    scheduler: Scheduler,
    graph: Graph,
    reduces: u32,
    now: Millis,
    /// Each with its memory, and the nodes that it avoids.
    pods: BTreeMap<WorkerId, (u64, Vec<String>)>,
    launched: usize,
    running: BTreeMap<WorkerId, AttemptId>,
    journal: Vec<Change>,
    /// The objects in staging.
    objects: BTreeMap<AttemptId, TaskOutput>,
}

impl Job {
    fn start(maps: usize, reduces: u32, change: impl FnOnce(&mut Policy)) -> Self {
        Self::recover(maps, reduces, change, Vec::new())
    }

    fn recover(maps: usize, reduces: u32, change: impl FnOnce(&mut Policy), journal: Vec<Change>) -> Self {
        let only = StageShape { file_splits: [vec![1; maps], vec![]], ..stage("", None) };
        Self::of_graph(Graph { stages: vec![only], ..Graph::default() }, reduces, change, journal)
    }

    fn of_stages(stages: Vec<StageShape>, reduces: u32, change: impl FnOnce(&mut Policy)) -> Self {
        Self::of_graph(Graph { stages, ..Graph::default() }, reduces, change, Vec::new())
    }

    fn of_graph(graph: Graph, reduces: u32, change: impl FnOnce(&mut Policy), journal: Vec<Change>) -> Self {
        let mut policy = policy(graph.stages.len());
        change(&mut policy);
        let mut scheduler = Scheduler::new(journal.len() as u64, policy);
        scheduler.init(graph.clone());
        let start = journal.iter().rposition(|change| matches!(change, Change::Checkpoint(_))).unwrap_or(0);
        for change in &journal[start..] {
            scheduler.replay(serde_json::from_str(&serde_json::to_string(change).unwrap()).unwrap());
        }
        scheduler.set_up();
        scheduler.start();
        let mut job = Self {
            scheduler,
            graph,
            reduces,
            now: 0,
            pods: BTreeMap::new(),
            launched: 0,
            running: BTreeMap::new(),
            journal,
            objects: BTreeMap::new(),
        };
        job.settle();
        job
    }

    /// A new AppMaster, which finds the first `changes` of this one's journal.
    fn successor(&self, changes: usize) -> Self {
        let policy = |policy: &mut Policy| *policy = self.scheduler.policy.clone();
        let mut next = Self::of_graph(self.graph.clone(), self.reduces, policy, self.journal[..changes].to_vec());
        next.objects = self.objects.clone();
        next
    }

    fn settle(&mut self) {
        self.scheduler.settle(self.now);
        while let Some(action) = self.scheduler.poll_action() {
            match action {
                Action::Launch { worker, memory, avoid, .. } => {
                    self.launched += 1;
                    self.pods.insert(worker, (memory, avoid));
                }
                Action::Remove(worker) => drop((self.pods.remove(&worker), self.running.remove(&worker))),
                Action::Journal(change) => {
                    self.journal.push(change.clone());
                    self.scheduler.journaled(change);
                }
                Action::Plan(request) => self.scheduler.planned(request.ticket, Ok(self.plan(&request)), self.now),
                Action::Verify(group, objects) => {
                    let mut attempts = Vec::from_iter(objects.iter().map(|object| object.attempt));
                    attempts.retain(|attempt| !self.objects.contains_key(attempt));
                    self.scheduler.verified(group, Loss { attempts, cause: corrupt() }, self.now);
                }
                Action::Delete(attempts) => self.objects.retain(|attempt, _| !attempts.contains(attempt)),
            }
            self.scheduler.settle(self.now);
        }
    }

    fn plan(&self, PlanRequest { round, results, .. }: &PlanRequest) -> RoundPlan {
        let shape = self.graph.stages.iter().find(|shape| shape.name == round.stage).unwrap();
        let copies = shape.copies_in(*round);
        let file_splits = if copies { 0 } else { shape.file_splits[usize::from(round.number > 1)].len() as u32 };
        let splits = results.iter().flat_map(|(input, shares)| {
            shares.iter().map(|(attempt, _)| ResultSplit { input: *input, size: 1, pieces: vec![(attempt.task, 0..1)] })
        });
        RoundPlan {
            id: *round,
            file_splits,
            result_splits: splits.collect(),
            reduces: if copies { 0 } else { self.reduces },
            maps_per_merge: (file_splits >= 20).then_some(20),
            boundaries: Default::default(),
            slicing: None,
        }
    }

    fn records(&self) -> Vec<&AttemptRecord> {
        self.journal
            .iter()
            .filter_map(|change| if let Change::Attempt(it) = change { Some(&**it) } else { None })
            .collect()
    }

    /// How many objects the first reducer is told of, and whether those are all.
    fn to_fetch(&self) -> (usize, bool) {
        let news = self.scheduler.to_fetch("r-000000".parse().unwrap(), 0, usize::MAX).unwrap();
        (news.outputs.len(), news.is_complete)
    }

    fn pods(&self, role: Role) -> Vec<WorkerId> {
        self.pods.keys().copied().filter(|id| id.role == role).collect()
    }

    /// Gives work to the first worker of the role that has none.
    fn assign(&mut self, role: Role) -> (WorkerId, AttemptId) {
        let worker = *self.pods(role).iter().find(|id| !self.running.contains_key(id)).expect("a free worker");
        let Next::Run(attempt) = self.scheduler.next(worker, 0, self.now) else { panic!("{worker} got no work") };
        self.running.insert(worker, attempt);
        (worker, attempt)
    }

    fn end(&mut self, given: (WorkerId, AttemptId), result: Result<(), Reason>) {
        let output = self.output(given.1, "same".into());
        self.report(given, result.map(|()| output).map_err(|reason| Failure::new(reason, "why")));
    }

    fn output(&self, attempt: AttemptId, digest: String) -> TaskOutput {
        let has_reducers = self.scheduler.round(attempt.task.round).is_some_and(|round| round.reduces > 0);
        let shuffles = has_reducers && attempt.task.kind != TaskKind::Reduce;
        let mut counters = Counters::default();
        counters.add("Test", "tasks", 1);
        // The second round is the last to count this.
        counters.add("Test", "moved", i64::from(attempt.task.round.number < 3));
        let result = (!shuffles).then(|| ResultOutput {
            ends: vec![1],
            sizes: vec![1],
            widest_block: 1,
            ..ResultOutput::default()
        });
        TaskOutput {
            counters,
            shuffle: shuffles.then(Default::default),
            result,
            digest: Some(digest),
            ..Default::default()
        }
    }

    fn report(&mut self, (worker, attempt): (WorkerId, AttemptId), result: Result<TaskOutput, Failure>) {
        self.running.remove(&worker);
        if let Ok(output) = &result {
            assert!(self.objects.insert(attempt, output.clone()).is_none(), "{attempt} wrote over its namesake");
        }
        self.scheduler.finish(worker, attempt, result, self.now);
        self.settle();
    }

    fn run_one(&mut self, role: Role, result: Result<(), Reason>) -> AttemptId {
        let given = self.assign(role);
        self.end(given, result);
        given.1
    }

    /// The attempts whose objects a task reads. `None` while a reducer must wait for more.
    fn sources(&self, task: TaskId) -> Option<Vec<AttemptId>> {
        if task.kind == TaskKind::Reduce {
            let news = self.scheduler.to_fetch(task, 0, usize::MAX).unwrap();
            return news.is_complete.then(|| news.outputs.iter().map(|(attempt, _)| *attempt).collect());
        }
        let round = self.scheduler.round(task.round).unwrap();
        let split = task.index.checked_sub(round.file_splits).and_then(|index| round.result_splits.get(index as usize));
        let sources = split.into_iter().flat_map(|split| &split.pieces);
        Some(sources.map(|(source, _)| self.scheduler.output(*source).unwrap().0).collect())
    }

    /// Ends one attempt as a worker would. `digest` is given the attempt and what it read. Returns it if it succeeded.
    fn step(&mut self, digest: &mut impl FnMut(AttemptId, &[AttemptId]) -> String) -> Option<AttemptId> {
        for worker in Vec::from_iter(self.pods.keys().copied()) {
            let Next::Run(attempt) = self.scheduler.next(worker, 0, self.now) else { continue };
            self.running.insert(worker, attempt);
            let Some(sources) = self.sources(attempt.task) else { continue };
            let result = match sources.iter().find(|source| !self.objects.contains_key(source)) {
                Some(&source) => Err(Failure { damaged_source: Some(source.into()), ..corrupt() }),
                None => Ok(self.output(attempt, digest(attempt, &sources))),
            };
            let succeeded = result.is_ok().then_some(attempt);
            self.report((worker, attempt), result);
            return succeeded;
        }
        panic!("no worker can get on");
    }

    /// Works until the task has succeeded, or until there is a verdict. Returns the tasks that succeeded, in order.
    fn run_until(&mut self, last: &str, mut digest: impl FnMut(AttemptId) -> String) -> Vec<String> {
        let mut succeeded: Vec<String> = Vec::new();
        while self.scheduler.verdict().is_none() && succeeded.last().is_none_or(|task| task != last) {
            succeeded.extend(self.step(&mut |attempt, _| digest(attempt)).map(|attempt| attempt.task.to_string()));
        }
        succeeded
    }

    fn run_all(&mut self, digest: impl FnMut(AttemptId) -> String) -> Vec<String> {
        self.run_until("", digest)
    }

    fn set_pods(&mut self, role: Role, state: PodState) {
        self.pods(role).into_iter().for_each(|id| self.scheduler.pod_changed(id, None, state.clone(), self.now));
        self.settle();
    }

    /// Running attempts say that they are alive, and get nowhere.
    fn wait(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.now += 1000;
            for (&worker, &attempt) in &self.running {
                self.scheduler.heartbeat(worker, attempt, Heartbeat::default(), self.now);
            }
            self.settle();
        }
    }

    fn failure(&self) -> Failure {
        self.scheduler.verdict().expect("a verdict").expect_err("a failure")
    }

    fn tasks_counted(&self) -> Option<i64> {
        self.scheduler.results().counters.get("Test", "tasks")
    }
}

fn corrupt() -> Failure {
    Failure::new(Reason::CorruptShuffle, "why")
}

/// The digest of a program that gives the same output on each attempt.
fn same(_: AttemptId) -> String {
    "same".into()
}

/// The digest of a program that draws random numbers.
fn random(attempt: AttemptId) -> String {
    attempt.to_string()
}

fn repeating(name: &str, input: Option<usize>, while_counter: Option<&str>, max_rounds: u32) -> StageShape {
    let repeat = Repeat { while_counter: while_counter.map(|name| name.parse().unwrap()), max_rounds };
    StageShape { repeat: Some(repeat), has_output: true, ..stage(name, input) }
}
