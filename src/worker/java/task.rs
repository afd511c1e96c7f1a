//! An attempt at a task of a Hadoop job. The JVM reads the input and writes the output, and kmr shuffles in between.

use std::{fs::File, io};

use super::{
    launch::{Environment, Launch},
    refusal,
    storage::Storage,
    words::{self, garbled},
};
use crate::{
    engine::{Source, collector::Collector, secrets},
    model::{Failure, Reason, TaskKind, TaskOutput, java_heap},
    plan::{self, HadoopTask},
    store,
    worker::{
        attempt::Attempt,
        environment, exit,
        files::LinkedFiles,
        host::{FrameReader, FrameWriter},
        map,
        reduce::{Metered, fetch_sorted},
        shuffle,
    },
};

/// A frame of records ends with the batch that takes it to this size.
const FULL_FRAME: usize = 128 << 10;

/// kmr's end of the task's records.
enum Shuffle<'a, 'b> {
    None,
    Collecting(&'b mut Collector<'a>),
    Fetched(&'b mut Metered<'a>),
}

pub fn map(attempt: &Attempt, step: &HadoopTask) -> io::Result<TaskOutput> {
    let mut output = TaskOutput::default();
    let has_split = !matches!(attempt.input.source, plan::Source::Opaque { splits: 0, .. });
    let mut collector =
        (attempt.assignment.reduces > 0).then(|| Collector::new(&attempt.layout, attempt.workspace.clone()));
    if has_split {
        run(attempt, step, collector.as_mut().map_or(Shuffle::None, Shuffle::Collecting))?;
    }
    collector
        .iter_mut()
        .try_for_each(|collector| map::publish(attempt, collector, shuffle::writer(attempt), &mut output))?;
    Ok(output)
}

pub fn reduce(attempt: &Attempt, step: &HadoopTask) -> io::Result<TaskOutput> {
    let mut output = TaskOutput::default();
    run(attempt, step, Shuffle::Fetched(&mut fetch_sorted(attempt, attempt.workspace.memory / 3)?))?;
    output.counters.count("REDUCE_SHUFFLE_BYTES", attempt.expected_size());
    Ok(output)
}

/// The heap that the job asks for doubles with each retry, and grows with its pod, as far as there is room.
fn heap(step: &HadoopTask, memory_for_jvm: u64, memory: u64, retries: u32) -> u64 {
    let room = java_heap::within(memory_for_jvm);
    let growth = (memory / step.pod_memory.max(1)).max(1 << retries.min(10));
    java_heap::stated_in(&step.options).map_or(room, |asked| asked.saturating_mul(growth).min(room))
}

fn run(attempt: &Attempt, step: &HadoopTask, mut shuffle: Shuffle) -> io::Result<()> {
    let Attempt { context, assignment, .. } = attempt;
    let id = assignment.attempt;
    let heap = heap(step, attempt.memory_for_step, attempt.memory, id.number);
    let environment =
        Environment::set_by(|command| environment::apply_those_of_worker(command, attempt, &step.process.env));
    let launch = Launch { environment, options: step.options.clone(), heap: Some(heap) };
    // The last attempt may have failed on something that an earlier one left in its JVM.
    let host = context.jvms.take_or_start(&launch, id.number > 0, context.in_pod)?;
    let _files = LinkedFiles::create(attempt, attempt.uses(), &host.folder().working_dir())?;

    let is_map = id.task.kind == TaskKind::Map;
    let name = if is_map { "mapper" } else { "reducer" };
    let order = words::encode([
        context.job.identity.run.clone(),
        if is_map { "m" } else { "r" }.into(),
        id.task.index.to_string(),
        environment::number_in_hadoop(id).to_string(),
        attempt.extra_files_dir().display().to_string(),
        attempt.temp_dir().display().to_string(),
    ]);
    let is_reusable = host.converse(attempt, name, |frames, answers| {
        answers.send(b'S', &[&order])?;
        serve(attempt, frames, answers, &mut shuffle, |thrown| explain(attempt, name, thrown, heap))
    })?;
    if is_reusable {
        context.jvms.keep(launch, host);
    }
    Ok(())
}

