//! Creates, watches and deletes a run's worker pods.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    pin::pin,
    time::Duration,
};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, sleep_until},
};

use super::{Inbox, Message, Order};
use crate::{
    api::names::{APP_MASTER_ROLE, ROLE_LABEL, RUN_LABEL},
    model::WorkerId,
    pods::{self, DefaultDisk, Launch, PodSummary, WorkerTemplate},
    scheduler::PodState,
};

const CONCURRENT_CALLS: usize = 8;
/// Between tries to create a pod that quota has refused. One waiting pod is tried each time.
const RETRY_PAUSE: Duration = Duration::from_millis(500);
const DELETE_TRIES: u32 = 5;

enum Done {
    Creation(Box<Launch>, Result<(), PodState>),
    Deletion,
}

pub struct Launcher {
    api: Api<Pod>,
    template: WorkerTemplate,
    disk: DefaultDisk,
    inbox: Inbox,
    epoch: Option<u64>,
    /// The workers that the scheduler wants, and whether each one's pod is known to have been created.
    wanted: BTreeMap<WorkerId, bool>,
    /// Those of them whose image is still to be reported.
    with_unknown_image: BTreeSet<WorkerId>,
    /// The pods that exist and are not being deleted.
    present: BTreeSet<WorkerId>,
    /// Pods that must turn up in the listing that is under way.
    unlisted: Vec<WorkerId>,
    to_create: VecDeque<Launch>,
    to_delete: VecDeque<WorkerId>,
    refused: VecDeque<Launch>,
    retry_at: Instant,
    calls: FuturesUnordered<BoxFuture<'static, Done>>,
}

impl Launcher {
    pub fn new(api: Api<Pod>, template: WorkerTemplate, inbox: Inbox) -> Self {
        Self {
            api,
            template,
            disk: DefaultDisk::default(),
            inbox,
            epoch: None,
            wanted: BTreeMap::new(),
            with_unknown_image: BTreeSet::new(),
            present: BTreeSet::new(),
            unlisted: Vec::new(),
            to_create: VecDeque::new(),
            to_delete: VecDeque::new(),
            refused: VecDeque::new(),
            retry_at: Instant::now(),
            calls: FuturesUnordered::new(),
        }
    }

    /// Ends once the AppMaster has, and its last orders are carried out.
    pub async fn run(mut self, mut orders: mpsc::UnboundedReceiver<Order>) {
        let selector = format!("{RUN_LABEL}={},{ROLE_LABEL}!={APP_MASTER_ROLE}", self.template.run.id);
        let summaries = Api::namespaced(self.api.clone().into_client(), &self.template.run.namespace);
        let events = watcher(summaries, watcher::Config::default().labels(&selector).page_size(100));
        let mut events = pin!(events.default_backoff());
        loop {
            self.start_calls();
            tokio::select! {
                biased;
                Some(order) = orders.recv() => self.obey(order),
                Some(done) = self.calls.next() => self.conclude(done).await,
                Some(event) = events.next() => match event {
                    Ok(event) => self.observe(event).await,
                    Err(error) => tracing::warn!(%error, "cannot watch worker pods"),
                },
                () = sleep_until(self.retry_at), if !self.refused.is_empty() => self.retry_one(),
                () = sleep_until(self.disk.next_review()), if self.disk.is_on_trial() => self.review_disk().await,
                () = async {}, if orders.is_closed() && orders.is_empty() && self.calls.is_empty() => return,
            }
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Epoch(epoch) => {
                self.epoch = Some(epoch);
                self.to_delete.extend(self.present.iter().filter(|worker| worker.epoch < epoch));
            }
            Order::Launch(launch) => {
                self.wanted.insert(launch.worker, false);
                self.with_unknown_image.extend(launch.reports_image.then_some(launch.worker));
                self.to_create.push_back(*launch);
            }
            Order::Remove(worker) => {
                if self.wanted.remove(&worker) == Some(true) || self.present.contains(&worker) {
                    self.to_delete.push_back(worker);
                }
                self.with_unknown_image.remove(&worker);
                self.to_create.retain(|launch| launch.worker != worker);
                self.refused.retain(|launch| launch.worker != worker);
            }
        }
    }

