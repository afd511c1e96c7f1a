//! Makes the jobs of `CronMapReduceJob`s.

mod decide;
mod fields;
pub mod schedule;
mod scope;
pub mod successes;
pub mod template;

use std::{sync::Arc, time::Duration};

use decide::{Child, Situation};
use futures::{StreamExt, TryStreamExt, future::join_all};
use jiff::Timestamp;
use k8s_openapi::{NamespaceResourceScope, apimachinery::pkg::apis::meta::v1::Time};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, ListParams, PartialObjectMeta, PostParams},
    runtime::{Controller, controller, controller::Action, events::EventType, watcher},
};
use schedule::Schedule;
use serde::Deserialize;

use super::{
    Operator,
    summary::{CronSummary, JobSummary, PAGE},
    without_panic,
};
use crate::{
    api::{
        self, MapReduceJob, Phase,
        conditions::{self, News},
        cron::{CronMapReduceJob, CronSpec, CronStatus},
        manifest::parse_spec,
        names::{CRON_LABEL, MANUAL_ANNOTATION, shortened},
    },
    model::{Failure, Reason},
    plan,
    pods::{bounded, has_code, pages, unless_it_exists},
};

/// A schedule with this many jobs makes no more.
const MAX_JOBS: usize = 2000;
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const RETRY: Duration = Duration::from_secs(5);

pub(super) async fn run(operator: Arc<Operator>) {
    fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(
        client: &Client,
        scope: Option<&str>,
    ) -> Api<K> {
        scope.map_or_else(|| Api::all(client.clone()), |namespace| Api::namespaced(client.clone(), namespace))
    }
    let controllers = operator.scopes().into_iter().map(|scope| {
        let jobs = api::<PartialObjectMeta<MapReduceJob>>(&operator.client, scope);
        let paged = || watcher::Config::default().page_size(PAGE);
        Controller::new(api::<CronSummary>(&operator.client, scope), paged())
            .owns(jobs, paged().labels(CRON_LABEL))
            .with_config(controller::Config::default().concurrency(8).debounce(Duration::from_millis(200)))
            .run(reconcile, after_error, operator.clone())
            .for_each(|outcome| async move {
                if let Err(controller::Error::QueueError(error)) = outcome {
                    tracing::warn!(%error, "cannot watch schedules");
                }
            })
    });
    join_all(controllers).await;
}

fn after_error(cron: Arc<CronSummary>, error: &kube::Error, operator: Arc<Operator>) -> Action {
    if !has_code(error, 409) {
        tracing::warn!(namespace = cron.namespace(), cron = cron.name_any(), %error, "will try again");
        operator.metrics.count_error(Reason::Disrupted);
    }
    Action::requeue(RETRY)
}

