//! The parts of a spec that may be edited while it runs, in the terms of the scheduler and of pods.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

use crate::{
    api::{JobSpec, TaskSpec},
    model::{Failure, Millis, Role, TaskKind, WorkerId},
    plan::{Extent, Input, Plan, Stage},
    pods::{Launch, WorkerSettings, limits::Limits},
    scheduler::{Policy, Pooling, StagePolicy, TaskPolicy},
};

const ROLES: [Role; 3] = [Role::Map, Role::Reduce, Role::Uber];

pub struct Tuning {
    job: Arc<JobSpec>,
    /// Each stage as a job of its own, in the order of the plan.
    stages: Vec<JobSpec>,
    /// By role, and then by stage.
    pods: [Vec<WorkerSettings>; 3],
    /// Set outside a cluster, where so many workers serve all stages.
    local_workers: Option<usize>,
}

impl Tuning {
    pub fn in_cluster(spec: JobSpec, limits: &Limits) -> Result<Self, Failure> {
        let stages: Vec<_> = spec.resolved_stages()?.into_iter().map(|stage| limits.fit(stage.spec)).collect();
        let mut pods = ROLES.map(|role| Vec::from_iter(stages.iter().map(|stage| WorkerSettings::of(stage, role))));
        if !spec.stages.is_empty() {
            WorkerSettings::share_binaries(pods.iter_mut().flatten().collect());
        }
        Ok(Self { job: spec.into(), stages, pods, local_workers: None })
    }

    pub fn on_this_machine(spec: JobSpec, workers: usize) -> Result<Self, Failure> {
        let mut tuning = Self { local_workers: Some(workers), ..Self::in_cluster(spec, &Limits::default())? };
        let shared = &tuning.pods[Role::Uber as usize];
        if let Some(largest) = shared.iter().max_by_key(|settings| settings.resources.memory()).cloned() {
            tuning.pods = ROLES.map(|_| vec![largest.clone(); tuning.stages.len()]);
        }
        Ok(tuning)
    }

    pub(super) fn is_local(&self) -> bool {
        self.local_workers.is_some()
    }

    pub(super) fn launch(&self, worker: WorkerId, stage: usize, memory: u64, avoid: Vec<String>) -> Launch {
        let mut settings = self.pods[worker.role as usize][stage].clone();
        settings.resources = settings.resources.with_memory(memory);
        Launch { worker, settings, avoid, image: Default::default(), reports_image: false, spec: self.job.clone() }
    }

    pub(super) fn policy(&self, plan: &Plan) -> Policy {
        Policy {
            stages: plan
                .stages
                .iter()
                .enumerate()
                .map(|(stage_index, stage)| self.stage_policy(stage_index, stage, plan.extent))
                .collect(),
            max_workers: self.local_workers.unwrap_or(usize::MAX),
            pod_reuse: self.job.pod_reuse(),
            task_timeout: self.job.task_timeout().map(|timeout| timeout.as_millis() as Millis),
            startup_timeout: self.job.pod_startup_timeout().as_millis() as Millis,
        }
    }

    fn stage_policy(&self, stage_index: usize, stage: &Stage, extent: Extent) -> StagePolicy {
        let spec = &self.stages[stage_index];
        let of_tasks = |task: &TaskSpec, kind, role| TaskPolicy {
            parallelism: task.parallelism.unwrap_or(16) as usize,
            // A step of the user's may want all the cores and memory that its pod has.
            slots: match stage.runs_user_code(kind) || !spec.pod_reuse() {
                true => 1,
                false => self.pods[role as usize][stage_index].resources.slots() as usize,
            },
            // Whoever tries a sample is waiting to see its first failure.
            max_attempts: if extent.sample.is_some() { 1 } else { task.max_attempts() },
            max_failed_percent: task.max_failed_percent.unwrap_or(0) as usize,
            runs_user_code: stage.runs_user_code(kind),
            // On one machine, a second attempt would only slow the first.
            speculative: task.speculative.unwrap_or(true) && !self.is_local(),
            memory: self.pods[role as usize][stage_index].resources.memory(),
            max_memory: task.max_memory.map_or(0, |size| size.0),
            revision: self.revision(role, stage_index),
        };
        // A small input may still be heavy work, which a stage shows by asking for several pods or splits.
        let asks_for_pods = stage.inputs.iter().any(Input::asks_for_splits)
            || spec.map.task.parallelism.is_some()
            || spec.pods_differ()
            || !spec.pod_reuse();
        let reduce = spec.reduce.as_ref();
        StagePolicy {
            map: of_tasks(&spec.map.task, TaskKind::Map, Role::Map),
            reduce: of_tasks(reduce.map_or(&spec.map.task, |reduce| &reduce.task), TaskKind::Reduce, Role::Reduce),
            pooling: match (self.local_workers, spec.uber) {
                (Some(workers), _) => Pooling::Shared(workers),
                (None, Some(true)) => Pooling::Shared(1),
                (None, None) if !asks_for_pods => Pooling::SharedIfSmall,
                _ => Pooling::Separate,
            },
            shared_revision: self.revision(Role::Uber, stage_index),
            slow_start: reduce.and_then(|reduce| reduce.slow_start).unwrap_or(0.05),
        }
    }

    fn revision(&self, role: Role, stage: usize) -> u64 {
        let job = &self.job;
        let shared =
            serde_json::json!([job.priority_class_name, job.service_account_name, job.image_pull_secrets, job.queue]);
        // Without stages, a pod does only what its role label says.
        let label = job.stages.is_empty().then_some(role);
        let pod = (self.pods[role as usize][stage].identity(), shared.to_string(), label);
        BuildHasherDefault::<DefaultHasher>::new().hash_one(pod)
    }
}
