//! What is kept for `reuse`: staging a run with its scope, expiry, and the end of a scope with its last user.

use std::time::Duration;

use futures::TryStreamExt;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{
    Api, Client, Resource,
    api::{ListParams, Patch, PatchParams},
};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::OwnedMutexGuard;

use super::{
    Operator, lock,
    observe::Observed,
    steps::Result,
    summary::{KeptSummary, PAGE},
};
use crate::{
    api::{self, KeptStatus, cron::CronMapReduceJob},
    model::{Failure, Reason},
    plan::Plan,
    pods::{bounded, pages, versions_of_references},
    store::{
        Store,
        kept::{Kept, Scope, StagedReuse},
    },
};

/// A scope in which nothing is known to expire is swept no more often than this.
pub const ROUTINE: Duration = Duration::from_secs(3600);
/// A run that was killed leaves many times of expiry, close together.
const LEAST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = "CronMapReduceJob")]
struct Schedule {
    metadata: kube::api::ObjectMeta,
    #[serde(default)]
    status: ScheduleStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct ScheduleStatus {
    kept: Option<KeptSummary>,
}

/// What status says of the scope that `plan` leads to. `before` is what it said so far.
pub fn status_for(plan: &Plan, namespace: &str, job: &str, before: Option<&KeptStatus>) -> Option<KeptStatus> {
    let folder = Scope::folder_in(&plan.staging_root, namespace, plan.scope(job)?).to_string();
    let cleared = before.and_then(|before| before.cleared.clone());
    Some(before.filter(|it| it.folder == folder).cloned().unwrap_or(KeptStatus {
        folder,
        cleared,
        ..KeptStatus::default()
    }))
}

/// How long until the scope must be swept. `clear` is the annotation that asks to clear it.
///
/// Jobs that have gone since may have added to it, so it is also swept once `routine` has passed.
pub fn time_to_sweep(kept: &KeptStatus, clear: Option<&String>, routine: Duration, now: Timestamp) -> Duration {
    if clear.is_some() && clear != kept.cleared.as_ref() {
        return Duration::ZERO;
    }
    let next_routine =
        kept.sweep_time.as_ref().map_or(now, |time| time.0.saturating_add(routine).unwrap_or(Timestamp::MAX));
    let next = kept.expiry_time.as_ref().map_or(next_routine, |expiry| expiry.0.min(next_routine));
    next.duration_since(now).try_into().unwrap_or_default()
}

fn open(store: Store, status: &KeptStatus) -> Result<Kept> {
    Ok(Kept::without_key(store, status.folder.parse().map_err(|why| Failure::new(Reason::Internal, why))?))
}

impl Operator {
    /// A sweep holds the names of a whole scope, so each namespace has one at a time.
    async fn take_turn_to_sweep(&self, namespace: &str) -> OwnedMutexGuard<()> {
        let turn = lock(&self.sweeps).entry(namespace.to_owned()).or_default().clone();
        turn.lock_owned().await
    }

    pub(super) async fn sweep_scope(
        &self,
        store: Store,
        namespace: &str,
        status: &KeptStatus,
        clear: Option<&String>,
    ) -> Result<KeptStatus> {
        let kept = open(store, status)?;
        let _turn = self.take_turn_to_sweep(namespace).await;
        let usage =
            if clear.is_some() && clear != status.cleared.as_ref() { kept.clear().await } else { kept.sweep().await }?;
        let now = crate::system::now();
        let expiry = usage.next_expiry.and_then(|time| Timestamp::from_second(time.div_ceil(1000) as i64).ok());
        Ok(KeptStatus {
            folder: status.folder.clone(),
            size: Some(usage.size as i64),
            sweep_time: Some(Time(now)),
            expiry_time: expiry.map(|expiry| Time(expiry.max(now + LEAST_PAUSE))),
            cleared: clear.cloned(),
        })
    }

    /// `store` has the namespace's key.
    pub(super) async fn reuse_to_stage(
        &self,
        seen: &Observed,
        plan: &Plan,
        store: &Store,
    ) -> Result<Option<StagedReuse>> {
        let Some(name) = plan.scope(&seen.name) else { return Ok(None) };
        let scope = Scope::at(Scope::folder_in(&plan.staging_root, &seen.namespace, name), store);
        let versions = versions_of_references(&self.client, &seen.namespace, plan).await?;
        Ok(Some(StagedReuse { scope, is_fresh: seen.is_fresh(), versions }))
    }

    /// Deletes all that is in the scope, unless a job or a schedule other than the one with this UID has it too.
    pub(super) async fn give_up_scope(
        &self,
        store: Store,
        status: &KeptStatus,
        namespace: &str,
        uid: &str,
    ) -> Result<()> {
        let other_job = lock(&self.roster).job_in_scope(namespace, &status.folder, uid);
        if let Some(name) = other_job {
            return self.hand_over_expiry(status, namespace, &name).await;
        }
        if has_other_schedule(&self.client, status, namespace, uid).await? {
            return Ok(());
        }
        let _turn = self.take_turn_to_sweep(namespace).await;
        Ok(open(store, status)?.clear().await.map(drop)?)
    }

    /// The job that stays may have swept last before these tasks were kept, and so not know when they expire.
    async fn hand_over_expiry(&self, leaving: &KeptStatus, namespace: &str, name: &str) -> Result<()> {
        let Some(expiry) = &leaving.expiry_time else { return Ok(()) };
        let jobs = api::jobs(self.client.clone(), namespace);
        let job = bounded(jobs.get(name)).await?;
        let theirs = KeptStatus::deserialize(&job.data["status"]["kept"]).ok();
        if theirs.is_some_and(|it| it.folder == leaving.folder && it.expiry_time.is_none_or(|time| time > *expiry)) {
            let metadata = json!({"resourceVersion": job.metadata.resource_version});
            let patch = Patch::Merge(json!({"metadata": metadata, "status": {"kept": {"expiryTime": expiry}}}));
            bounded(jobs.patch_status(name, &PatchParams::default(), &patch)).await?;
        }
        Ok(())
    }
}

async fn has_other_schedule(client: &Client, kept: &KeptStatus, namespace: &str, uid: &str) -> Result<bool> {
    let schedules = Api::<Schedule>::namespaced(client.clone(), namespace);
    let uses_it = |Schedule { metadata, status }: &Schedule| {
        status.kept.as_ref().is_some_and(|theirs| theirs.folder == kept.folder)
            && metadata.deletion_timestamp.is_none()
            && metadata.uid.as_deref() != Some(uid)
    };
    let pages = pages(&schedules, ListParams::default().limit(PAGE));
    Ok(pages.try_any(|page| std::future::ready(page.iter().any(uses_it))).await?)
}
