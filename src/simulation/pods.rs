//! Pods: the real AppMaster, and workers that only pretend to compute.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use tokio::{
    sync::{mpsc, watch},
    task::spawn_local,
    time::{Instant, sleep, timeout},
};

use super::{
    check::{SIDE_FILE, TASKS_COUNTER},
    faults::{Process, chance, up_to_millis},
    store::World,
};
use crate::{
    appmaster::{AppMaster, Inbox, Links, Message, Order},
    model::{AttemptId, Failure, Heartbeat, Reason, ShuffleOutput, TaskKind, TaskOutput, WorkerId},
    protocol::{Assignment, Master, Reply, Request},
    scheduler::{PodState, Progress},
    store::{
        Location, Patience,
        staging::{StagedJob, Staging},
        upload::Upload,
    },
};

/// What the pods of one run share.
pub struct RunPods {
    pub world: Arc<World>,
    pub folder: Location,
    pub job: Arc<StagedJob>,
    pub workers: RefCell<Vec<Arc<Process>>>,
}

pub struct AppMasterPod {
    pub process: Arc<Process>,
    pub progress: watch::Receiver<Progress>,
    /// When it ended, and whether it crashed.
    pub end: Rc<Cell<Option<(Instant, bool)>>>,
}

impl RunPods {
    fn staging(&self, process: &Arc<Process>) -> Staging {
        Staging { store: self.world.store_for(process, Patience::LONG), folder: self.folder.clone() }
    }

    pub fn start_app_master(self: &Rc<Self>, name: String, ended_pod: Option<String>) -> AppMasterPod {
        let process = Process::new(name.clone());
        let (master, Links { inbox, orders, progress }) =
            AppMaster::new(self.staging(&process), self.job.clone(), None);
        let pod = AppMasterPod { process: process.clone(), progress, end: Rc::default() };
        let run = self.clone();
        let end = pod.end.clone();
        spawn_local(async move {
            let serving = async {
                sleep(up_to_millis(2000)).await;
                let writer = format!("{name}/{}", fastrand::u32(..));
                futures::join!(master.run(writer, ended_pod.as_deref()), run.launch(orders, inbox)).0
            };
            let crashed = process.run(serving).await.is_none();
            end.set(Some((Instant::now(), crashed)));
        });
        pod
    }

    async fn launch(self: &Rc<Self>, mut orders: mpsc::UnboundedReceiver<Order>, inbox: Inbox) {
        let mut launched = BTreeMap::<_, Arc<Process>>::new();
        while let Some(order) = orders.recv().await {
            match order {
                Order::Epoch(_) => {}
                Order::Remove(worker) => launched.remove(&worker).into_iter().for_each(|process| delete(&process)),
                Order::Launch(launch) => {
                    let process = Process::new(format!("{} {}", self.job.identity.name, launch.worker));
                    launched.insert(launch.worker, process.clone());
                    let worker = Worker { run: self.clone(), id: launch.worker, inbox: inbox.clone(), process };
                    spawn_local(worker.live());
                }
            }
        }
    }

    pub fn running_workers(&self) -> usize {
        self.workers.borrow_mut().retain(|process| !process.is_dead());
        self.workers.borrow().len()
    }
}

/// A frozen pod is one on a node that is out of reach, so deleting it does not stop it.
pub fn delete(process: &Process) {
    if !process.is_frozen() {
        process.kill();
    }
}

struct Worker {
    run: Rc<RunPods>,
    id: WorkerId,
    inbox: Inbox,
    process: Arc<Process>,
}

impl Worker {
    async fn live(self) {
        let report = |state| self.inbox.send(Message::Pod { worker: self.id, node: None, state });
        let pod = async {
            while self.run.world.faults().quota.is_some_and(|quota| self.run.running_workers() >= quota) {
                // The AppMaster asks for the pod again and again, for as long as it lives.
                if self.inbox.is_closed() {
                    return;
                }
                report(PodState::Queued("quota".into())).await;
                sleep(up_to_millis(2000)).await;
            }
            if !self.inbox.is_closed() {
                self.run.workers.borrow_mut().push(self.process.clone());
                report(PodState::Alive).await;
                sleep(up_to_millis(2000)).await;
                self.serve().await;
            }
        };
        self.process.run(pod).await;
        sleep(up_to_millis(3000)).await;
        report(crate::pods::deleted()).await;
    }

