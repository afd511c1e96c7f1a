//! `kmr cache`: shows and frees what is kept for `reuse`.
//!
//! On a cluster the operator does the work, so that the user needs no access to the store.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{bail, ensure};
use futures::TryStreamExt;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams},
};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    cluster::{Cluster, Target, explain},
    display,
};
use crate::{
    api::{KeptStatus, MapReduceJob, cron::CronMapReduceJob, names::CLEAR_CACHE_ANNOTATION, status_of},
    local,
    model::{Millis, random_hex},
    pods::{bounded, pages},
    store::Store,
};

const EXAMPLES: &str = "\
Examples:
  kmr cache list                   what `kmr run` keeps on this machine
  kmr cache list --cluster         what the namespace's jobs keep in their store
  kmr cache clear wordcount -n etl";
const PATIENCE: Duration = Duration::from_secs(300);
const PAGE: u32 = 50;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Lists the scopes, with their sizes and folders.
    List(Choice),
    /// Deletes what is kept. The next run starts from nothing.
    Clear(Choice),
}

#[derive(clap::Args)]
struct Choice {
    /// Only this scope, which by default has the name of its job or schedule.
    scope: Option<String>,
    /// What jobs on the cluster keep, and not what is on this machine. Any option for the cluster implies it.
    #[arg(long)]
    cluster: bool,
    #[command(flatten)]
    target: Target,
}

/// A job or a schedule that has a scope.
struct User {
    api: Api<DynamicObject>,
    name: String,
    kept: KeptStatus,
    is_running: bool,
}

pub async fn main(Args { command }: Args, outer: Target) -> anyhow::Result<()> {
    let clears = matches!(command, Command::Clear(_));
    let (Command::List(choice) | Command::Clear(choice)) = command;
    let target = choice.target.or(outer);
    let rows = match choice.cluster || target.is_given() {
        true => on_the_cluster(&target.connect().await?, choice.scope.as_deref(), clears).await?,
        false => on_this_machine(choice.scope.as_deref(), clears).await?,
    };
    if rows.is_empty() {
        display::say(&format!("Nothing is kept{}.", choice.scope.map_or(String::new(), |name| format!(" for {name}"))));
    } else if clears {
        rows.iter().for_each(|row| display::say(&format!("Cleared {}, which held {}.", row[0], row[1])));
    } else {
        let head = ["SCOPE", "SIZE", "NEXT EXPIRY", "FOLDER"].map(String::from).to_vec();
        super::print(&display::safe(&display::aligned(&Vec::from_iter([head].into_iter().chain(rows)))))?;
    }
    Ok(())
}

fn row(folder: &str, size: u64, expiry: Option<Millis>) -> Vec<String> {
    let expiry = expiry.and_then(|time| jiff::Timestamp::from_second((time / 1000) as i64).ok());
    vec![name_of(folder).into(), display::size(size), expiry.map_or("-".into(), |time| time.to_string()), folder.into()]
}

fn name_of(folder: &str) -> &str {
    folder.rsplit('/').next().unwrap_or(folder)
}

async fn on_this_machine(only: Option<&str>, clears: bool) -> anyhow::Result<Vec<Vec<String>>> {
    let mut rows = Vec::new();
    for kept in local::kept::scopes(&Store::on_this_machine(&[])).await? {
        let name = kept.folder().name();
        if only.is_some_and(|only| only != name) {
            continue;
        }
        let usage = kept.sweep().await?;
        if clears {
            ensure!(!kept.is_in_use().await?, "a run is using {name}; wait for it to end, or stop it");
            kept.clear().await?;
        }
        rows.extend(usage.next_expiry.map(|expiry| row(&kept.folder().to_string(), usage.size, Some(expiry))));
    }
    Ok(rows)
}

async fn on_the_cluster(cluster: &Cluster, only: Option<&str>, clears: bool) -> anyhow::Result<Vec<Vec<String>>> {
    let mut scopes = BTreeMap::<String, Vec<User>>::new();
    for user in users(cluster).await?.into_iter().filter(|it| only.is_none_or(|only| only == name_of(&it.kept.folder)))
    {
        scopes.entry(user.kept.folder.clone()).or_default().push(user);
    }
    let mut rows = Vec::new();
    for (folder, users) in scopes {
        let Some(latest) =
            users.iter().max_by_key(|user| (user.kept.sweep_time.clone(), user.kept.expiry_time.is_none()))
        else {
            continue;
        };
        if clears {
            if let Some(User { name, .. }) = users.iter().find(|user| user.is_running) {
                bail!("the job {name} is using {}; wait for it to end, or kill it", name_of(&folder));
            }
            clear(latest).await?;
        }
        let expiry = latest.kept.expiry_time.as_ref().map(|time| time.0.as_millisecond() as Millis);
        rows.push(row(&folder, latest.kept.size.map_or(0, i64::unsigned_abs), expiry));
    }
    Ok(rows)
}

fn kept_by(resource: &DynamicObject) -> Option<KeptStatus> {
    KeptStatus::deserialize(&resource.data["status"]["kept"]).ok()
}

async fn users(cluster: &Cluster) -> anyhow::Result<Vec<User>> {
    let mut users = Vec::new();
    for (resource, is_job) in
        [(ApiResource::erase::<MapReduceJob>(&()), true), (ApiResource::erase::<CronMapReduceJob>(&()), false)]
    {
        let api = Api::<DynamicObject>::namespaced_with(cluster.client.clone(), &cluster.namespace, &resource);
        let mut pages = pages(&api, ListParams::default().limit(PAGE));
        while let Some(page) = pages.try_next().await.map_err(explain)? {
            users.extend(page.iter().filter(|it| it.metadata.deletion_timestamp.is_none()).filter_map(|it| {
                let is_running = is_job && !status_of(it).phase().is_final();
                Some(User { api: api.clone(), name: it.name_any(), kept: kept_by(it)?, is_running })
            }));
        }
    }
    Ok(users)
}

async fn clear(User { api, name, kept, .. }: &User) -> anyhow::Result<()> {
    let token = random_hex::<8>();
    let patch = Patch::Merge(json!({"metadata": {"annotations": {CLEAR_CACHE_ANNOTATION: token}}}));
    bounded(api.patch(name, &PatchParams::default(), &patch)).await.map_err(explain)?;
    let began = Instant::now();
    while kept_by(&bounded(api.get(name)).await.map_err(explain)?)
        .is_some_and(|now| now.cleared.as_ref() != Some(&token))
    {
        ensure!(
            began.elapsed() < PATIENCE,
            "{} is not cleared yet; check the operator's log and the store",
            kept.folder
        );
        sleep((began.elapsed() / 5).max(Duration::from_millis(200))).await;
    }
    Ok(())
}
