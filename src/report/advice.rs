//! What a run's own numbers say would make it faster or cheaper.

use super::{Advice, Attempt, Outcome, Record, Topic};
use crate::model::{Millis, TASK_GROUP, TaskKind};

const MI: u64 = 1 << 20;

pub fn of(record: &Record, running: &[Attempt], now: Millis) -> Vec<Advice> {
    let all = [
        (Topic::Skew, skew(record)),
        (Topic::Memory, memory(record, TaskKind::Map, "map")),
        (Topic::Memory, memory(record, TaskKind::Reduce, "reduce")),
        (Topic::Spills, spills(record)),
        (Topic::SmallTasks, small_tasks(record)),
        (Topic::PodWait, pod_wait(record, running, now)),
    ];
    all.into_iter().filter_map(|(topic, text)| Some(Advice { topic, text: text? })).collect()
}

fn succeeded(record: &Record, kind: TaskKind) -> impl Iterator<Item = &Attempt> {
    record.attempts.iter().filter(move |attempt| attempt.outcome == Outcome::Succeeded && attempt.id.task.kind == kind)
}

fn median(numbers: impl Iterator<Item = u64>) -> Option<u64> {
    let mut numbers: Vec<_> = numbers.collect();
    numbers.sort_unstable();
    numbers.get(numbers.len().saturating_sub(1) / 2).copied()
}

fn skew(record: &Record) -> Option<String> {
    let records = |attempt: &Attempt| attempt.details.records.unwrap_or(0);
    let largest = succeeded(record, TaskKind::Reduce).max_by_key(|attempt| records(attempt))?;
    let most = records(largest);
    let usual = median(succeeded(record, TaskKind::Reduce).map(records))?;
    let keys = &record.heaviest.1;
    let named: Vec<_> = keys.iter().map(|(key, values)| format!("{key:?} ({values})")).collect();
    let advice = match keys.first() {
        Some((_, values)) if values.saturating_mul(4) >= most => {
            format!("Its heaviest keys are {}. Add a combiner, or spread those keys with a suffix.", named.join(", "))
        }
        _ => "No one key explains it, so check the shuffle's partitioner and partitionBy.".into(),
    };
    (most >= 10_000 && most / 3 > usual)
        .then(|| format!("{} got {most} records, and the median reducer {usual}. {advice}", largest.id.task))
}

fn memory(record: &Record, kind: TaskKind, step: &str) -> Option<String> {
    if let Some(count) = record.out_of_memory.get(&kind) {
        return Some(format!(
            "{count} of the {step} attempts ran out of memory. Raise the memory in {step}.resources."
        ));
    }
    let uses = succeeded(record, kind).filter_map(|attempt| attempt.details.peak_memory.zip(attempt.details.memory));
    let (used, had) = uses.max().map(|(used, had)| (used.div_ceil(MI), had / MI))?;
    let advice = match used * 100 / had.max(1) {
        ..25 if had >= 512 => "Lower the memory in {}.resources, and more pods will fit.",
        90.. => "Raise the memory in {}.resources, or set {}.maxMemory.",
        _ => return None,
    };
    Some(format!(
        "The {step} pods had {had}Mi of memory, and were seen to use {used}Mi. {}",
        advice.replace("{}", step)
    ))
}

fn spills(record: &Record) -> Option<String> {
    let spilled = record.counters.get(TASK_GROUP, "SPILLED_RECORDS").filter(|&records| records > 0)?;
    Some(format!("Maps spilled {spilled} records to disk. Give them more memory, or lower input.splitSize."))
}

fn small_tasks(record: &Record) -> Option<String> {
    let lengths = || succeeded(record, TaskKind::Map).filter_map(|attempt| attempt.ended?.checked_sub(attempt.started));
    let count = lengths().count();
    let usual = median(lengths())?;
    let advice = "Raise input.splitSize, so that less time goes to starting and recording them.";
    (count >= 100 && usual < 1000).then(|| format!("{count} maps took a median of {usual} ms each. {advice}"))
}