    async fn call(&self, request: Request) -> Reply {
        loop {
            let faults = self.run.world.faults();
            if chance(faults.repeated_message) {
                let inbox = self.inbox.clone();
                let copy = request.clone();
                spawn_local(async move {
                    sleep(up_to_millis(20_000)).await;
                    inbox.call(copy).await
                });
            }
            sleep(up_to_millis(20)).await;
            if !chance(faults.lost_message)
                && let Ok(reply) = timeout(Duration::from_secs(15), self.inbox.call(request.clone())).await
                && !chance(faults.lost_message)
            {
                return reply;
            }
            sleep(up_to_millis(1000)).await;
        }
    }

    async fn serve(&self) {
        let worker = self.id;
        let mut finished = None;
        let activity = Cell::new(0);
        loop {
            let assignment = match self.call(Request::Next { worker, finished: finished.take() }).await {
                Reply::Run(assignment) => assignment,
                Reply::Exit => return,
                _ => continue,
            };
            let attempt = assignment.attempt;
            let keep_in_touch = async {
                loop {
                    sleep(Duration::from_secs(3)).await;
                    let heartbeat = Heartbeat { activity: activity.get(), ..Heartbeat::default() };
                    if let Reply::Exit = self.call(Request::Heartbeat { worker, attempt, heartbeat }).await {
                        return;
                    }
                }
            };
            tokio::select! {
                biased;
                () = keep_in_touch => return,
                result = self.work(assignment, &activity) => finished = Some(Box::new((attempt, result))),
            }
        }
    }

    /// What it writes names the attempts that it came from, so that a second attempt never passes for the first.
    async fn work(
        &self,
        Assignment { attempt, reduces, to_merge, .. }: Assignment,
        activity: &Cell<u64>,
    ) -> Result<TaskOutput, Failure> {
        let staging = self.run.staging(&self.process);
        let faults = self.run.world.faults();
        sleep(up_to_millis(if chance(faults.slow_attempt) { 100_000 } else { 1000 })).await;
        let mut output = TaskOutput::default();
        output.counters.add(TASKS_COUNTER.0, TASKS_COUNTER.1, (attempt.task.kind != TaskKind::Merge).into());
        let content = match attempt.task.kind {
            TaskKind::Map => format!("{attempt}\n").into_bytes(),
            TaskKind::Merge => {
                let objects = to_merge.iter().map(|(map, _)| read_shuffle(&staging, *map));
                futures::future::try_join_all(objects).await?.concat()
            }
            TaskKind::Reduce => self.fetch(&staging, attempt, activity).await?,
        };
        let mut file = Some(format!("part-{:05}", attempt.task.index));
        if attempt.task.kind != TaskKind::Reduce && reduces > 0 {
            staging.store.put(&staging.shuffle(attempt), content.clone().into()).await?;
            output.shuffle = Some(ShuffleOutput::default());
            file = (attempt.task.kind == TaskKind::Map && attempt.task.index == 0).then(|| SIDE_FILE.to_owned());
        }
        if let Some(name) = file {
            let mut upload = Upload::begin(&staging, attempt, self.run.job.outputs[0].join(&name)).await?;
            upload.send(content.into()).await?;
            output.files.push(upload.leave_pending(name).await?);
        }
        if chance(faults.failed_attempt) { Err(Failure::new(Reason::ProgramFailed, "bad luck")) } else { Ok(output) }
    }

    async fn fetch(&self, staging: &Staging, reducer: AttemptId, activity: &Cell<u64>) -> Result<Vec<u8>, Failure> {
        let mut fetched = Vec::new();
        loop {
            activity.set(activity.get() + 1);
            let (outputs, complete) = match self.call(Request::MapOutputs { reducer, from: fetched.len() }).await {
                Reply::MapOutputs { outputs, complete, .. } => (outputs, complete),
                Reply::Exit => return Err(Failure::new(Reason::Disrupted, "the AppMaster is gone")),
                _ => continue,
            };
            for output in outputs {
                fetched.push(read_shuffle(staging, output.attempt).await?);
            }
            if complete {
                fetched.sort();
                return Ok(fetched.concat());
            }
        }
    }
}

async fn read_shuffle(staging: &Staging, attempt: AttemptId) -> Result<bytes::Bytes, Failure> {
    staging.store.get(&staging.shuffle(attempt)).await?.ok_or_else(|| Failure::new(Reason::CorruptShuffle, "missing"))
}
