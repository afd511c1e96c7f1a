//! Takes the step that was decided. Each can be cut short at any point, and repeated.

use std::{sync::PoisonError, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api,
    api::{DeleteParams, ListParams, PostParams},
};

use super::{
    Operator,
    decide::{Step, Why},
    ending::{end_orphan, wind_up},
    observe::Observed,
    status,
};
use crate::{
    api::{self, JobStatus, Phase, names},
    model::{Failure, Millis, Reason, random_hex},
    pods::{self, Run, TOKEN_KEY, bounded, has_code},
    scheduler::PodState,
    store::{
        claim::{self, Claim},
        cleanup,
        journal::writer_in,
        output::{Success, check_writable},
        staging::{Identity, Staging},
        submit::{Submission, stage},
    },
};

const SOON: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_secs(2);
const ROUTINE: Duration = Duration::from_secs(15);
/// How long cleanup waits for pods to go. A worker on a lost node has given up by then.
const POD_PATIENCE: Duration = Duration::from_secs(60);
/// How long cleanup keeps trying a store that it cannot reach.
const CLEANUP_PATIENCE: Duration = Duration::from_secs(300);

pub struct Taken {
    pub status: JobStatus,
    /// Adds or removes the finalizer, in place of writing status.
    pub finalizer: Option<bool>,
    pub warning: Option<String>,
    pub again_in: Option<Duration>,
}

impl Taken {
    /// A change of status brings on the next reconcile by itself.
    fn with(status: JobStatus) -> Self {
        Self { status, finalizer: None, warning: None, again_in: None }
    }

    fn again_in(self, pause: Duration) -> Self {
        Self { again_in: Some(pause), ..self }
    }

    fn waiting(seen: &Observed, why: &str) -> Self {
        let status = JobStatus { message: Some(format!("waiting: {why}")), ..seen.status.clone() };
        Self { warning: Some(why.to_owned()), ..Self::with(status) }.again_in(RETRY)
    }
}

type Result<T = Taken> = std::result::Result<T, Failure>;

impl Operator {
    pub(super) async fn take(&self, step: Step, seen: &Observed) -> Taken {
        let unchanged = || Taken::with(seen.status.clone());
        let taken = match &step {
            Step::Rest => Ok(unchanged()),
            Step::AddFinalizer => Ok(Taken { finalizer: Some(true), ..unchanged() }),
            Step::Begin => Ok(self.begin(seen).await),
            Step::Record(status) => Ok(Taken::with((**status).clone()).again_in(next_look(seen))),
            Step::Stage => self.stage(seen).await,
            Step::Admit => self.admit(seen).await,
            Step::Launch => self.launch(seen).await,
            Step::WindUp(why) => self.wind_up(seen, why).await,
            Step::RemovePods => self.keep_suspended(seen).await,
            Step::Tidy => self.tidy(seen).await,
            Step::Purge => self.purge(seen).await.map(|()| Taken { finalizer: Some(false), ..unchanged() }),
        };
        let failing_for = self.note_outcome(seen, taken.is_ok());
        let failure = match taken {
            Ok(taken) => return taken,
            Err(failure) if failure.reason == Reason::StoreDenied => {
                let secret = seen.status.secret_name.as_deref().unwrap_or_default();
                Failure::new(failure.reason, format!("{failure} (the job uses the Secret {secret})"))
            }
            Err(failure) => failure,
        };
        // Only the journal can say how the run ends, but its pods need not go on meanwhile.
        if matches!(step, Step::WindUp(Why::Stop(_) | Why::Suspend)) {
            drop(self.remove_pods(seen).await);
        }
        if step == Step::Launch
            && failing_for > seen.spec.pod_startup_timeout()
            && let Ok(taken) = self.wind_up(seen, &Why::Finish(failure.clone())).await
        {
            return taken;
        }
        let taken = after_failure(seen, &step, failure, failing_for);
        if taken.again_in.is_none() {
            self.note_outcome(seen, true);
        }
        taken
    }

    /// Returns how long the job's steps have been failing without a break.
    fn note_outcome(&self, seen: &Observed, worked: bool) -> Duration {
        let mut failing_since = self.failing_since.lock().unwrap_or_else(PoisonError::into_inner);
        if worked {
            failing_since.remove(&seen.uid);
            return Duration::ZERO;
        }
        seen.since(*failing_since.entry(seen.uid.clone()).or_insert(seen.now))
    }

    async fn keep_suspended(&self, seen: &Observed) -> Result {
        let unchanged = Taken::with(seen.status.clone());
        if self.remove_pods(seen).await? {
            return Ok(unchanged.again_in(RETRY));
        }
        match seen.status.app_master {
            // One that was just starting may have decided to commit before its pod was gone.
            Some(_) => Ok(Taken { again_in: None, ..self.wind_up(seen, &Why::Confirm).await? }),
            None => Ok(unchanged),
        }
    }

