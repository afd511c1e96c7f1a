//! Turns `MapReduceJob`s into runs. Each reconcile observes, decides one step, takes it, and writes status once.

mod access;
pub mod decide;
pub mod ending;
pub mod observe;
pub mod status;
mod steps;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Context as _;
use futures::StreamExt;
use k8s_openapi::api::core::v1::{ObjectReference, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, PartialObjectMeta, Patch, PatchParams, PostParams},
    runtime::{
        Controller, controller,
        controller::Action,
        events::{Event, EventType, Recorder},
        watcher,
    },
};
use observe::Observed;
use serde_json::json;

use crate::{
    api::{self, JobStatus, MapReduceJob, Phase, names},
    pods::{self, Image, bounded},
};

/// A reconcile may wait on a slow store, so there are enough for such jobs not to hold up the rest.
const CONCURRENCY: u16 = 64;

#[derive(clap::Args)]
pub struct Args {
    /// kmr's own image, for AppMasters and workers.
    #[arg(long)]
    image: String,
    #[arg(long, default_value = "IfNotPresent", value_parser = ["Always", "IfNotPresent", "Never"])]
    image_pull_policy: String,
    /// A namespace in which jobs may run. Repeat it for each.
    #[arg(long = "job-namespace")]
    job_namespaces: Vec<String>,
    /// A store that jobs may use, such as https://s3.eu-west-1.amazonaws.com. Repeat it for each. Default: any.
    #[arg(long = "allowed-endpoint")]
    allowed_endpoints: Vec<url::Url>,
}

struct Operator {
    client: Client,
    recorder: Recorder,
    image: Image,
    job_namespaces: Vec<String>,
    allowed_origins: Vec<String>,
    /// By UID, the jobs whose latest steps all failed. After a restart the count begins again.
    failing_since: Mutex<HashMap<String, jiff::Timestamp>>,
}

type JobMeta = PartialObjectMeta<MapReduceJob>;

pub async fn main(args: Args) -> anyhow::Result<()> {
    let terminated = crate::signals::termination()?;
    let client = Client::try_default().await.context("cannot reach the API server")?;
    let mut controller = Controller::new(Api::<JobMeta>::all(client.clone()), watcher::Config::default())
        .with_config(controller::Config::default().concurrency(CONCURRENCY));
    for namespace in &args.job_namespaces {
        let app_masters =
            watcher::Config::default().labels(&format!("{}={}", names::ROLE_LABEL, names::APP_MASTER_ROLE));
        controller = controller.owns(Api::<PartialObjectMeta<Pod>>::namespaced(client.clone(), namespace), app_masters);
    }
    let operator = Operator {
        recorder: Recorder::new(client.clone(), "kmr-operator".into()),
        client,
        image: Image { name: args.image, pull_policy: args.image_pull_policy },
        job_namespaces: args.job_namespaces,
        failing_since: Mutex::default(),
        allowed_origins: args.allowed_endpoints.iter().map(|url| url.origin().ascii_serialization()).collect(),
    };
    tracing::info!(namespaces = ?operator.job_namespaces, "watching for jobs");
    let reconciling = controller.run(reconcile, after_error, Arc::new(operator)).for_each(|outcome| async move {
        if let Err(controller::Error::QueueError(error)) = outcome {
            tracing::warn!(%error, "a watch failed");
        }
    });
    // Every step can be cut short and repeated, so there is nothing to wait for.
    tokio::select! {
        () = reconciling => {}
        () = terminated => {}
    }
    Ok(())
}

fn after_error(job: Arc<JobMeta>, error: &kube::Error, _: Arc<Operator>) -> Action {
    if pods::has_code(error, 409) {
        return Action::requeue(Duration::from_millis(100));
    }
    tracing::warn!(namespace = job.namespace(), job = job.name_any(), %error, "will try again");
    Action::requeue(Duration::from_secs(3))
}

/// Reads the job afresh, since acting on a cached status could launch something twice.
async fn reconcile(meta: Arc<JobMeta>, operator: Arc<Operator>) -> kube::Result<Action> {
    let jobs = api::jobs(operator.client.clone(), &meta.namespace().unwrap_or_default());
    let Some(job) = bounded(jobs.get_opt(&meta.name_any())).await? else { return Ok(Action::await_change()) };
    let seen = operator.observe(&job).await?;
    let outcome = operator.take(decide::next_step(&seen), &seen).await;

    if let Some(keep) = outcome.finalizer {
        set_finalizer(&jobs, &job, keep).await?;
        if let Some(note) = outcome.warning {
            operator.announce(&job, EventType::Warning, "LeftBehind", &note).await;
        }
        return Ok(Action::await_change());
    }
    let status = status::stamped(outcome.status, &seen);
    if api::to_json(&status) != api::to_json(&seen.status) {
        let mut updated = job.clone();
        updated.data["status"] = api::to_json(&status);
        bounded(jobs.replace_status(&job.name_any(), &PostParams::default(), &updated)).await?;
        operator.announce_change(&job, &seen, &status, outcome.warning).await;
    }
    Ok(outcome.again_in.map_or_else(Action::await_change, Action::requeue))
}

async fn set_finalizer(jobs: &Api<DynamicObject>, job: &DynamicObject, keep: bool) -> kube::Result<()> {
    let others = job.finalizers().iter().map(String::as_str).filter(|name| *name != names::FINALIZER);
    let finalizers: Vec<_> = others.chain(keep.then_some(names::FINALIZER)).collect();
    let patch =
        Patch::Merge(json!({"metadata": {"resourceVersion": job.resource_version(), "finalizers": finalizers}}));
    bounded(jobs.patch_metadata(&job.name_any(), &PatchParams::default(), &patch)).await.map(drop)
}

impl Operator {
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

    async fn announce(&self, job: &DynamicObject, type_: EventType, reason: &str, note: &str) {
        const MAX_NOTE: usize = 1000;
        tracing::info!(namespace = job.namespace(), job = job.name_any(), "{reason}: {note}");
        let note = Some(note[..note.floor_char_boundary(MAX_NOTE)].to_owned());
        let event = Event { type_, reason: reason.into(), note, action: "Reconcile".into(), secondary: None };
        let about = ObjectReference {
            api_version: Some("kmr.dev/v1".into()),
            kind: Some("MapReduceJob".into()),
            namespace: job.namespace(),
            name: job.metadata.name.clone(),
            uid: job.uid(),
            // Otherwise the recorder would fold events with different notes into the first.
            resource_version: job.resource_version(),
            field_path: None,
        };
        if let Err(error) = bounded(self.recorder.publish(&event, &about)).await {
            tracing::debug!(%error, "cannot send an Event");
        }
    }
}
