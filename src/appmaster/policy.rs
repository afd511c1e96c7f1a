//! Turns a spec into the scheduler's terms.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::only_round::Plan;
use crate::{
    api::{InputFormat, InputSpec, JobSpec, Resources, TaskSpec},
    model::{Millis, Role},
    scheduler::{Policy, Pooling, StagePolicy},
};

const MAX_UBER_MAPS: usize = 9;
const MAX_UBER_INPUT: u64 = 16 << 20;

pub fn of(spec: &JobSpec, plan: &Plan, local_workers: Option<usize>) -> Policy {
    let reduce = spec.reduce.clone().unwrap_or_default();
    let stage = |task: &TaskSpec, runs_user_code: bool| {
        let resources = task.resources();
        let shared = (&spec.priority_class_name, &spec.service_account_name, &spec.image_pull_secrets, &spec.queue);
        let pod = serde_json::json!([resources, task.pod_template, task.scratch_size, shared]).to_string();
        StagePolicy {
            parallelism: task.parallelism.unwrap_or(16) as usize,
            max_attempts: task.max_attempts(),
            max_failed_percent: task.max_failed_percent.unwrap_or(0) as usize,
            runs_user_code,
            // On one machine, a second attempt would only slow the first.
            speculative: task.speculative.unwrap_or(true) && local_workers.is_none(),
            memory: resources.memory(),
            max_memory: task.max_memory.map_or(0, |size| size.0),
            revision: BuildHasherDefault::<DefaultHasher>::new().hash_one(pod),
        }
    };
    let shared_workers = local_workers.or(spec.uber.unwrap_or_else(|| is_small(spec, plan)).then_some(1));
    Policy {
        map: stage(&spec.map.task, spec.maps_run_user_code()),
        reduce: stage(if spec.reduce.is_some() { &reduce.task } else { &spec.map.task }, spec.reduces_run_user_code()),
        pooling: shared_workers.map_or(Pooling::Separate, Pooling::Shared),
        slow_start: reduce.slow_start.unwrap_or(0.05),
        pod_reuse: spec.pod_reuse(),
        task_timeout: spec.task_timeout().map(|timeout| timeout.as_millis() as Millis),
        startup_timeout: spec.pod_startup_timeout().as_millis() as Millis,
    }
}

/// A small input may still be heavy work, which a job shows by asking for several pods or splits.
fn is_small(spec: &JobSpec, plan: &Plan) -> bool {
    let asks_for_splits = |input: &InputSpec| {
        let has_heavy_records = matches!(input.format(), InputFormat::NLine | InputFormat::WholeFile);
        input.split_size.is_some() || input.max_files_per_split.is_some() || has_heavy_records
    };
    let asks_for_pods = spec.all_inputs().any(asks_for_splits)
        || spec.map.task.parallelism.is_some()
        || spec.pods_differ()
        || !spec.pod_reuse();
    !asks_for_pods
        && plan.splits().len() <= MAX_UBER_MAPS
        && plan.round.reduces <= 1
        && plan.input_size() <= MAX_UBER_INPUT
}

pub fn resources(spec: &JobSpec, role: Role) -> Resources {
    match (role, &spec.reduce) {
        (Role::Reduce, Some(reduce)) => reduce.task.resources(),
        (Role::Uber, Some(reduce)) => spec.map.task.resources().covering(&reduce.task.resources()),
        _ => spec.map.task.resources(),
    }
}
