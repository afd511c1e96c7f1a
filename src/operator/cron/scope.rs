//! A schedule with `reuse` holds its scope while it has no job, so it sweeps that scope and takes it along when it goes.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::{Api, ResourceExt, api::DynamicObject, runtime::events::EventType};
use serde::Deserialize;

use super::{CronSpec, CronStatus, Schedule, template};
use crate::{
    api::{KeptStatus, names},
    model::{Failure, Reason},
    operator::{Operator, kept, lock, observe::Observed, recent::Known, reconcile::set_finalizer, status, steps},
};

/// All namespaces share the reconciles of schedules, so a store that hangs may hold one only this long.
const PATIENCE: Duration = Duration::from_secs(15);

/// The next job as the operator would see it, with a status that says where it would be staged.
async fn next_job(operator: &Operator, cron: &DynamicObject) -> Result<Observed, Failure> {
    let invalid = |problem: String| Failure::new(Reason::InvalidSpec, problem);
    let spec = CronSpec::deserialize(&cron.data["spec"]).map_err(|error| invalid(error.to_string()))?;
    let schedule = Schedule::parse(&spec.schedule, spec.time_zone.as_deref()).map_err(invalid)?;
    let mut job = template::job(cron, &schedule, Timestamp::now()).map_err(invalid)?;
    job["metadata"]["namespace"] = cron.namespace().into();
    let job = DynamicObject::deserialize(job).map_err(kube::Error::SerdeError)?;
    let seen = operator.observe(Arc::new(job), Known::default()).await?;
    seen.plan.clone().map(|_| Observed { status: status::begun(&seen), ..seen })
}

/// Brings `status` up to date, and returns how soon to call again.
pub async fn tend(
    operator: &Operator,
    cron: &DynamicObject,
    status: &mut Option<KeptStatus>,
) -> Result<Option<Duration>, Failure> {
    if status.is_none() && !has_reuse(cron) {
        return Ok(None);
    }
    let seen = next_job(operator, cron).await?;
    let wanted =
        seen.plan.as_ref().ok().and_then(|plan| kept::status_for(plan, &seen.namespace, &seen.name, status.as_ref()));
    if let Some(old) = status.as_ref().filter(|old| wanted.as_ref().is_none_or(|new| new.folder != old.folder))
        && let Err(failure) = give_up(operator, cron, &seen, old).await
    {
        announce_left_behind(operator, cron, old, &failure).await;
    }
    *status = wanted;
    let Some(own) = status else { return Ok(None) };
    let clear = cron.annotations().get(names::CLEAR_CACHE_ANNOTATION);
    let is_asked = clear.is_some() && clear != own.cleared.as_ref();
    // Its jobs sweep for as long as it has any.
    if !is_asked && lock(&operator.roster).job_in_scope(&seen.namespace, &own.folder, "").is_some() {
        return Ok(None);
    }
    let routine = seen.spec.reuse.as_ref().map_or(kept::ROUTINE, |reuse| reuse.keep_for().min(kept::ROUTINE));
    if kept::time_to_sweep(own, clear, routine, seen.now).is_zero() {
        *own = in_time(async {
            operator.sweep_scope(operator.staging(&seen).await?.store, &seen.namespace, own, clear).await
        })
        .await?;
    }
    Ok(Some(kept::time_to_sweep(own, clear, routine, seen.now)))
}

/// Work that is cut short goes on from where it was in the next reconcile.
async fn in_time<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let late = |_| Err(Failure::new(Reason::StoreUnavailable, "the store is too slow"));
    tokio::time::timeout(PATIENCE, work).await.unwrap_or_else(late)
}

async fn announce_left_behind(operator: &Operator, cron: &DynamicObject, kept: &KeptStatus, why: &Failure) {
    let note = format!("{}/ is left for you to delete: {why}", kept.folder);
    operator.announce(cron, EventType::Warning, "LeftBehind", &note).await;
}

pub fn has_reuse(cron: &DynamicObject) -> bool {
    cron.data["spec"]["jobTemplate"]["spec"]["reuse"].is_object()
}

async fn give_up(operator: &Operator, cron: &DynamicObject, seen: &Observed, kept: &KeptStatus) -> Result<(), Failure> {
    let store = operator.staging(seen).await?.store;
    in_time(operator.give_up_scope(store, kept, &seen.namespace, &cron.uid().unwrap_or_default())).await
}

/// For a schedule that is being deleted. Returns whether it is done with.
pub async fn finalize(operator: &Operator, crons: &Api<DynamicObject>, cron: &DynamicObject) -> kube::Result<bool> {
    if !cron.finalizers().iter().any(|name| name == names::FINALIZER) {
        return Ok(true);
    }
    if let Some(kept) = CronStatus::deserialize(&cron.data["status"]).unwrap_or_default().kept
        && let Err(failure) = async { give_up(operator, cron, &next_job(operator, cron).await?, &kept).await }.await
    {
        let deleted = cron.metadata.deletion_timestamp.as_ref().map_or(Timestamp::MIN, |time| time.0);
        let may_pass = matches!(failure.reason, Reason::StoreUnavailable | Reason::Disrupted);
        if may_pass && Timestamp::now() < deleted + steps::CLEANUP_PATIENCE {
            return Ok(false);
        }
        announce_left_behind(operator, cron, &kept, &failure).await;
    }
    set_finalizer(crons, cron, false).await.map(|()| true)
}