    async fn begin(&self, seen: &Observed) -> Taken {
        let status = status::begun(seen);
        // Status is about to lose the only note of where the earlier runs are.
        if status::runs_folder(&status) != status::runs_folder(&seen.status)
            && let Err(failure) = self.purge(seen).await
        {
            return Taken { warning: Some(left_behind(seen, &failure)), ..Taken::with(status) };
        }
        Taken::with(status)
    }

    async fn stage(&self, seen: &Observed) -> Result {
        let output = seen.places.clone()?.output;
        let staging = self.staging(seen).await?;
        let identity = Identity {
            namespace: Some(seen.namespace.clone()),
            name: seen.name.clone(),
            run: seen.status.run.clone().unwrap_or_default(),
            hash: seen.hash.clone(),
        };
        if seen.status.run_number == Some(1)
            && let Some(Success { identity: found, .. }) = Success::find(&staging.store, &output).await?
            && identity == (Identity { run: identity.run.clone(), ..found })
        {
            let message = "the output was committed by an earlier job with this name and spec";
            return Ok(Taken::with(status::in_phase(status::ended(seen, Ok(())), Phase::Succeeded, message)));
        }
        let start_time = seen.status.start_time.as_ref().map_or(seen.now, |time| time.0).as_millisecond() as Millis;
        let config_maps = &self.config_maps(seen).await?;
        let digest =
            stage(&staging, Submission { identity, start_time, spec: &seen.spec, output, config_maps }).await?;
        Ok(Taken::with(status::staged(seen, digest)))
    }

    async fn admit(&self, seen: &Observed) -> Result {
        let staging = self.staging(seen).await?;
        let checks = async {
            let job = staging.load_job(seen.status.job_digest.as_deref().unwrap_or_default()).await?;
            let rival = claim::acquire(&staging, &job).await?;
            if rival.is_none() && seen.status.app_master.is_none() {
                check_writable(&staging.store, &job.output, job.spec.output.mode()).await?;
            }
            Result::Ok(rival)
        };
        match checks.await {
            Ok(None) => Ok(Taken::with(status::accepted(seen))),
            Ok(Some(rival)) => self.wait_for(seen, &staging, rival).await,
            Err(failure) if failure.reason == Reason::StoreUnavailable => Err(failure),
            Err(failure) => self.wind_up(seen, &Why::Stop(failure)).await,
        }
    }

    /// Ends the rival's run if its resource is gone, since then nobody else will.
    async fn wait_for(&self, seen: &Observed, ours: &Staging, Claim { holder, staging, output, .. }: Claim) -> Result {
        let mut who = format!("a local run of {}, staged in {staging},", holder.name);
        if let Some(namespace) = &holder.namespace {
            let job = bounded(api::jobs(self.client.clone(), namespace).get_opt(&holder.name)).await?;
            if job.is_none_or(|job| job.data["status"]["run"] != holder.run.as_str()) && staging.is_within(&ours.root())
            {
                let theirs = Staging { store: ours.store.clone(), folder: staging };
                end_orphan(&theirs, &output, writer_in("operator")).await?;
            }
            who = format!("the job {namespace}/{}", holder.name);
        }
        Ok(Taken { warning: None, ..Taken::waiting(seen, &format!("{who} is writing {output}")) })
    }

    async fn launch(&self, seen: &Observed) -> Result {
        let (run, app_master) = (self.run(seen), seen.status.app_master.clone().unwrap_or_default());
        let string_data = Some([(TOKEN_KEY.to_owned(), random_hex::<32>())].into());
        let token =
            Secret { metadata: run.metadata(&run.prefix()), string_data, immutable: Some(true), ..Secret::default() };
        match bounded(self.secrets(seen).create(&PostParams::default(), &token)).await {
            Err(error) if !has_code(&error, 409) => return Err(error.into()),
            _ => {}
        }
        // Earlier pods are of no more use, and may hold all the quota.
        if app_master.number > 1 {
            let others = pods_of(seen).fields(&format!("metadata.name!={}", app_master.pod));
            bounded(self.pods(seen).delete_collection(&DeleteParams::default(), &others)).await?;
        }
        let resources = seen.spec.app_master_resources().with_memory(app_master.raised_memory.map_or(0, |size| size.0));
        match pods::create(&self.pods(seen), &run.app_master_pod(&app_master, &resources)).await {
            Ok(()) | Err(PodState::Alive) => Ok(Taken::with(status::launched(seen))),
            Err(PodState::Queued(why)) => Ok(Taken::waiting(seen, &why)),
            Err(PodState::Stuck(failure) | PodState::Ended(failure)) => Err(failure),
            Err(PodState::Refused(failure)) => self.wind_up(seen, &Why::Finish(failure)).await,
        }
    }

    async fn wind_up(&self, seen: &Observed, why: &Why) -> Result {
        let ending = wind_up(&self.staging(seen).await?, why, writer_in("operator"), seen.ended_pod()).await?;
        let status = status::wound_up(seen, why, ending);
        let warning = match why {
            Why::Replace(how) if !status.phase().is_final() => Some(format!("replacing the AppMaster: {how}")),
            _ => None,
        };
        Ok(Taken { warning, ..Taken::with(status) }.again_in(RETRY))
    }

