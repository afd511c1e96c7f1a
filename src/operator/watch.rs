//! Keeps the roster current, and gives each job a task that reconciles it whenever it is woken.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::{StreamExt, future::join_all};
use kube::{
    Api,
    runtime::{WatchStreamExt, watcher},
};
use tokio::time::timeout;

use super::{
    Operator, lock,
    reconcile::{LONG_PAUSE, Next},
    roster::{Entry, Identity},
    summary::{JobSummary, PAGE},
};
use crate::{api::names, system};

/// Every job is reconciled at least this often, even if nothing changes.
const RESYNC: Duration = Duration::from_secs(3600);

impl Operator {
    pub(super) async fn watch_jobs(self: Arc<Self>) {
        let jobs = self.scopes().into_iter().map(|scope| self.follow_jobs(scope));
        let pods = self.args.job_namespaces.iter().map(|namespace| self.follow_app_masters(namespace));
        tokio::join!(join_all(jobs), join_all(pods));
    }

    async fn follow_jobs(self: &Arc<Self>, scope: Option<&str>) {
        let config = watcher::Config::default().page_size(PAGE);
        let mut events = pin!(watcher(JobSummary::api(&self.client, scope), config).default_backoff());
        let mut listed = Vec::new();
        while let Some(event) = events.next().await {
            match event {
                Err(error) => tracing::warn!(%error, "cannot watch jobs"),
                Ok(watcher::Event::Apply(job)) => {
                    let new = lock(&self.roster).update(Entry::of(&job));
                    new.into_iter().for_each(|job| _ = system::spawn(self.clone().tend(job)));
                }
                Ok(watcher::Event::Delete(job)) => lock(&self.roster).remove(&Entry::of(&job)),
                Ok(watcher::Event::Init) => listed.clear(),
                // No job is woken before the whole list is in, or it could get a turn that is not free.
                Ok(watcher::Event::InitApply(job)) => listed.push(Entry::of(&job)),
                Ok(watcher::Event::InitDone) => {
                    let new = lock(&self.roster).replace(scope, std::mem::take(&mut listed));
                    new.into_iter().for_each(|job| _ = system::spawn(self.clone().tend(job)));
                }
            }
        }
    }

    async fn follow_app_masters(&self, namespace: &str) {
        let config = watcher::Config::default().labels(&format!("{}={}", names::ROLE_LABEL, names::APP_MASTER_ROLE));
        let pods = Api::namespaced(self.client.clone(), namespace);
        let mut events = pin!(watcher(pods, config.page_size(PAGE)).default_backoff());
        while let Some(event) = events.next().await {
            let Ok(event) = event.inspect_err(|error| tracing::warn!(namespace, %error, "cannot watch pods")) else {
                continue;
            };
            let concerned = lock(&self.app_master_pods).note(namespace, event);
            for name in concerned {
                lock(&self.roster).get(namespace, &name).inspect(|job| job.wake.notify_one());
            }
        }
    }

    /// Reconciles one job whenever it is woken, until the job is gone.
    async fn tend(self: Arc<Self>, Identity { namespace, name, uid }: Identity) {
        let find = || {
            let roster = lock(&self.roster);
            roster.get(&namespace, &name).filter(|job| job.id.uid == uid).map(|job| (job.wake.clone(), job.secret))
        };
        let mut recent = None;
        while let Some((wake, secret)) = find() {
            let permit = self.shares.of(&namespace).admit(secret).await;
            // Each reconcile is spawned, so that an idle job holds no large future.
            let work = system::spawn(self.clone().reconcile(namespace.clone(), name.clone(), uid.clone(), recent));
            let Next { pause, recent: kept } = work.await.unwrap_or(Next::after(LONG_PAUSE));
            recent = kept;
            drop(permit);
            _ = timeout(pause.map_or(RESYNC, |pause| pause.min(RESYNC)), wake.notified()).await;
        }
        lock(&self.failing_since).remove(&uid);
        lock(&self.last_stores).remove(&uid);
    }
}
