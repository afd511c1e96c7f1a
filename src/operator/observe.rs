//! Gathers the facts that a decision about a job needs.

use std::{borrow::Cow, sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::Time};
use kube::{Api, ResourceExt, api::DynamicObject};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Operator,
    kept::ROUTINE,
    lock,
    recent::{Known, Version},
    roster::Dependencies,
    secrets::RecentSecrets,
};
use crate::{
    api::{JobSpec, JobStatus, Phase, Wait, manifest::parse_without_validating, names, result_hash},
    model::{Failure, Reason},
    plan::{self, Plan},
    pods::{self, PodSummary, bounded},
    scheduler::{PodState, Progress},
    store::Location,
    system,
};

/// How long a deletion waits for a commit that only an AppMaster can finish.
const COMMIT_PATIENCE: Duration = Duration::from_secs(3600);
/// Anyone who may edit the AppMaster's pod can write its report, which status then repeats.
pub const MAX_REPORT: usize = 64 << 10;

#[derive(Clone, Debug)]
pub struct Observed {
    pub now: Timestamp,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub version: String,
    pub generation: Option<i64>,
    pub deleted_at: Option<Timestamp>,
    pub has_finalizer: bool,
    /// The runs that the kill and rerun annotations name.
    pub kill: Option<String>,
    pub rerun: Option<String>,
    /// The run whose successor reuses nothing.
    pub fresh: Option<String>,
    /// Whether `kmr backfill --force` made it.
    pub is_forced: bool,
    pub clear_cache: Option<String>,
    /// The spec, without any fields that do not parse.
    pub spec: JobSpec,
    /// An error if the spec is not valid, or if the job may not run in its namespace and so is not checked.
    pub plan: Result<Arc<Plan>, Failure>,
    pub hash: String,
    pub status: JobStatus,
    /// The pod that `status.appMaster` names, if it exists.
    pub pod: Option<AppMasterPod>,
    pub dependencies: Dependencies,
    /// Whether a driver's pod submitted the job, and has stopped since.
    pub has_lost_its_driver: bool,
    pub secrets: RecentSecrets,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AppMasterPod {
    pub version: Option<Version>,
    pub created: Timestamp,
    pub state: PodState,
    pub has_terminated: bool,
    pub report: Option<Progress>,
}

impl AppMasterPod {
    pub fn of(pod: &Pod) -> Self {
        Self {
            version: Version::of(&pod.metadata),
            created: pod.creation_timestamp().map_or_else(system::now, |time| time.0),
            state: pods::state(pod),
            has_terminated: pods::has_terminated(pod),
            report: (pod.annotations().get(names::REPORT_ANNOTATION))
                .filter(|text| text.len() <= MAX_REPORT)
                .and_then(|text| serde_json::from_str(text).ok()),
        }
    }
}

/// Parses the fields of a spec that can be parsed. One bad value must not undo the others, such as `suspend`, the
/// deadline or `storage.keepHistory`.
fn readable_part(spec: &Value) -> JobSpec {
    /// No section of a spec has this many fields.
    const MAX_FIELDS: usize = 64;
    fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
        value.as_object().into_iter().flatten().take(MAX_FIELDS)
    }
    let least = json!({"output": {"path": ""}});
    let parses = |name: &str, value: &Value| {
        let mut alone = least.clone();
        alone[name] = value.clone();
        JobSpec::deserialize(alone).is_ok()
    };
    JobSpec::deserialize(spec).unwrap_or_else(|_| {
        let mut readable = least.clone();
        for (name, value) in fields(spec) {
            if parses(name, value) {
                readable[name] = value.clone();
                continue;
            }
            for (inner, value) in fields(value).filter(|(inner, value)| parses(name, &json!({*inner: value}))) {
                readable[name][inner] = value.clone();
            }
        }
        JobSpec::deserialize(readable).unwrap_or_default()
    })
}

/// A spec whose parameters cannot be filled in is refused elsewhere, and its other fields still count.
fn with_parameters_filled(spec: JobSpec) -> JobSpec {
    match spec.filled() {
        Ok(Cow::Owned(filled)) => filled,
        _ => spec,
    }
}

impl Observed {
    pub fn of(job: &DynamicObject, now: Timestamp) -> serde_json::Result<Self> {
        let mut seen = Self::unchecked(job, now)?;
        seen.plan = parse_without_validating(&job.data["spec"]).and_then(|spec| seen.compile(&spec));
        Ok(seen)
    }

    /// A run that is staged already is spared the checks that only a new run must pass.
    fn compile(&self, spec: &JobSpec) -> Result<Arc<Plan>, Failure> {
        let plan = if self.has_begun() { plan::compile_begun(spec) } else { plan::compile(spec) }?;
        plan.check_nothing_is_local().map(|()| Arc::new(plan))
    }

