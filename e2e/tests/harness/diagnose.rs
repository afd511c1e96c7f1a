//! What a failing test prints. Nothing here may panic, since the thread already is.

use super::{OPERATOR_NAMESPACE, Run, Test, kubectl, operator, text};

fn section(title: &str, body: &str, most_lines: usize) {
    let lines: Vec<_> = body.lines().collect();
    println!("\n--- {title}\n{}", lines[lines.len().saturating_sub(most_lines)..].join("\n"));
}

fn ask(namespace: &str, arguments: &[&str]) -> String {
    kubectl(namespace).arg("--request-timeout=10s").args(arguments).try_run().unwrap_or_else(|error| error)
}

pub fn print(test: &Test) {
    let namespace = &test.namespace;
    println!("\nnamespace {namespace}, bucket {} (kept)", test.bucket.name);
    for mut event in test.jobs.latest() {
        let job = &mut event["object"];
        job["status"]["conditions"].take();
        let status = serde_yaml::to_string(&job["status"]).unwrap_or_default();
        section(&format!("status of {}", text(&job["metadata"]["name"])), &status, 80);
    }
    let pods = test.pods.all_pods().into_iter().map(|pod| {
        let status = &pod.object["status"];
        format!("{} on {:?}: {} {}\n", pod.name, pod.node, status["phase"], status["containerStatuses"][0]["state"])
    });
    section("pods, including those that have gone", &pods.collect::<String>(), 60);
    let events = ask(namespace, &["get", "events", "--sort-by=.metadata.creationTimestamp"]);
    let routine = [" Pulled ", " Pulling ", " Created ", " Started ", " Scheduled "];
    let notable = events.lines().filter(|line| !routine.iter().any(|reason| line.contains(reason)));
    section("Events", &notable.collect::<Vec<_>>().join("\n"), 40);
    for (pod, log) in test.pods.app_master_logs() {
        section(&format!("log of {pod}"), &log, 80);
    }
    let workers = ["logs", "-l", "kmr.dev/role in (map, reduce, uber)", "--prefix", "--all-containers", "--tail=20"];
    section("logs of the remaining workers", &ask(namespace, &workers), 100);
    section("log of the operator", &ask(OPERATOR_NAMESPACE, &["logs", "-l", operator::PODS, "--tail=30"]), 60);
    let requests: String = test.proxy.requests().iter().map(|request| format!("{request}\n")).collect();
    section("last requests to the store", &requests, 40);
}
