//! A job's resource, the user who meddles with it, and an operator that takes the real one's steps on fake pods.

use std::{cell::RefCell, fmt, rc::Rc, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    faults::{Process, chance, up_to_millis},
    pods::{self, AppMasterPod, RunPods},
    store::World,
};
use crate::{
    admission::submit::{Submission, stage},
    api::{JobStatus, Phase, names::FINALIZER},
    model::{Failure, Reason},
    operator::{
        decide::{Step, Why, next_step},
        ending::{end_orphan, wind_up},
        observe::{self, Observed},
        status,
    },
    scheduler::PodState,
    store::{
        Patience, claim, cleanup,
        output::check_writable,
        staging::{Identity, Staging},
    },
};

/// By the time that the kubelet reports a pod's end, the pod's last requests have landed.
const TIME_TO_REPORT: Duration = Duration::from_millis(500);

pub struct Job {
    world: Arc<World>,
    began: Instant,
    resource: RefCell<Observed>,
    run: RefCell<Option<Rc<RunPods>>>,
    app_master: RefCell<Option<AppMasterPod>>,
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let status = self.status();
        write!(f, "{:?} {:?} {:?}", status.run, status.phase, status.message)
    }
}

impl Job {
    pub fn new(world: Arc<World>, name: &str, spec: Value) -> Self {
        let metadata = json!({"name": name, "namespace": "n", "uid": name, "finalizers": [FINALIZER]});
        let object = serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
        let resource = RefCell::new(Observed::of(&object, Timestamp::UNIX_EPOCH).unwrap());
        Self { world, began: Instant::now(), resource, run: RefCell::default(), app_master: RefCell::default() }
    }

    pub fn status(&self) -> JobStatus {
        self.resource.borrow().status.clone()
    }

    pub fn is_deleted(&self) -> bool {
        self.resource.borrow().deleted_at.is_some()
    }

    pub fn rerun(&self) {
        self.resource.borrow_mut().rerun = self.status().run;
    }

    /// Returns once the job is at rest.
    pub async fn operate(&self) {
        loop {
            sleep(up_to_millis(1000)).await;
            self.meddle();
            let seen = self.observe();
            let step = next_step(&seen);
            if step == Step::Rest {
                return;
            }
            let process = Process::new(format!("operator of {}", seen.name));
            if !matches!(step, Step::Record(_)) {
                self.world.note(format_args!("{}: {step:?}", process.name));
            }
            // An operator that dies or fails has had its effects, and writes no status.
            if let Some(Ok(status)) = process.run(self.take(step, &seen, &process)).await {
                if status.phase().is_final() && !seen.status.phase().is_final() {
                    self.world.note(format_args!("{}: {:?} {:?}", process.name, status.phase, status.message));
                    self.world.state().check_end(status.run.as_ref().unwrap(), status.failure.as_ref());
                }
                self.resource.borrow_mut().status = status;
            }
        }
    }

    fn meddle(&self) {
        let resource = &mut *self.resource.borrow_mut();
        if resource.status.phase() == Phase::Suspended && chance(0.2) {
            resource.spec.suspend = None;
            if chance(self.world.faults().meddling * 5.0) {
                self.world.note(format_args!("some pending uploads expire"));
                let mut state = self.world.state();
                state.uploads.retain(|_, _| fastrand::bool());
                state.findings.had_expiry = true;
            }
        }
        if chance(self.world.faults().meddling) {
            match fastrand::u8(..10) {
                0 => resource.deleted_at = Some(resource.now),
                1 => resource.rerun = resource.status.run.clone(),
                2..=3 => resource.kill = resource.status.run.clone(),
                4..=6 => resource.spec.suspend = Some(true),
                _ => self.delete_app_master(),
            }
        }
    }

    fn delete_app_master(&self) {
        self.app_master.take().iter().for_each(|pod| pods::delete(&pod.process));
    }

    fn observe(&self) -> Observed {
        let now = Timestamp::UNIX_EPOCH + self.began.elapsed();
        let seen = self.resource.borrow().clone();
        let pod = self.app_master.borrow();
        let named = seen.status.app_master.as_ref().map(|named| &named.pod);
        let pod = pod.as_ref().filter(|pod| Some(&pod.process.name) == named).map(|pod| {
            let end = pod.end.get().filter(|(at, _)| at.elapsed() > TIME_TO_REPORT);
            let state = match end {
                Some((_, true)) => PodState::Ended(Failure::new(Reason::WorkerCrashed, "it crashed")),
                Some((_, false)) => crate::pods::deleted(),
                None if pod.process.is_frozen() && chance(0.1) => crate::pods::deleted(),
                None => PodState::Alive,
            };
            let report = Some(pod.progress.borrow().clone());
            observe::AppMasterPod { created: now, state, has_terminated: end.is_some(), report }
        });
        Observed { now, pod, ..seen }
    }