/// Returns whether the JVM may run another attempt.
fn serve(
    attempt: &Attempt,
    frames: &mut FrameReader,
    answers: &mut FrameWriter,
    shuffle: &mut Shuffle,
    explain: impl Fn(&str) -> Failure,
) -> io::Result<Option<bool>> {
    let live = &attempt.live;
    let mut storage = Storage::new(&attempt.staging.store, live);
    let mut next_records = Vec::new();
    if let Shuffle::Fetched(merge) = shuffle {
        fill(merge, &mut next_records)?;
    }
    while let Some((kind, payload)) = frames.receive()? {
        live.activity.note()?;
        match (kind, &mut *shuffle) {
            (b'R', Shuffle::Collecting(collector)) => collect(attempt, payload, collector)?,
            (b'N', Shuffle::Fetched(merge)) => {
                answers.send(b'A', &[&next_records])?;
                // These are merged while the JVM works on the last.
                fill(merge, &mut next_records)?;
            }
            // A reducer's progress is that of its merge.
            (b'P', Shuffle::Fetched(_)) => {}
            (b'P', _) => {
                let [share] = words::exactly(payload)?;
                live.set_progress((words::parse::<f32>(&share)? * 1000.0) as u64, 1000);
            }
            (b'I', _) => words::exactly(payload).map(|[input]| live.set_input(&input))?,
            (b'G', _) => write_behind(attempt, payload)?,
            (b'C', _) => count(attempt, payload)?,
            (b'D', _) => return words::exactly(payload).map(|[is_reusable]| Some(is_reusable == "true")),
            (b'E', _) => return words::exactly(payload).and_then(|[thrown]| Err(explain(&thrown).into())),
            (b'F', _) => return Err(refusal(payload)?.into()),
            _ => storage.answer(kind, payload, answers)?,
        }
    }
    Ok(None)
}

fn collect(attempt: &Attempt, mut records: &[u8], collector: &mut Collector) -> io::Result<()> {
    let max_length = attempt.input.records.lines.max_length;
    while !records.is_empty() {
        let partition = words::take_number(&mut records)?;
        let key_length = words::take_number(&mut records)?;
        let value_length = words::take_number(&mut records)?;
        let key = words::take(&mut records, key_length)?;
        let value = words::take(&mut records, value_length)?;
        if partition >= attempt.assignment.reduces {
            return Err(garbled());
        }
        if key.len() + value.len() > max_length {
            let message = format!("a record for the shuffle is over {}Mi; write it to a file", max_length >> 20);
            return Err(Failure::new(Reason::RecordTooLarge, message).into());
        }
        collector.push_to(partition, key, value)?;
    }
    Ok(())
}

/// The frame is empty once the records have ended.
fn fill(merge: &mut Metered, frame: &mut Vec<u8>) -> io::Result<()> {
    frame.clear();
    while frame.len() < FULL_FRAME
        && let Some(batch) = merge.next()?
    {
        for record in &batch.records {
            frame.extend((record.key.len() as u32).to_be_bytes());
            frame.extend((record.value.len() as u32).to_be_bytes());
            frame.extend_from_slice(record.key);
            frame.extend_from_slice(record.value);
        }
    }
    Ok(())
}

/// A file for a bucket is better left in the cache, since it is read again.
fn write_behind(attempt: &Attempt, payload: &[u8]) -> io::Result<()> {
    let [path, offset] = words::exactly(payload)?;
    if attempt.output().is_some_and(|output| output.location.bucket().is_none())
        && let Ok(file) = File::open(path)
    {
        store::fs::write_behind(&file, words::parse(&offset)?);
    }
    Ok(())
}

fn count(attempt: &Attempt, payload: &[u8]) -> io::Result<()> {
    for [group, name, amount] in words::decode(payload)?.as_chunks().0 {
        attempt.live.count_hiding_secrets(group, name, words::parse(amount)?)?;
    }
    Ok(())
}

fn explain(attempt: &Attempt, name: &str, thrown: &str, heap: u64) -> Failure {
    let message = format!("the {name} threw {:.1000}", secrets::known().hide_in_text(thrown));
    if thrown.contains("java.lang.OutOfMemoryError") {
        let kind = if name == "mapper" { "map" } else { "reduce" };
        let advice = format!("raise mapreduce.{kind}.memory.mb, and -Xmx if mapreduce.{kind}.java.opts has it");
        return Failure::new(Reason::OutOfMemory, format!("{message}, with a heap of {}Mi; {advice}", heap >> 20));
    }
    exit::full_disk(attempt, &message).unwrap_or_else(|| Failure::new(Reason::ProgramFailed, message))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn the_heap_follows_the_options_and_grows_only_as_far_as_the_pod_allows() {
        let heap_of = |options: &[&str], pod: u64, retries| {
            let process = Arc::new(plan::Process { env: Vec::new(), success_codes: None });
            let options = options.iter().map(|option| option.to_string()).collect();
            heap(&HadoopTask { options, pod_memory: 1250 << 20, process }, (pod << 20) / 5 * 4, pod << 20, retries)
                >> 20
        };
        assert_eq!(heap_of(&[], 1250, 0), 800);
        assert_eq!(heap_of(&["-Xmx1g", "-Xmx300m"], 1250, 0), 300);
        assert_eq!([1, 2].map(|retries| heap_of(&["-Xmx300m"], 1250, retries)), [600, 800]);
        assert_eq!(heap_of(&["-Xmx300m"], 2500, 0), 600);
    }
}
