//! Keeps the roster current, and gives each job a task that reconciles it whenever it is woken.

use std::{
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use futures::{StreamExt, future::join_all};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, PartialObjectMeta},
    runtime::{WatchStreamExt, watcher},
};
use tokio::{sync::Semaphore, time::timeout};

use super::{Operator, lock, roster::Entry};
use crate::api::{self, names};

/// How many jobs with the same namespace and Secret are reconciled at once. A store that hangs holds up only those.
const PER_TENANT: usize = 8;
/// A job that is at rest is still looked at now and then.
const RESYNC: Duration = Duration::from_secs(3600);

type Tenants = Arc<Mutex<BTreeMap<(String, String), Weak<Semaphore>>>>;

impl Operator {
    pub(super) async fn watch_jobs(self: Arc<Self>) {
        let tenants = Tenants::default();
        let jobs = self.scopes().into_iter().map(|scope| self.follow_jobs(scope, &tenants));
        let pods = self.args.job_namespaces.iter().map(|namespace| self.follow_app_masters(namespace));
        tokio::join!(join_all(jobs), join_all(pods));
    }

    async fn follow_jobs(self: &Arc<Self>, scope: Option<&str>, tenants: &Tenants) {
        let jobs = api::jobs_in(self.client.clone(), scope);
        let mut events = pin!(watcher(jobs, watcher::Config::default().page_size(50)).default_backoff());
        let key = |job: &DynamicObject| (job.namespace().unwrap_or_default(), job.name_any());
        let mut listed = Vec::new();
        while let Some(event) = events.next().await {
            let roster = &mut *lock(&self.roster);
            let mut changed = Vec::new();
            match event {
                Err(error) => tracing::warn!(%error, "cannot watch jobs"),
                Ok(watcher::Event::Apply(job)) => changed.push((key(&job), Entry::of(&job))),
                Ok(watcher::Event::Delete(job)) => roster.remove(&key(&job).0, &key(&job).1),
                Ok(watcher::Event::Init) => listed.clear(),
                // No job is woken before the whole list is in, or it could get a turn that is not free.
                Ok(watcher::Event::InitApply(job)) => listed.push((key(&job), Entry::of(&job))),
                Ok(watcher::Event::InitDone) => {
                    changed = std::mem::take(&mut listed);
                    let present: BTreeSet<_> = changed.iter().map(|(key, _)| key).collect();
                    let in_scope = roster.names().filter(|(namespace, _)| scope.is_none_or(|scope| scope == namespace));
                    for (namespace, name) in in_scope.filter(|key| !present.contains(key)).collect::<Vec<_>>() {
                        roster.remove(&namespace, &name);
                    }
                }
            }
            for ((namespace, name), entry) in changed {
                let uid = entry.uid.clone();
                if roster.update(&namespace, &name, entry) {
                    tokio::spawn(self.clone().tend(namespace, name, uid, tenants.clone()));
                }
            }
        }
    }

    async fn follow_app_masters(&self, namespace: &str) {
        let config = watcher::Config::default().labels(&format!("{}={}", names::ROLE_LABEL, names::APP_MASTER_ROLE));
        let pods = Api::<PartialObjectMeta<Pod>>::namespaced(self.client.clone(), namespace);
        let mut pods = pin!(watcher(pods, config).default_backoff().touched_objects());
        while let Some(pod) = pods.next().await {
            let Ok(pod) = pod.inspect_err(|error| tracing::warn!(namespace, %error, "cannot watch pods")) else {
                continue;
            };
            for owner in pod.owner_references() {
                lock(&self.roster).get(namespace, &owner.name).inspect(|job| job.wake.notify_one());
            }
        }
    }

    /// Ends when the job is gone.
    async fn tend(self: Arc<Self>, namespace: String, name: String, uid: String, tenants: Tenants) {
        let find = || {
            let roster = lock(&self.roster);
            roster.get(&namespace, &name).filter(|job| job.uid == uid).map(|job| (job.wake.clone(), job.secret.clone()))
        };
        while let Some((wake, secret)) = find() {
            let share = share_of(&tenants, (namespace.clone(), secret));
            let permit = share.acquire_owned().await;
            // A task of its own, so that a panic costs one reconcile, and an idle job holds no large future.
            let work = tokio::spawn(self.clone().reconcile(namespace.clone(), name.clone(), uid.clone()));
            let pause = work.await.unwrap_or(Some(Duration::from_secs(60)));
            drop(permit);
            _ = timeout(pause.map_or(RESYNC, |pause| pause.min(RESYNC)), wake.notified()).await;
        }
        lock(&self.failing_since).remove(&uid);
    }
}

fn share_of(tenants: &Tenants, tenant: (String, String)) -> Arc<Semaphore> {
    let mut tenants = lock(tenants);
    tenants.get(&tenant).and_then(Weak::upgrade).unwrap_or_else(|| {
        let share = Arc::new(Semaphore::new(PER_TENANT));
        tenants.retain(|_, other| other.strong_count() > 0);
        tenants.insert(tenant, Arc::downgrade(&share));
        share
    })
}