    /// Returns whether any pod was still there.
    fn remove_pods(&self) -> bool {
        self.delete_app_master();
        self.run.borrow().as_ref().is_some_and(|run| {
            let was_running = run.running_workers() > 0;
            run.workers.borrow().iter().for_each(|process| pods::delete(process));
            was_running && run.running_workers() == 0
        })
    }

    async fn take(&self, step: Step, seen: &Observed, process: &Arc<Process>) -> Result<JobStatus, Failure> {
        let staging =
            |url: &str| Staging { store: self.world.store_for(process, Patience::SHORT), folder: url.parse().unwrap() };
        let staging = staging(seen.status.staging.as_deref().unwrap_or("s3://bucket/none"));
        let places = seen.places.clone()?;
        Ok(match step {
            Step::Rest | Step::AddFinalizer | Step::Expire => unreachable!(),
            Step::Begin => status::begun(seen),
            Step::Record(status) => *status,
            Step::Stage => self.stage(seen, &staging).await?,
            Step::Admit => self.admit(seen, &staging).await?,
            Step::Launch => {
                self.remove_pods();
                let named = seen.status.app_master.clone().unwrap();
                let pod = self.run.borrow().as_ref().unwrap().start_app_master(named.pod, named.ended_pod);
                self.app_master.replace(Some(pod));
                status::launched(seen)
            }
            Step::WindUp(why) => self.wind_up(seen, &staging, why).await?,
            Step::RemovePods | Step::Tidy if self.remove_pods() => seen.status.clone(),
            Step::RemovePods if seen.status.app_master.is_none() => seen.status.clone(),
            Step::RemovePods => self.wind_up(seen, &staging, Why::Confirm).await?,
            Step::Tidy => {
                sleep(TIME_TO_REPORT).await;
                cleanup::sweep(&staging, std::slice::from_ref(&places.output)).await?;
                JobStatus { cleaned_up: Some(true), ..seen.status.clone() }
            }
            Step::Purge => {
                cleanup::purge(&staging).await?;
                self.resource.borrow_mut().has_finalizer = false;
                self.world.state().findings.deleted_jobs.insert(seen.name.clone());
                seen.status.clone()
            }
        })
    }

    async fn stage(&self, seen: &Observed, staging: &Staging) -> Result<JobStatus, Failure> {
        let run = seen.status.run.clone().unwrap();
        let output = seen.places.clone()?.output;
        let identity = Identity {
            namespace: Some("n".into()),
            name: seen.name.clone(),
            run: run.clone(),
            hash: seen.hash.clone(),
        };
        let digest =
            stage(staging, Submission { identity, start_time: 0, spec: &seen.spec, output, config_maps: &[] }).await?;
        let job = Arc::new(staging.load_job(&digest).await?);

        let mut state = self.world.state();
        let maps = state.below(&"s3://bucket/in".parse().unwrap()).count();
        let reduces = seen.spec.reduce.as_ref().and_then(|reduce| reduce.tasks).unwrap_or(0);
        state.findings.tasks.insert(run, (maps, reduces as usize));
        let pods =
            RunPods { world: self.world.clone(), folder: staging.folder.clone(), job, workers: RefCell::default() };
        self.run.replace(Some(Rc::new(pods)));
        Ok(status::staged(seen, digest))
    }

    async fn admit(&self, seen: &Observed, staging: &Staging) -> Result<JobStatus, Failure> {
        let job = self.run.borrow().as_ref().unwrap().job.clone();
        if let Some(rival) = claim::acquire(staging, &job.identity, &job.outputs).await? {
            if self.world.state().findings.deleted_jobs.contains(&rival.holder.name) {
                let theirs = Staging { folder: rival.staging, ..staging.clone() };
                end_orphan(&theirs, format!("operator/{}", fastrand::u32(..))).await?;
            }
            return Ok(seen.status.clone());
        }
        match check_writable(&staging.store, &job.outputs[0], job.spec.output.mode()).await {
            Err(failure) if failure.reason == Reason::StoreUnavailable => Err(failure),
            Err(failure) if seen.status.app_master.is_none() => self.wind_up(seen, staging, Why::Stop(failure)).await,
            _ => Ok(status::accepted(seen)),
        }
    }

    async fn wind_up(&self, seen: &Observed, staging: &Staging, why: Why) -> Result<JobStatus, Failure> {
        let ending = wind_up(staging, &why, format!("operator/{}", fastrand::u32(..)), seen.ended_pod()).await?;
        Ok(status::wound_up(seen, &why, ending))
    }
}