async fn reconcile(meta: Arc<CronSummary>, operator: Arc<Operator>) -> kube::Result<Action> {
    let namespace = meta.namespace().unwrap_or_default();
    let name = meta.name_any();
    let resource = ApiResource::erase::<CronMapReduceJob>(&());
    let crons = Api::<DynamicObject>::namespaced_with(operator.client.clone(), &namespace, &resource);
    let Some(cron) = bounded(crons.get_opt(&name)).await?.map(Arc::new) else { return Ok(Action::await_change()) };
    if cron.metadata.deletion_timestamp.is_some() {
        let is_done = scope::finalize(&operator, &crons, &cron).await?;
        return Ok(if is_done { Action::await_change() } else { Action::requeue(RETRY) });
    }
    let has_finalizer = cron.finalizers().iter().any(|name| name == api::names::FINALIZER);
    let needs_finalizer =
        cron.data["status"]["kept"].is_object() || scope::has_reuse(&cron) && operator.is_enabled(&namespace);
    if needs_finalizer != has_finalizer {
        // The change brings on the next reconcile.
        return super::reconcile::set_finalizer(&crons, &cron, needs_finalizer).await.map(|()| Action::requeue(RETRY));
    }
    let before = CronStatus::deserialize(&cron.data["status"]).unwrap_or_default();
    let now = Timestamp::now();

    let mut status = CronStatus { observed_generation: cron.metadata.generation, ..before.clone() };
    let mut is_usable = false;
    let mut until_sweep = None;
    let work = async {
        if let Err(refusal) = operator.check_enabled(&namespace) {
            return Ok(Err(refusal.message));
        }
        let resource = cron.clone();
        let (spec, schedule) = match operator.shares.of(&namespace).compute(move || check(&resource, now)).await {
            Ok(checked) => checked,
            Err(problem) => return Ok(Err(problem)),
        };
        is_usable = true;
        // This comes first, so that status names the scope before any job that might take it along.
        until_sweep = scope::tend(&operator, &cron, &mut status.kept).await.unwrap_or_else(|failure| {
            tracing::warn!(namespace, cron = name, "cannot sweep what is kept: {failure}");
            None
        });
        advance(&operator, &cron, (&spec, &schedule), &before, &mut status).await
    };
    let outcome = without_panic(work).await.unwrap_or_else(|panic| Ok(Err(panic)))?;
    let outcome = outcome.map_err(|problem| Failure::new(Reason::InvalidSpec, problem).message);
    let mut cron = Arc::unwrap_or_clone(cron);
    let (holding, reason) = if outcome.is_ok() { (["Ready"], "Scheduled") } else { (["Stalled"], "CannotSchedule") };
    status.message = Some(outcome.clone().unwrap_or_else(|problem| problem));
    let news = News {
        holding: &holding,
        reason,
        message: status.message.as_deref(),
        generation: cron.metadata.generation,
        now,
    };
    status.conditions = conditions::updated(&before.conditions, &["Stalled", "Ready"], &news);
    if api::to_json(&status) != api::to_json(&before) {
        cron.data["status"] = api::to_json(&status);
        bounded(crons.replace_status(&name, &PostParams::default(), &cron)).await?;
        if let Err(problem) = &outcome {
            operator.announce(&cron, EventType::Warning, reason, problem).await;
        }
    }
    // Only an edit, or a restart of the operator, can mend an unusable schedule.
    if !is_usable {
        return Ok(Action::await_change());
    }
    // A time that has passed and is held back may run into its deadline, or be overtaken by the next.
    let until_next = status.next_schedule_time.and_then(|Time(next)| next.duration_since(now).try_into().ok());
    let until_sweep = until_sweep.map_or(LONGEST_PAUSE, |pause: Duration| pause.clamp(RETRY, LONGEST_PAUSE));
    Ok(Action::requeue(until_next.unwrap_or(6 * RETRY).min(until_sweep)))
}

/// Checks the schedule and its template, so that mistakes show when the resource is applied and not at its first time.
fn check(cron: &DynamicObject, now: Timestamp) -> Result<(CronSpec, Schedule), String> {
    let spec: CronSpec =
        serde_path_to_error::deserialize(&cron.data["spec"]).map_err(|error| format!("spec.{error}"))?;
    let schedule = Schedule::parse(&spec.schedule, spec.time_zone.as_deref())?;
    let time = schedule.first_from(now).ok_or("schedule: no such time ever comes; check the day and month")?;
    let job = template::job(cron, &schedule, time)?;
    parse_spec(&job["spec"])
        .and_then(|spec| plan::compile(&spec)?.check_nothing_is_local())
        .map_err(|failure| format!("jobTemplate: {failure}"))?;
    Ok((spec, schedule))
}

