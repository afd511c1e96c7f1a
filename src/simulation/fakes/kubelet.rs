//! Runs each pod's command as a simulated process, and reports how it ends. It also keeps the operator running.

use std::{
    net::{IpAddr, Ipv4Addr},
    path::Path,
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use serde_json::{Value, json};
use tokio::{
    sync::Notify,
    task::JoinHandle,
    time::{sleep, timeout},
};

use super::{
    api_server,
    command::Command,
    network::{self, FakeNetwork},
    resources::{NAMESPACE, PODS, is_being_deleted, name_of},
};
use crate::{
    api::names::RUN_LABEL,
    appmaster,
    operator::Operator,
    pods::EXIT_DISRUPTED,
    simulation::{bugs::Bug, faults::up_to_millis, world::World},
    system::simulated::Process,
    worker,
};

pub const NODES: u8 = 3;
pub const OPERATORS: [&str; 2] = ["operator-0", "operator-1"];
/// No request reaches this address, since the simulation's runtime has no sockets.
pub const STORE_ENDPOINT: &str = "http://127.0.0.1:1";
/// By the time that a kubelet reports a pod's end, the pod's last requests have landed.
const TIME_TO_REPORT: Duration = Duration::from_millis(100);
const EXIT_KILLED: u8 = 137;

#[derive(Clone)]
pub struct Container {
    pub process: Arc<Process>,
    pub node: u8,
    /// Stands for SIGTERM.
    pub terminate: Arc<Notify>,
    /// Its node is gone, so no kubelet will report its end.
    pub is_lost: bool,
}

/// What a process has from its pod.
#[derive(Clone, Default)]
pub struct Setting {
    /// It is empty in the operator.
    pub run: String,
    /// The version of the jobs' image.
    pub image: u8,
}

impl Setting {
    pub fn current() -> Self {
        Process::fake().expect("a kubelet has started the process")
    }
}

/// Starts kmr with this command. The handle gives the exit code, unless the process is killed.
fn start(world: &World, name: &str, node: u8, command: Command, setting: Setting) -> (Container, JoinHandle<u8>) {
    let process = world.start_process(name, setting);
    let container = Container { process: process.clone(), node, terminate: Arc::default(), is_lost: false };
    world.state().containers.insert(name.into(), container.clone());
    world.state().note(format_args!("{name} starts on node-{node}"), &[]);
    let terminated = container.terminate.clone().notified_owned();
    let world = world.clone();
    let main = async move {
        let exit = run_kmr(&world, &command, terminated).await.map_err(|error| format!("{error:#}"));
        let process = Process::current().expect("it runs in the process");
        world.state().note(format_args!("{} exits: {exit:?}", process.name), &[]);
        // The other tasks of a process end with its main one.
        process.kill();
        exit.unwrap_or(1)
    };
    (container, process.spawn_main(main))
}

async fn run_kmr(world: &World, command: &Command, terminated: impl Future<Output = ()>) -> anyhow::Result<u8> {
    let was_disrupted = match command.words[0].as_str() {
        "operator" => {
            Operator::new(command.parse()?, api_server::client(world)).serve(terminated).await.map(|()| false)?
        }
        "appmaster" => {
            let listen = Box::new(network::listen);
            appmaster::cluster::run(command.parse()?, api_server::client(world), listen, terminated).await?
                != ExitCode::SUCCESS
        }
        _ => worker::pod::run(command.parse()?, Box::new(FakeNetwork(world.clone())), terminated).await?,
    };
    Ok(if was_disrupted { EXIT_DISRUPTED } else { 0 })
}

/// One replica of the operator's Deployment.
pub async fn keep_operator_running(world: World, name: &str) {
    let words = format!("operator --image kmr --job-namespace {NAMESPACE} --allowed-endpoint {STORE_ENDPOINT}");
    loop {
        drop(start(&world, name, fastrand::u8(..NODES), Command::of_words(&words), Setting::default()).1.await);
        world.state().reached.insert("a restart of the operator");
        sleep(up_to_millis(10_000)).await;
    }
}

/// `disk` is the folder for the pods' volumes.
pub async fn run_pods(world: World, disk: Arc<Path>) {
    let changed = world.state().resources.of(PODS).changed.clone();
    let mut seen = 0;
    loop {
        let news = world.state().resources.of(PODS).changes[seen..].to_vec();
        seen += news.len();
        for change in news.into_iter().filter(|change| change.verb == "ADDED") {
            let address = Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + change.version as u32).into();
            let Ok(pod) = world.state().resources.get(PODS, name_of(&change.outline)) else { continue };
            tokio::task::spawn_local(Pod::new(world.clone(), &pod, address).run(disk.clone()));
        }
        changed.notified().await;
    }
}

