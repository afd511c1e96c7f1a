//! A store that goes away, or answers badly.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::harness::{Fault, Test, gated::Gated};

#[test]
fn the_store_may_be_away_for_30_seconds() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let (job, gate) = gated.start_until_mid_maps(json!({}));
    let outage = test.proxy.inject(Fault::Refuse, |_| true);
    let began = Instant::now();
    gate.lift();
    job.wait_until("the outage to run its length", |_| outage.hits() > 0 && began.elapsed() >= Duration::from_secs(30));
    outage.lift();

    gated.assert_ends_like_the_calm_run(&job);
    gated.assert_early_maps_ran_once();
}

#[test]
fn the_store_may_answer_503_and_drop_replies() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let seed = fastrand::u64(..);
    println!("seed {seed}");
    let mut random = fastrand::Rng::with_seed(seed);
    let busy = test.proxy.inject(Fault::SlowDown, move |_| random.f32() < 0.1);
    // The first try of every write takes effect unacknowledged, so each create-if-absent loses to itself.
    let mut seen = HashSet::new();
    let lossy =
        test.proxy.inject(Fault::DropReply, move |request| request.is_write() && seen.insert(request.to_string()));

    gated.assert_ends_like_the_calm_run(&gated.start(json!({})));
    assert!(busy.hits() > 0 && lossy.hits() > 0);
}