fn pod_wait(record: &Record, running: &[Attempt], now: Millis) -> Option<String> {
    let mut spans: Vec<_> =
        record.attempts.iter().chain(running).map(|it| (it.started, it.ended.unwrap_or(now))).collect();
    spans.sort_unstable();
    let first = record.app_masters.first()?.started;
    let mut takeovers: Vec<_> = record.app_masters.iter().map(|it| it.started).collect();
    takeovers.sort_unstable();
    let mut busy_until = first;
    let mut idle: Millis = 0;
    for (started, ended) in spans {
        // Time with no AppMaster, as in a suspension, is not time spent waiting for pods.
        let app_master = takeovers[..takeovers.partition_point(|&time| time <= started)].last();
        idle = idle.saturating_add(started.saturating_sub(busy_until.max(*app_master.unwrap_or(&first))));
        busy_until = busy_until.max(ended);
    }
    let idle = idle / 1000;
    let all = (busy_until - first) / 1000;
    let advice = "Check quota, free room on the nodes and the image's size. A small job can set uber: true.";
    (idle >= 15 && idle * 3 >= all)
        .then(|| format!("For {idle} of {all} s no task ran, while the job waited for pods. {advice}"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn attempt(task: &str, seconds: std::ops::Range<f64>, output: Value) -> Value {
        let [started, ended] = [seconds.start, seconds.end].map(|second| (second * 1000.0) as u64);
        let id = format!("{task}-e0-0");
        let end = json!({"succeeded": output});
        json!({"attempt": {"id": id, "worker": "w", "memory": 1 << 30, "speculative": false, "started": started, "ended": ended, "end": end}})
    }

    fn advice(attempts: impl IntoIterator<Item = Value>) -> Vec<(Topic, String)> {
        let mut record = Record::default();
        let events = Value::from_iter([json!("appMasterStarted")].into_iter().chain(attempts));
        record.take_in(serde_json::from_value(json!({"writer": "am/1", "time": 0, "events": events})).unwrap());
        of(&record, &[], 0).into_iter().map(|advice| (advice.topic, advice.text)).collect()
    }

    fn reducer(index: u8, records: u64) -> Value {
        let output = json!({"counters": {"Task": {"REDUCE_INPUT_RECORDS": records}}, "heaviestKeys": [[format!("k{index}"), records / 2]]});
        attempt(&format!("r-{index}"), 5.0..60.0, output)
    }

    #[test]
    fn a_sound_job_gets_none() {
        let map =
            attempt("m-0", 3.0..30.0, json!({"counters": {"Task": {"SPILLED_RECORDS": 0}}, "peakMemory": 600 << 20}));
        assert_eq!(advice([map, reducer(0, 50_000), reducer(1, 70_000)]), []);
    }

    #[test]
    fn each_fault_is_named_with_its_numbers() {
        let output = json!({"counters": {"Task": {"SPILLED_RECORDS": 2}}, "peakMemory": 40 << 20});
        let maps = (0..100).map(|index| attempt(&format!("m-{index}"), 20.0..20.25, output.clone()));
        let found = advice(maps);
        for ((topic, text), (expected, words)) in found.iter().zip([
            (Topic::Memory, "had 1024Mi of memory, and were seen to use 40Mi"),
            (Topic::Spills, "200 records"),
            (Topic::SmallTasks, "100 maps took a median of 250 ms"),
            (Topic::PodWait, "For 20 of 20 s"),
        ]) {
            assert!(*topic == expected && text.contains(words), "{text}");
        }
        assert_eq!(found.len(), 4);
        let skewed = advice([reducer(0, 100), reducer(1, 90_000)]);
        assert!(skewed[0].1.starts_with(
            r#"r-000001 got 90000 records, and the median reducer 100. Its heaviest keys are "k1" (45000)"#
        ));
    }
}
