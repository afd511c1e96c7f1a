//! An AppMaster with a thousand workers that do no work, over HTTP on loopback.

use std::{sync::Arc, time::Instant};

use serde_json::json;
use tokio::{net::TcpSocket, sync::Barrier, task::JoinSet};

use super::{AppMaster, Links, Order, Tuning, http};
use crate::{
    admission::submit::{Submission, stage},
    api::manifest::parse_spec,
    model::{Heartbeat, Intake, TaskOutput, WorkerId, now},
    plan::Job,
    protocol::{Finished, Reply, Request},
    store::{
        Location, Store, claim,
        journal::writer_in,
        staging::{Identity, Staging, run_folder},
    },
};

const WORKERS: usize = 1000;
const TASKS: usize = 5000;

/// Sends one heartbeat for each attempt, and returns how many attempts it had.
async fn work(worker: WorkerId, client: reqwest::Client, url: String, all_are_busy: Arc<Barrier>) -> usize {
    let call = async |request: Request| -> Reply {
        client.post(&url).bearer_auth("token").json(&request).send().await.unwrap().json().await.unwrap()
    };
    let mut finished = None;
    let mut attempts = 0;
    loop {
        let attempt = match call(Request::Next { worker, slot: 0, finished: finished.take() }).await {
            Reply::Run(assignment) => assignment.attempt,
            Reply::Exit => return attempts,
            _ => continue,
        };
        if attempts == 0 {
            all_are_busy.wait().await;
        }
        let reply = call(Request::Heartbeat { worker, attempt, heartbeat: Heartbeat::default() }).await;
        assert!(matches!(reply, Reply::Continue), "{attempt} was given up");
        attempts += 1;
        finished = Some(Box::new(Finished { attempt, result: Ok(TaskOutput::default()), intake: Intake::default() }));
    }
}

#[tokio::test]
async fn a_thousand_workers_are_busy_at_once_and_no_task_runs_twice() {
    crate::install_tls_provider();
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    let current = limit.current.map(|current| current.max(4 * WORKERS as u64));
    rustix::process::setrlimit(rustix::process::Resource::Nofile, rustix::process::Rlimit { current, ..limit })
        .unwrap();
    let scratch = tempfile::tempdir().unwrap();
    let root: Location = scratch.path().to_str().unwrap().parse().unwrap();
    std::fs::write(scratch.path().join("in"), "x\n".repeat(TASKS)).unwrap();
    let spec = json!({
        "input": {"paths": [root.join("in")], "splitSize": 2}, "output": {"path": root.join("out")},
        "map": {"builtin": "identity", "speculative": false},
    });
    let spec = parse_spec(&spec).unwrap();
    let staging = Staging { store: Store::on_this_machine(&[]), folder: run_folder(&root, None, "job", "run") };
    let submission = Submission {
        identity: Identity { namespace: None, name: "job".into(), run: "run".into(), hash: String::new() },
        start_time: now(),
        spec: &spec,
        outputs: vec![root.join("out")],
        config_maps: &[],
        reuse: None,
        is_forced: false,
    };
    let staged = staging.load_job(&stage(&staging, submission).await.unwrap()).await.unwrap();
    assert!(claim::acquire(&staging, &staged.identity, &staged.outputs).await.unwrap().is_none());
    let tuning = Tuning::on_this_machine(spec, WORKERS).unwrap();
    let (master, Links { inbox, mut orders, .. }) = AppMaster::new(staging, Job::of(&staged).unwrap().into(), tuning);

    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/call", socket.local_addr().unwrap());
    tokio::spawn(axum::serve(socket.listen(1024).unwrap(), http::router(Arc::new(inbox), "token")).into_future());
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let all_are_busy = Arc::new(Barrier::new(WORKERS));
    let workers = async {
        let mut workers = JoinSet::new();
        while let Some(order) = orders.recv().await {
            if let Order::Launch(launch) = order {
                workers.spawn(work(launch.worker, client.clone(), url.clone(), all_are_busy.clone()));
            }
        }
        workers.join_all().await
    };
    let began = Instant::now();
    let (outcome, attempts) = tokio::join!(master.run(writer_in("test"), None), workers);
    outcome.unwrap().unwrap();
    assert_eq!((attempts.len(), attempts.iter().sum()), (WORKERS, TASKS));
    println!(
        "{:.0} calls a second, with the workers on the same thread",
        2.0 * TASKS as f64 / began.elapsed().as_secs_f64()
    );
}
