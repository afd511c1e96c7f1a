//! Drives the scheduler alone through 100,000 maps and 2,000 reducers on 1,000 pods, then recovers from its journal.

#![allow(dead_code, unused_imports, reason = "this uses only part of the modules that it borrows")]

#[path = "../src/model/mod.rs"]
mod model;
#[path = "../src/scheduler/mod.rs"]
mod scheduler;
#[path = "../src/system/mod.rs"]
mod system;

use std::{cmp::Reverse, collections::BinaryHeap, time::Instant};

use model::{AttemptId, Heartbeat, Millis, RoundPlan, TaskKind, TaskOutput, WorkerId};
use scheduler::{Action, Graph, Next, Policy, Pooling, Scheduler, StagePolicy, StageShape, TaskPolicy};

const MAPS: usize = 100_000;
/// As the plan would have it, for splits of 128Mi.
const MAPS_PER_MERGE: u32 = 64;
const REDUCES: u32 = 2000;
/// Events this close together are one batch.
const BATCH: Millis = 10;

fn new_scheduler(epoch: u64) -> Scheduler {
    let tasks = TaskPolicy {
        runs_user_code: true,
        slots: 1,
        parallelism: 1000,
        max_attempts: 4,
        max_failed_percent: 0,
        speculative: true,
        memory: 1 << 30,
        max_memory: 0,
        revision: 0,
    };
    let stage = StagePolicy {
        map: tasks.clone(),
        reduce: TaskPolicy { revision: 1, ..tasks },
        pooling: Pooling::Separate,
        shared_revision: 0,
        slow_start: 1.0,
    };
    let policy = Policy {
        stages: vec![stage],
        max_workers: usize::MAX,
        pod_reuse: true,
        task_timeout: Some(600_000),
        startup_timeout: 600_000,
    };
    let mut scheduler = Scheduler::new(epoch, policy);
    let shape = StageShape { file_splits: [vec![128 << 20; MAPS], Vec::new()], ..StageShape::default() };
    scheduler.init(Graph { stages: vec![shape], ..Graph::default() });
    scheduler
}

fn output(attempt: AttemptId) -> TaskOutput {
    let mut output = TaskOutput::default();
    ["MAP_INPUT_RECORDS", "MAP_OUTPUT_RECORDS", "MAP_OUTPUT_BYTES"]
        .into_iter()
        .for_each(|name| output.counters.count(name, 1 << 20));
    output.shuffle = (attempt.task.kind != TaskKind::Reduce).then(Box::default);
    output
}

/// Each attempt takes 5 to 10 s, with a heartbeat every second. Returns the journal.
fn run() -> Vec<String> {
    let mut scheduler = new_scheduler(0);
    let mut journal = Vec::new();
    let mut random = fastrand::Rng::with_seed(1);
    // When each worker next speaks, and its attempt with the time that it ends.
    let mut calls = BinaryHeap::<Reverse<(Millis, WorkerId, Option<(AttemptId, Millis)>)>>::new();
    scheduler.set_up();
    scheduler.start();
    for now in (0..).step_by(BATCH as usize) {
        while let Some(&Reverse((at, worker, running))) = calls.peek().filter(|Reverse((at, ..))| *at <= now) {
            calls.pop();
            if let Some((attempt, end)) = running.filter(|(_, end)| at < *end) {
                let heartbeat =
                    Heartbeat { progress: 1.0 - (end - at) as f32 / 1e4, activity: at, ..Heartbeat::default() };
                scheduler.heartbeat(worker, attempt, heartbeat, now);
                calls.push(Reverse((end.min(at + 1000), worker, running)));
                continue;
            }
            running.inspect(|&(attempt, _)| scheduler.finish(worker, attempt, Ok(output(attempt)), now));
            match scheduler.next(worker, 0, now) {
                Next::Run(id) => calls.push(Reverse((now + 1000, worker, Some((id, now + random.u64(5000..10_000)))))),
                Next::Wait => calls.push(Reverse((now + BATCH, worker, None))),
                Next::Exit => {}
            }
        }
        scheduler.settle(now);
        std::hint::black_box(scheduler.progress());
        while let Some(action) = scheduler.poll_action() {
            match action {
                Action::Launch { worker, .. } => calls.push(Reverse((now + 3000, worker, None))),
                Action::Remove(_) | Action::Verify(..) | Action::Delete(_) => {}
                Action::Plan(request) => {
                    let maps_per_merge = Some(MAPS_PER_MERGE);
                    let plan =
                        RoundPlan { file_splits: MAPS as u32, reduces: REDUCES, maps_per_merge, ..Default::default() };
                    scheduler.planned(request.ticket, Ok(plan), now);
                }
                Action::Journal(change) => {
                    journal.push(serde_json::to_string(&change).unwrap());
                    scheduler.journaled(change);
                }
            }
        }
        if let Some(verdict) = scheduler.verdict() {
            verdict.unwrap();
            println!("{} attempts in {} s of virtual time", journal.len() - 1, now / 1000);
            break;
        }
    }
    journal
}

fn main() {
    let began = Instant::now();
    let journal = run();
    println!("scheduling: {:.2} s on one thread", began.elapsed().as_secs_f64());

    let began = Instant::now();
    let mut successor = new_scheduler(1);
    journal.iter().for_each(|record| successor.replay(serde_json::from_str(record).unwrap()));
    successor.set_up();
    successor.start();
    successor.settle(0);
    assert_eq!(successor.verdict(), Some(Ok(())));
    let size = journal.iter().map(String::len).sum::<usize>() >> 20;
    println!("recovery from {size} MiB of journal: {:.2} s", began.elapsed().as_secs_f64());

    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    println!(
        "peak memory, with the journal: {}",
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap().trim()
    );
}