    /// Reports the pods that found no node as deleted. The scheduler then launches others, which request no disk.
    async fn review_disk(&mut self) {
        for worker in self.disk.give_up() {
            self.inbox.send(Message::Pod { worker, node: None, state: pods::deleted() }).await;
        }
    }

    fn retry_one(&mut self) {
        self.to_create.extend(self.refused.pop_front());
        self.retry_at = Instant::now() + RETRY_PAUSE;
    }

    fn start_calls(&mut self) {
        while self.calls.len() < CONCURRENT_CALLS {
            let api = self.api.clone();
            let call = if let Some(worker) = self.to_delete.pop_front() {
                delete(api, self.template.name(worker)).boxed()
            } else if let Some(launch) = self.to_create.pop_front() {
                let pod = self.template.pod(&launch);
                let creation = self.disk.create(api, launch.worker.role, pod);
                async move { Done::Creation(launch.into(), creation.await) }.boxed()
            } else {
                return;
            };
            self.calls.push(call);
        }
    }

    async fn conclude(&mut self, done: Done) {
        let Done::Creation(launch, outcome) = done else { return };
        let worker = launch.worker;
        match (outcome, self.wanted.get_mut(&worker)) {
            // If it was created after all, the watch will show it and it will be deleted.
            (_, None) => {}
            (Ok(()), Some(created)) => {
                *created = true;
                // There was room for one, so there may be for more.
                self.retry_one();
            }
            (Err(state), Some(_)) => {
                self.refused.push_back(*launch);
                self.inbox.send(Message::Pod { worker, node: None, state }).await;
            }
        }
    }

    async fn observe(&mut self, event: watcher::Event<PodSummary>) {
        match event {
            watcher::Event::Init => {
                self.present.clear();
                self.unlisted = self.wanted.iter().filter(|(_, created)| **created).map(|(id, _)| *id).collect();
            }
            watcher::Event::InitApply(pod) | watcher::Event::Apply(pod) => {
                let pod = Pod::from(pod);
                self.see(&pod, pods::state(&pod)).await
            }
            watcher::Event::Delete(pod) => {
                let pod = Pod::from(pod);
                match pods::state(&pod) {
                    ended @ PodState::Ended(_) => self.see(&pod, ended).await,
                    _ => self.see(&pod, pods::deleted()).await,
                }
            }
            watcher::Event::InitDone => {
                for worker in std::mem::take(&mut self.unlisted) {
                    if !self.present.contains(&worker) {
                        self.inbox.send(Message::Pod { worker, node: None, state: pods::deleted() }).await;
                    }
                }
            }
        }
    }

    async fn see(&mut self, pod: &Pod, state: PodState) {
        let Some(worker) = self.template.worker_named(&pod.name_any()) else { return };
        self.disk.observe(worker, pod, &state, Instant::now());
        let is_new = match pod.metadata.deletion_timestamp {
            None => self.present.insert(worker),
            Some(_) => {
                self.present.remove(&worker);
                false
            }
        };
        if self.wanted.contains_key(&worker) {
            let node = pod.spec.as_ref().and_then(|spec| spec.node_name.clone());
            self.inbox.send(Message::Pod { worker, node, state }).await;
            if self.with_unknown_image.contains(&worker)
                && let Some(image) = pods::pulled_image(pod)
            {
                self.with_unknown_image.remove(&worker);
                self.inbox.send(Message::Image(worker, image)).await;
            }
        } else if is_new && self.epoch.is_some_and(|epoch| worker.epoch <= epoch) {
            self.to_delete.push_back(worker);
        }
    }
}

/// The operator deletes whatever this leaves.
async fn delete(api: Api<Pod>, name: String) -> Done {
    for pause in (0..DELETE_TRIES).map(|tries| RETRY_PAUSE * (1 << tries)) {
        match pods::delete(&api, &name).await {
            Ok(()) => break,
            Err(error) => tracing::warn!(%error, "cannot delete the pod {name}"),
        }
        sleep(pause).await;
    }
    Done::Deletion
}