    fn has_begun(&self) -> bool {
        self.status.job_digest.is_some() && self.status.hash.as_ref() == Some(&self.hash)
    }

    /// `None` if the spec must be checked again.
    fn with_same_plan(self, job: &DynamicObject, now: Timestamp) -> Option<Self> {
        let had_begun = self.has_begun();
        let seen = Self::with_spec(job, now, self.spec, self.hash).ok()?;
        // A spec that passes the checks for a new run also passes those for one that has begun.
        let has_same_checks = seen.has_begun() == had_begun || seen.has_begun() && self.plan.is_ok();
        (seen.generation == self.generation && has_same_checks).then_some(Self { plan: self.plan, ..seen })
    }

    fn unchecked(job: &DynamicObject, now: Timestamp) -> serde_json::Result<Self> {
        let spec = &job.data["spec"];
        Self::with_spec(job, now, with_parameters_filled(readable_part(spec)), result_hash(spec))
    }

    fn with_spec(job: &DynamicObject, now: Timestamp, spec: JobSpec, hash: String) -> serde_json::Result<Self> {
        let annotation = |name| job.annotations().get(name).cloned();
        let status: Option<JobStatus> = Deserialize::deserialize(&job.data["status"])?;
        Ok(Self {
            now,
            namespace: job.namespace().unwrap_or_default(),
            name: job.name_any(),
            uid: job.uid().unwrap_or_default(),
            version: job.resource_version().unwrap_or_default(),
            generation: job.metadata.generation,
            deleted_at: job.metadata.deletion_timestamp.as_ref().map(|time| time.0),
            has_finalizer: job.finalizers().iter().any(|name| name == names::FINALIZER),
            kill: annotation(names::KILL_ANNOTATION),
            rerun: annotation(names::RERUN_ANNOTATION),
            fresh: annotation(names::FRESH_ANNOTATION),
            is_forced: annotation(names::MANUAL_ANNOTATION).is_some_and(|how| how == names::FORCED),
            clear_cache: annotation(names::CLEAR_CACHE_ANNOTATION),
            spec,
            plan: Err(Failure::new(Reason::InvalidSpec, "the spec has not been checked")),
            hash,
            status: status.unwrap_or_default(),
            pod: None,
            dependencies: Dependencies::Met,
            has_lost_its_driver: false,
            secrets: RecentSecrets::default(),
        })
    }

    /// With workload identity, the administrator chooses where the job is staged.
    pub fn stage_under(&mut self, root: Option<&Location>) -> Result<Arc<Plan>, Failure> {
        let invalid = |message: String| Failure::new(Reason::InvalidSpec, message);
        let plan = self.plan.clone()?;
        let advice = "set workloadIdentity.stagingRoot in the chart, or use a Secret";
        let root = root.ok_or_else(|| invalid(format!("storage.workloadIdentity is not allowed here; {advice}")))?;
        if self.spec.staging().is_some_and(|given| given.parse().as_ref() != Ok(root)) {
            return Err(invalid(format!("with workloadIdentity, staging is in {root}; remove storage.staging")));
        }
        // The operator copies the job's files, and must not read for one namespace what belongs to another.
        let own = root.join(&self.namespace);
        let mut files = plan.stages.iter().flat_map(|stage| &stage.copied_files);
        if let Some(url) = files.find(|file| !file.is_surely_within(&own)) {
            return Err(invalid(format!("with workloadIdentity, the file {url} must be under {own}; copy it there")));
        }
        self.spec.storage.get_or_insert_default().staging = Some(root.to_string());
        self.compile(&self.spec)
    }

    /// The time left until the resource is to be deleted, if it has a time to live.
    pub fn time_to_live(&self) -> Option<Duration> {
        let seconds = self.spec.ttl_seconds_after_finished.filter(|_| self.status.phase().is_final())?;
        Some(Duration::from_secs(seconds.unsigned_abs().into()).saturating_sub(self.ended_for()))
    }

    pub fn time_to_sweep(&self) -> Option<Duration> {
        let routine = self.spec.reuse.as_ref().map_or(Duration::ZERO, |reuse| reuse.keep_for()).max(ROUTINE);
        Some(super::kept::time_to_sweep(self.status.kept.as_ref()?, self.clear_cache.as_ref(), routine, self.now))
    }

    pub fn is_fresh(&self) -> bool {
        self.fresh == Some(format!("{}-{}", self.uid, self.status.run_number.unwrap_or(0).saturating_sub(1)))
    }

    pub fn since(&self, time: Timestamp) -> Duration {
        self.now.duration_since(time).try_into().unwrap_or_default()
    }

    /// How long the run has been going, since it began or was last resumed.
    pub fn active_for(&self) -> Duration {
        let began = self.status.resume_time.as_ref().or(self.status.start_time.as_ref());
        began.map_or(Duration::ZERO, |Time(began)| self.since(*began))
    }

