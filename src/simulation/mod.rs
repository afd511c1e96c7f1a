//! Seeded simulation of whole jobs, in virtual time.
//!
//! Real: the operator's decisions, the AppMaster, the scheduler, the journal, claims, uploads, the commit and cleanup.
//! Fake: the store, the network, pods and the work itself. A seed picks the jobs, the fault rates and the faults.

mod check;
mod cluster;
mod faults;
mod pods;
mod store;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use cluster::Job;
use faults::Faults;
use futures::future::join_all;
use serde_json::json;
use store::World;
use tokio::time::{sleep, timeout};

use crate::{api::Phase, model::Reason};

/// Once the faults are lifted, everything must be over within this time.
const PATIENCE: Duration = Duration::from_secs(3600);

/// Returns the broken rule, if any, and otherwise a digest of all that happened.
fn simulate(seed: u64, fencing: bool) -> Result<String, String> {
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let world = Arc::new(World::new(Faults::pick(), fencing));
    let story = || tokio::task::LocalSet::new().block_on(&runtime, story(&world));
    let ending = catch_unwind(AssertUnwindSafe(story)).unwrap_or(Err("a panic".into()));
    let digest = world.verdict()?;
    ending.map(|()| digest)
}

async fn story(world: &Arc<World>) -> Result<(), String> {
    let names = &["first", "second"][..if fastrand::u8(..4) == 0 { 2 } else { 1 }];
    let maps = fastrand::usize(..6);
    let overwrite = fastrand::bool();
    world.populate(maps, overwrite && fastrand::bool());
    let spec = |_| {
        let task = json!({"builtin": "identity", "parallelism": fastrand::u8(1..4), "maxAttempts": 100});
        let mut reduce = task.clone();
        (reduce["tasks"], reduce["slowStart"]) = (fastrand::u8(1..4).into(), fastrand::f64().into());
        json!({
            "input": {"paths": Vec::from_iter((maps > 0).then_some("s3://bucket/in")), "splitSize": 10},
            "output": {"path": store::OUTPUT, "mode": if overwrite { "Overwrite" } else { "ErrorIfExists" }},
            "map": task,
            "reduce": (fastrand::u8(..4) > 0).then_some(reduce),
            "appMaster": {"maxAttempts": fastrand::choice([1, 2, 100])},
            "taskTimeout": "60s",
            "mergeShuffle": fastrand::u8(..3) == 0,
            "uber": fastrand::u8(..6) == 0,
            "podReuse": fastrand::u8(..4) > 0,
        })
    };
    let jobs: Vec<_> = names.iter().map(|name| Rc::new(Job::new(world.clone(), name, spec(name)))).collect();
    let operate = || async {
        let all_at_rest = join_all(jobs.iter().map(|job| job.operate()));
        timeout(PATIENCE, all_at_rest).await.map(drop).map_err(|_| format!("no progress: {jobs:?}"))
    };
    let storm = Duration::from_secs(fastrand::u64(5..120));
    let lift = world.clone();
    tokio::task::spawn_local(async move {
        sleep(storm).await;
        lift.calm_down();
    });
    operate().await?;

    world.calm_down();
    for job in jobs.iter().filter(|job| job.status().phase() != Phase::Succeeded) {
        job.rerun();
    }
    operate().await?;
    for job in jobs.iter().filter(|job| !job.is_deleted()) {
        let failure = job.status().failure.map(|failure| failure.reason);
        if failure.is_some() && (failure != Some(Reason::OutputExists) || !world.has_output() || overwrite) {
            return Err(format!("a run with no faults failed: {job:?}"));
        }
    }
    // Whoever is still frozen wakes up, and must do no harm.
    sleep(2 * faults::LONGEST_PAUSE).await;
    world.check_leftovers(names.len() > 1)
}

/// The first seed found to break a rule.
fn search(seeds: std::ops::Range<u64>) -> Option<(u64, String)> {
    let next = AtomicU64::new(seeds.start);
    let worker = || {
        let ours = std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|seed| *seed < seeds.end);
        let found = ours.filter_map(|seed| Some((seed, simulate(seed, true).err()?))).next();
        next.store(seeds.end, Relaxed);
        found
    };
    std::thread::scope(|scope| {
        let threads = std::thread::available_parallelism().unwrap().get();
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(worker)).collect();
        threads.into_iter().filter_map(|thread| thread.join().unwrap()).min()
    })
}

#[test]
fn every_seed_keeps_the_guarantees() {
    let setting = |name| std::env::var(name).ok().map(|text: String| text.parse::<u64>().expect("a number"));
    let seeds = setting("KMR_SEED").map_or(0..setting("KMR_SEEDS").unwrap_or(2000), |seed| seed..seed + 1);
    if let Some((seed, rule)) = search(seeds) {
        panic!("{rule}\nfor a trace: KMR_SEED={seed} cargo test --lib every_seed");
    }
}

#[test]
fn the_checker_catches_the_protocol_without_fencing() {
    let is_unsafe = |seed: &u64| simulate(*seed, false).is_err_and(|rule| rule.starts_with("unsafe:"));
    let seed = (0..2000).find(is_unsafe).expect("a broken guarantee");
    simulate(seed, true).unwrap();
}

#[test]
fn a_seed_always_tells_the_same_story() {
    let stories = || (0..20).map(|seed| simulate(seed, true).unwrap()).collect::<Vec<_>>();
    let first = stories();
    assert_eq!(first, stories());
    assert_ne!(first[0], first[1]);
}