struct Pod {
    world: World,
    name: String,
    uid: Value,
    grace: Duration,
    /// Only the fields of its container that name that and its image.
    container: Value,
    address: IpAddr,
}

impl Pod {
    fn new(world: World, pod: &Value, address: IpAddr) -> Self {
        let fields = ["name", "image", "imagePullPolicy"].map(|key| (key, pod["spec"]["containers"][0][key].clone()));
        Self {
            world,
            name: name_of(pod).into(),
            uid: pod["metadata"]["uid"].clone(),
            grace: Duration::from_secs(pod["spec"]["terminationGracePeriodSeconds"].as_u64().unwrap_or(30)),
            container: Value::from_iter(fields),
            address,
        }
    }

    /// `None` once the object is gone, even if another has its name.
    fn current(&self) -> Option<Arc<Value>> {
        let found = self.world.state().resources.get(PODS, &self.name).ok();
        found.filter(|pod| pod["metadata"]["uid"] == self.uid)
    }

    fn is_deleted(&self) -> bool {
        self.current().is_none_or(|pod| is_being_deleted(&pod))
    }

    fn patch(&self, is_status: bool, patch: &Value) {
        if self.current().is_some() {
            drop(self.world.state().patch(PODS, &self.name, is_status, patch));
        }
    }

    fn remove(&self) {
        if self.current().is_some() {
            self.world.state().remove(PODS, &self.name);
        }
    }

    async fn run(self, disk: Arc<Path>) {
        let (command, run) = loop {
            sleep(up_to_millis(2000)).await;
            let Some(pod) = self.current().filter(|pod| !is_being_deleted(pod)) else { return };
            if let Some(command) = Command::of_pod(&pod, self.address, &self.world.state().resources, &disk) {
                let run = pod["metadata"]["labels"][RUN_LABEL].as_str().expect("every pod belongs to a run");
                break (command, run.to_owned());
            }
        };
        let node = fastrand::u8(..NODES);
        self.patch(false, &json!({"spec": {"nodeName": format!("node-{node}")}}));
        let image = self.world.state().pull(&self.container, node);
        // Only a run with `reuse` looks at this, and every report costs the simulation time.
        let reports_start = self.world.state().scenario.reuse.is_some() && command.words[0] != "appmaster";
        let (container, exit) = start(&self.world, &self.name, node, command, Setting { run, image });
        let running = async {
            if reports_start {
                sleep(up_to_millis(1000)).await;
                let id = self.world.state().image_id(&self.container, image);
                self.report("Running", &id, &json!({"running": {}}));
            }
            self.stop_once_deleted(&container).await;
        };
        let code = tokio::select! {
            biased;
            code = exit => code.unwrap_or(EXIT_KILLED),
            () = running => EXIT_KILLED,
        };
        container.process.kill();
        let is_lost = self.forget(&container);
        if is_lost {
            sleep(TIME_TO_REPORT + up_to_millis(60_000)).await;
            return self.remove();
        }
        sleep(TIME_TO_REPORT + up_to_millis(1000)).await;
        self.report(if code == 0 { "Succeeded" } else { "Failed" }, "", &json!({"terminated": {"exitCode": code}}));
        sleep(up_to_millis(500)).await;
        if self.is_deleted() {
            self.remove();
        }
    }

    /// Returns whether the container was lost with its node.
    fn forget(&self, container: &Container) -> bool {
        let mut state = self.world.state();
        if state.has_bug(Bug::ShuffleIsOnTheNode) {
            state
                .bucket
                .objects
                .retain(|at, object| object.origin.writer != self.name || !at.key().contains("/shuffle/"));
        }
        let is_this_one = |known: &Container| Arc::ptr_eq(&known.process, &container.process);
        state.containers.get(&self.name).is_some_and(is_this_one)
            && state.containers.remove(&self.name).is_some_and(|known| known.is_lost)
    }

    /// Returns when the process is due to be killed.
    async fn stop_once_deleted(&self, container: &Container) {
        let changed = self.world.state().resources.of(PODS).changed.clone();
        while !self.is_deleted() {
            changed.notified().await;
        }
        // A frozen process is on a node that is out of reach. Its pod may be removed by force while it lives on.
        if fastrand::bool() && timeout(up_to_millis(30_000), container.process.thawed()).await.is_err() {
            self.world.state().reached.insert("a process that outlives its pod");
            self.remove();
        }
        container.process.thawed().await;
        sleep(up_to_millis(1000)).await;
        container.terminate.notify_waiters();
        sleep(self.grace).await;
    }

    fn report(&self, phase: &str, image_id: &str, state: &Value) {
        let container = &self.container;
        let status = json!({
            "name": container["name"], "image": container["image"], "imageID": image_id, "ready": false,
            "restartCount": 0, "state": state,
        });
        self.patch(true, &json!({"status": {"phase": phase, "containerStatuses": [status]}}));
    }
}