    pub fn ended_for(&self) -> Duration {
        self.status.completion_time.as_ref().map_or(Duration::ZERO, |Time(ended)| self.since(*ended))
    }

    /// Whether a deleted job still gets AppMasters, since with workload identity nothing else can finish its commit.
    pub fn commits_despite_deletion(&self) -> bool {
        self.status.phase() == Phase::Committing
            && self.status.secret_name.is_none()
            && self.deleted_at.is_some_and(|time| self.since(time) < COMMIT_PATIENCE)
    }

    /// The latest AppMaster's pod whose process is known to have ended.
    pub fn ended_pod(&self) -> Option<&str> {
        let app_master = self.status.app_master.as_ref()?;
        let has_ended = self.pod.as_ref().is_some_and(|pod| pod.has_terminated);
        if has_ended { Some(&app_master.pod) } else { app_master.ended_pod.as_deref() }
    }

    /// Whether the spec asks for a run other than the one in status.
    pub fn wants_new_run(&self) -> bool {
        let status = &self.status;
        // Any edit retries a spec that was refused, since the mistake may have been in a field that the hash leaves
        // out.
        let is_corrected = status.job_digest.is_none()
            && status.failure.as_ref().is_some_and(|failure| failure.reason == Reason::InvalidSpec)
            && status.observed_generation != self.generation;
        status.hash.as_ref() != Some(&self.hash) || self.rerun.is_some() && self.rerun == status.run || is_corrected
    }
}

impl Operator {
    async fn check(&self, job: Arc<DynamicObject>) -> kube::Result<Observed> {
        let namespace = job.namespace().unwrap_or_default();
        let allowed = self.check_enabled(&namespace);
        let identity_root = self.args.identity_root.clone();
        let read = move || {
            let mut seen = match allowed {
                Ok(()) => Observed::of(&job, system::now())?,
                Err(refusal) => Observed { plan: Err(refusal), ..Observed::unchecked(&job, system::now())? },
            };
            if seen.spec.uses_workload_identity() {
                seen.plan = seen.stage_under(identity_root.as_ref());
            }
            Ok(seen)
        };
        self.shares.of(&namespace).compute(read).await.map_err(kube::Error::SerdeError)
    }

    /// Reads only what `known` lacks.
    pub(super) async fn observe(&self, job: Arc<DynamicObject>, known: Known) -> kube::Result<Observed> {
        let driver_run = job.labels().get(names::DRIVER_LABEL).cloned();
        let mut seen = match known.seen.and_then(|earlier| earlier.with_same_plan(&job, system::now())) {
            Some(seen) => seen,
            None => self.check(job).await?,
        };
        seen.secrets = known.secrets;
        // The operator may not delete jobs in a namespace that is not enabled.
        seen.spec.ttl_seconds_after_finished.take_if(|_| !self.is_enabled(&seen.namespace));
        // A job that waits for its input has seen its dependencies succeed, and they may have expired since.
        if seen.status.phase() == Phase::New && seen.status.waiting_for != Some(Wait::Input) && seen.plan.is_ok() {
            let wanted = seen.spec.depends_on.iter().map(|other| other.name.as_str());
            seen.dependencies = lock(&self.roster).dependencies(&seen.namespace, &seen.name, wanted);
        }
        // A driver asks only for a job's first run.
        if let Some(driver_run) = driver_run.filter(|_| seen.status.run_number == Some(1)) {
            seen.has_lost_its_driver = lock(&self.roster).has_lost_its_driver(&seen.namespace, &seen.name);
            if lock(&self.app_master_pods).has_killed(&driver_run, &seen) {
                seen.kill.clone_from(&seen.status.run);
            }
        }
        let has_pods = seen.status.cleaned_up != Some(true) && self.is_enabled(&seen.namespace);
        let Some(app_master) = seen.status.app_master.as_ref().filter(|_| has_pods) else { return Ok(seen) };
        let watched = lock(&self.app_master_pods).find(&seen, &app_master.pod);
        if let Some(pod) = known.pod.or_newer(&app_master.pod, watched) {
            return Ok(Observed { pod: Some(pod), ..seen });
        }
        let pods = Api::<PodSummary>::namespaced(self.client.clone(), &seen.namespace);
        let pod = match bounded(pods.get_opt(&app_master.pod)).await {
            // A namespace that is being deleted loses its Roles before its jobs.
            Err(error) if seen.deleted_at.is_some() && pods::has_code(&error, 403) => None,
            pod => pod?,
        };
        Ok(Observed { pod: pod.map(|pod| AppMasterPod::of(&pod.into())), ..seen })
    }

    pub(super) fn pods(&self, seen: &Observed) -> Api<Pod> {
        Api::namespaced(self.client.clone(), &seen.namespace)
    }
}