/// Starts at most one job. Returns the message for status, which is an error if the job was refused.
async fn advance(
    operator: &Operator,
    cron: &DynamicObject,
    (spec, schedule): (&CronSpec, &Schedule),
    before: &CronStatus,
    status: &mut CronStatus,
) -> kube::Result<Result<String, String>> {
    let jobs = api::jobs(operator.client.clone(), &cron.namespace().unwrap_or_default());
    let now = Timestamp::now();
    let (children, is_full) = children_of(cron, &operator.client).await?;
    let cursor = before.next_schedule_time.clone().or(cron.creation_timestamp()).map_or(now, |time| time.0);
    let was_edited = before.observed_generation > Some(0) && before.observed_generation != cron.metadata.generation;
    let watching_since = operator.leading_since.get().copied().unwrap_or(now);
    let plan =
        decide::plan(&Situation { spec, schedule, cursor, was_edited, children: &children, watching_since, now });

    if let Some(time) = plan.start.filter(|_| !is_full) {
        let job = match template::job(cron, schedule, time) {
            Ok(job) => DynamicObject::deserialize(job).map_err(kube::Error::SerdeError)?,
            Err(problem) => return Ok(Err(problem)),
        };
        match unless_it_exists(bounded(jobs.create(&PostParams::default(), &job)).await) {
            Err(kube::Error::Api(refusal)) if matches!(refusal.code, 400 | 403 | 422) => {
                return Ok(Err(format!("cannot create {}: {}", job.name_any(), refusal.message)));
            }
            created => created?,
        }
        operator.announce(cron, EventType::Normal, "Started", &format!("made the job {}", job.name_any())).await;
    }
    let succeeded = children.iter().filter(|job| job.phase == Phase::Succeeded).map(|job| job.scheduled);
    status.succeeded = successes::with(before.succeeded.as_ref(), spec, schedule, succeeded);
    // A job is deleted only once status has moved past its time and has its success, or it could be made again.
    let is_recorded = |name: &&String| {
        status.succeeded == before.succeeded && children.iter().any(|job| job.name == **name && job.scheduled < cursor)
    };
    for name in plan.delete.iter().filter(is_recorded) {
        match bounded(jobs.delete(name, &DeleteParams::default())).await {
            Err(error) if !has_code(&error, 404) => return Err(error),
            _ => {}
        }
    }
    if is_full {
        return Ok(Err(format!("it has {MAX_JOBS} jobs, and makes no more; delete some, or lower the history limits")));
    }
    if plan.skipped > 0 && spec.suspend != Some(true) {
        let note = format!("{} scheduled times were too late, or overtaken by a later one", plan.skipped);
        operator.announce(cron, EventType::Warning, "Skipped", &note).await;
    }

    let latest = |known: &Option<Time>, seen: Option<Timestamp>| known.as_ref().map(|time| time.0).max(seen).map(Time);
    let successes = children.iter().filter(|job| job.phase == Phase::Succeeded).filter_map(|job| job.completed);
    status.last_successful_time = latest(&before.last_successful_time, successes.max());
    status.last_schedule_time = latest(
        &before.last_schedule_time,
        children.iter().filter(|job| !job.is_manual).map(|job| job.scheduled).chain(plan.start).max(),
    );
    status.active =
        Some(children.iter().filter(|job| !job.phase.is_final()).count() as i32 + i32::from(plan.start.is_some()));
    status.next_schedule_time = plan.next.map(Time);
    Ok(Ok(match plan.next.map(|next| next.to_zoned(schedule.zone.clone())) {
        _ if spec.suspend == Some(true) => "suspended; set spec.suspend to false to go on".into(),
        Some(next) if next.timestamp() > now => format!("the next job starts at {}", next.strftime("%F %R %Z")),
        Some(next) => format!("the job for {} waits for an earlier one", next.strftime("%F %R %Z")),
        None => "the schedule has no further times".into(),
    }))
}

/// The schedule's jobs, and whether there may be more than were listed.
async fn children_of(cron: &DynamicObject, client: &Client) -> kube::Result<(Vec<Child>, bool)> {
    let jobs = JobSummary::api(client, cron.metadata.namespace.as_deref());
    let label = format!("{CRON_LABEL}={}", shortened(&cron.name_any(), 63));
    let mut pages = pages(&jobs, ListParams::default().labels(&label).limit(PAGE));
    let is_ours =
        |job: &&JobSummary| job.owner_references().iter().any(|owner| Some(&owner.uid) == cron.metadata.uid.as_ref());
    let mut children = Vec::new();
    let mut listed = 0;
    while listed < MAX_JOBS
        && let Some(page) = pages.try_next().await?
    {
        listed += page.len();
        children.extend(page.iter().filter(is_ours).filter_map(child));
    }
    Ok((children, listed >= MAX_JOBS))
}

fn child(job: &JobSummary) -> Option<Child> {
    Some(Child {
        name: job.name_any(),
        scheduled: job.scheduled_time()?,
        created: job.creation_timestamp()?.0,
        phase: job.phase(),
        completed: job.status.completion_time.as_ref().and_then(|time| time.parse().ok()),
        is_going: job.metadata.deletion_timestamp.is_some(),
        is_manual: job.annotations().contains_key(MANUAL_ANNOTATION),
    })
}
