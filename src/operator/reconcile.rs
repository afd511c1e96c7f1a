//! One reconcile of one job.

use std::{sync::Arc, time::Duration};

use kube::{
    Api, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
    runtime::events::EventType,
};
use serde_json::json;
use tokio::time::Instant;

use super::{
    Operator, decide, lock,
    observe::Observed,
    recent::{self, Known, Recent, Version},
    shares::SMALL_RESOURCE,
    status, without_panic,
};
use crate::{
    api::{self, JobStatus, Phase, names},
    model::Reason,
    pods::{self, bounded},
};

/// The pause for a job that only an edit or a new version of the operator can help.
pub const LONG_PAUSE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Next {
    /// When to look again, even if nothing happens.
    pub pause: Option<Duration>,
    pub recent: Option<Box<Recent>>,
}

impl Next {
    pub fn after(pause: Duration) -> Self {
        Self { pause: Some(pause), recent: None }
    }
}

impl Operator {
    pub(super) async fn reconcile(
        self: Arc<Self>,
        namespace: String,
        name: String,
        uid: String,
        recent: Option<Box<Recent>>,
    ) -> Next {
        let jobs = api::jobs(self.client.clone(), &namespace);
        let outcome = match without_panic(self.try_reconcile(&namespace, &name, &uid, recent)).await {
            Ok(outcome) => outcome,
            Err(panic) => {
                self.metrics.count_error(Reason::Internal);
                let patch = Patch::Merge(json!({"status": {"message": panic}}));
                bounded(jobs.patch_status(&name, &PatchParams::default(), &patch))
                    .await
                    .map(|_| Next::after(LONG_PAUSE))
            }
        };
        match outcome {
            Ok(next) => next,
            Err(error) if pods::has_code(&error, 409) || pods::has_code(&error, 404) => {
                Next::after(Duration::from_millis(200))
            }
            Err(kube::Error::SerdeError(error)) => {
                tracing::warn!(namespace, job = name, %error, "cannot read the job's status");
                Next::after(LONG_PAUSE)
            }
            Err(error) => {
                tracing::warn!(namespace, job = name, %error, "will try again");
                self.metrics.count_error(Reason::Disrupted);
                Next::after(Duration::from_secs(3))
            }
        }
    }

    /// Never acts on the watch's own copy of the job, since a status from before the last write could launch something
    /// twice.
    async fn try_reconcile(
        &self,
        namespace: &str,
        name: &str,
        uid: &str,
        recent: Option<Box<Recent>>,
    ) -> kube::Result<Next> {
        let jobs = &api::jobs(self.client.clone(), namespace);
        let watched = lock(&self.roster).get(namespace, name).and_then(|job| Version::parse(&job.version));
        let (job, known, read_at) =
            recent.map_or_else(|| (None, Known::default(), Instant::now()), |recent| recent.unpack(watched));
        let found = match job {
            Some(job) => Some((job, None)),
            None => self.fetch(jobs, namespace, name).await?,
        };
        let Some((job, room)) = found.filter(|(job, _)| job.metadata.uid.as_deref() == Some(uid)) else {
            return Ok(Next::default());
        };
        let job = Arc::new(job);
        let seen = self.observe(job.clone(), known).await?;
        let mut job = Arc::unwrap_or_clone(job);
        let has_late_pods = self.remove_late_pods(&seen).await;
        let outcome = self.take(decide::next_step(&seen), &seen).await;

        if let Some(keep) = outcome.finalizer {
            set_finalizer(jobs, &job, keep).await?;
            if let Some(note) = outcome.warning {
                self.announce(&job, EventType::Warning, "LeftBehind", &note).await;
            }
            return Ok(Next::default());
        }
        let status = status::stamped(outcome.status, &seen);
        let changed = (status != seen.status).then(|| api::to_json(&status)).filter(|new| *new != job.data["status"]);
        let has_changed = changed.is_some();
        let mut is_small = room.is_none();
        if let Some(changed) = changed {
            job.data["status"] = changed;
            let (written, size) = self.write_status(jobs, &job).await?;
            job = written;
            is_small = size <= SMALL_RESOURCE;
            let namespace = Some(seen.namespace.as_str()).filter(|namespace| self.is_enabled(namespace));
            self.metrics.count_change(namespace, &seen.status, &status, seen.now);
            self.announce_change(&job, &seen, &status, outcome.warning).await;
        }
        let pause = outcome.again_in.into_iter().chain(has_late_pods.then_some(LONG_PAUSE)).min();
        let is_busy = has_changed || seen.pod.is_some() || pause.is_some_and(|pause| pause < recent::MAX_AGE);
        let place = self.shares.of(namespace).place_for_a_recent_job().filter(|_| is_busy && is_small);
        Ok(Next { pause, recent: place.map(|_place| Recent { job, seen, read_at, _place }.into()) })
    }

    async fn announce_change(&self, job: &DynamicObject, seen: &Observed, status: &JobStatus, warning: Option<String>) {
        if let Some(note) = warning {
            self.announce(job, EventType::Warning, "Trouble", &note).await;
        }
        if (status.phase, &status.run) != (seen.status.phase, &seen.status.run) {
            let kind = if status.phase() == Phase::Failed { EventType::Warning } else { EventType::Normal };
            let note = status.message.as_deref().unwrap_or_default();
            self.announce(job, kind, &format!("{:?}", status.phase()), note).await;
        }
    }
}

pub(super) async fn set_finalizer(jobs: &Api<DynamicObject>, job: &DynamicObject, keep: bool) -> kube::Result<()> {
    let others = job.finalizers().iter().map(String::as_str).filter(|name| *name != names::FINALIZER);
    let finalizers: Vec<_> = others.chain(keep.then_some(names::FINALIZER)).collect();
    let patch =
        Patch::Merge(json!({"metadata": {"resourceVersion": job.resource_version(), "finalizers": finalizers}}));
    bounded(jobs.patch_metadata(&job.name_any(), &PatchParams::default(), &patch)).await.map(drop)
}
