//! Resources, attempts, timeouts and the environment.

use std::time::Duration;

use super::{Refusal, Result, args::Arguments, conf::Conf, kubernetes_name, lacking};
use crate::api::{Amount, AppMasterSpec, EnvVar, JobSpec, Resources, Span, TaskSpec};

pub fn translate(arguments: &Arguments, conf: &mut Conf, spec: &mut JobSpec) -> Result<()> {
    task("map", arguments, conf, &mut spec.map.task)?;
    let mut unused = Default::default();
    let reduce = spec.reduce.as_mut().unwrap_or(&mut unused);
    task("reduce", arguments, conf, &mut reduce.task)?;
    reduce.slow_start = conf.number("mapreduce.job.reduce.slowstart.completedmaps")?;
    let reduces = reduce.tasks.unwrap_or(0);
    spec.max_tasks =
        conf.positive::<i32>("mapreduce.job.max.map")?.map(|maps| maps.saturating_add(reduces).min(1_000_000));

    let names = ["yarn.app.mapreduce.am.resource.mb", "yarn.app.mapreduce.am.resource.cpu-vcores"];
    let app_master = AppMasterSpec {
        resources: resources(names, spec.app_master_resources(), conf)?,
        max_attempts: conf.positive("mapreduce.am.max-attempts")?,
        ..Default::default()
    };
    spec.app_master = (app_master != AppMasterSpec::default()).then_some(app_master);
    let timeout = conf.number::<i64>("mapreduce.task.timeout")?;
    spec.task_timeout = timeout.map(|millis| Span(Duration::from_millis(millis.max(0) as u64)));
    // On Hadoop, true only allows a small job to run in one container, which is kmr's default.
    spec.uber = conf.flag("mapreduce.job.ubertask.enable")?.filter(|enabled| !enabled);
    if let Some(queue) = conf.text("mapreduce.job.queuename").filter(|queue| queue != "default") {
        spec.queue = kubernetes_name(&queue, 63);
        if spec.queue.as_ref() != Some(&queue) {
            conf.warn(format!(
                "the queue {queue} becomes the Kueue LocalQueue {}",
                spec.queue.as_deref().unwrap_or("(none)")
            ));
        }
    }
    Ok(())
}

fn task(kind: &str, arguments: &Arguments, conf: &mut Conf, task: &mut TaskSpec) -> Result<()> {
    let name = |rest: &str| format!("mapreduce.{kind}.{rest}");
    task.resources = resources([&name("memory.mb"), &name("cpu.vcores")], task.resources(), conf)?;
    task.max_attempts = conf.positive(&name("maxattempts"))?;
    task.max_failed_percent = conf.positive(&name("failures.maxpercent"))?;
    task.speculative = conf.flag(&name("speculative"))?;
    task.parallelism = conf.positive(&format!("mapreduce.job.running.{kind}.limit"))?;
    task.ignore_exit_code = (conf.flag("stream.non.zero.exit.is.failure")? == Some(false)).then_some(true);

    let list = conf.text(&name("env")).or(conf.text("mapred.child.env")).unwrap_or_default();
    let mut variables = Vec::new();
    for piece in list.split(',').filter(|piece| !piece.trim().is_empty()) {
        match (piece.split_once('='), variables.last_mut()) {
            (None, Some((_, value))) => *value = format!("{value},{piece}"),
            _ => variables.push(assignment(&name("env"), piece.trim_start())?),
        }
    }
    variables.extend(conf.below(&name("env.")));
    if let Some((variable, _)) = variables.iter().find(|(_, value)| value.contains('$')) {
        return lacking(&name("env"), &format!("{variable}=$..."), "write the value out, or set it in the image");
    }
    for (_, pair) in arguments.each(&["cmdenv"]) {
        variables.push(assignment("-cmdenv", &conf.expand(pair)?)?);
    }
    task.env =
        variables.into_iter().map(|(name, value)| EnvVar { name, value: Some(value), value_from: None }).collect();
    Ok(())
}

fn assignment(source: &str, pair: &str) -> Result<(String, String)> {
    let parts = pair.split_once('=').filter(|(name, _)| !name.is_empty());
    parts
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or_else(|| Refusal::Usage(format!("{source} {pair} is not NAME=VALUE")))
}

/// YARN enforces a container's memory but not its cores. So memory becomes a request and a limit, and cores a request.
fn resources([memory, cores]: [&str; 2], mut resources: Resources, conf: &mut Conf) -> Result<Option<Resources>> {
    let memory = conf.positive::<u32>(memory)?;
    let cores = conf.positive::<u32>(cores)?;
    if let Some(mebibytes) = memory {
        for amounts in [&mut resources.requests, &mut resources.limits] {
            amounts.insert("memory".into(), Amount(format!("{mebibytes}Mi")));
        }
    }
    resources.requests.extend(cores.map(|cores| ("cpu".into(), Amount(cores.to_string()))));
    Ok(memory.or(cores).map(|_| resources))
}