    /// Returns whether any are still there.
    async fn remove_pods(&self, seen: &Observed) -> Result<bool> {
        if seen.status.app_master.is_none() {
            return Ok(false);
        }
        let left = bounded(self.pods(seen).list_metadata(&pods_of(seen))).await?.items;
        if left.iter().any(|pod| pod.metadata.deletion_timestamp.is_none()) {
            bounded(self.pods(seen).delete_collection(&DeleteParams::default(), &pods_of(seen))).await?;
        }
        Ok(!left.is_empty())
    }

    async fn tidy(&self, seen: &Observed) -> Result {
        let is_sweeping = seen.pod.as_ref().is_some_and(|pod| {
            pod.state == PodState::Alive && pod.report.as_ref().is_some_and(|report| report.state.is_final())
        });
        let is_patient = seen.ended_for() < POD_PATIENCE;
        // A worker that is still there could upload something after the sweep.
        let pods_remain = is_sweeping && is_patient || self.remove_pods(seen).await?;
        if pods_remain && is_patient {
            return Ok(Taken::with(seen.status.clone()).again_in(SOON));
        }
        if seen.status.app_master.is_some() {
            match bounded(self.secrets(seen).delete(&self.run(seen).prefix(), &DeleteParams::default())).await {
                Err(error) if !has_code(&error, 404) => return Err(error.into()),
                _ => {}
            }
        }
        let staging = self.staging(seen).await?;
        match staging.find_job().await? {
            Some(job) if seen.status.job_digest.is_some() => cleanup::sweep(&staging, &job.output).await?,
            _ => cleanup::purge(&staging).await?,
        }
        Ok(Taken::with(JobStatus { cleaned_up: Some(true), ..seen.status.clone() }))
    }

    async fn purge(&self, seen: &Observed) -> Result<()> {
        let Some(runs) = status::runs_folder(&seen.status) else { return Ok(()) };
        let store = self.staging(seen).await?.store;
        for folder in store.list(&runs).await?.folders.into_iter().filter(|run| run.name().starts_with(&seen.uid)) {
            cleanup::purge(&Staging { store: store.clone(), folder }).await?;
        }
        Ok(())
    }

    fn secrets(&self, seen: &Observed) -> Api<Secret> {
        Api::namespaced(self.client.clone(), &seen.namespace)
    }

    fn run(&self, seen: &Observed) -> Run {
        let status = seen.status.clone();
        Run {
            namespace: seen.namespace.clone(),
            job_name: seen.name.clone(),
            job_uid: seen.uid.clone(),
            id: status.run.unwrap_or_default(),
            staging: status.staging.unwrap_or_default(),
            job_digest: status.job_digest.unwrap_or_default(),
            secret_name: status.secret_name.unwrap_or_default(),
            image: self.image.clone(),
        }
    }
}

fn pods_of(seen: &Observed) -> ListParams {
    ListParams::default().labels(&format!("{}={}", names::RUN_LABEL, seen.status.run.as_deref().unwrap_or_default()))
}

/// Deadlines pass without any event.
fn next_look(seen: &Observed) -> Duration {
    let to_deadline = seen.spec.active_deadline().map_or(ROUTINE, |limit| limit.saturating_sub(seen.active_for()));
    if seen.status.phase() == Phase::Accepted { RETRY } else { to_deadline.clamp(SOON, ROUTINE) }
}

fn left_behind(seen: &Observed, why: &Failure) -> String {
    let folder = status::runs_folder(&seen.status).map(|folder| folder.to_string()).unwrap_or_default();
    format!("{folder}/, and any uploads pending in the output, are left for you to delete: {why}")
}

/// Whether to wait and try again, or to give up.
pub fn after_failure(seen: &Observed, step: &Step, failure: Failure, failing_for: Duration) -> Taken {
    use Reason::*;
    let status = &seen.status;
    let is_unstaged = status.job_digest.is_none();
    let warning = (!is_unstaged).then(|| left_behind(seen, &failure));
    let may_pass =
        matches!(failure.reason, NamespaceNotEnabled | SecretMissing | ConfigMapMissing | StoreUnavailable | Disrupted);
    let is_overdue = seen.deleted_at.is_some() && failing_for > CLEANUP_PATIENCE;
    match step {
        _ if is_overdue || *step == Step::Purge && is_unstaged && status.run_number == Some(1) => {
            let warning = is_overdue.then(|| left_behind(seen, &failure));
            Taken { finalizer: Some(false), warning, ..Taken::with(status.clone()) }
        }
        Step::Stage if !may_pass || seen.active_for() > seen.spec.staging_timeout() => {
            Taken::with(status::ended(seen, Err(failure)))
        }
        Step::Tidy if is_unstaged || failing_for > CLEANUP_PATIENCE => {
            Taken { warning, ..Taken::with(JobStatus { cleaned_up: Some(true), ..status.clone() }) }
        }
        // The message of a run that has ended or is suspended says why, and keeps saying it.
        Step::Tidy | Step::Purge | Step::RemovePods => Taken::with(status.clone()).again_in(RETRY),
        _ => Taken::waiting(seen, &failure.message),
    }
}
