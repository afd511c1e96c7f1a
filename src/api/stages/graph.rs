//! Checks which stage reads which, and puts them in an order in which they can run.

use std::collections::BTreeSet;

use super::{ResolvedStage, in_stage};
use crate::api::{JobSpec, schema::nearest};

/// For each stage, the places in the list of those that it reads.
type Sources = [BTreeSet<usize>];

pub fn check_reads_no_stage(job: &JobSpec) -> Result<(), String> {
    match job.stages_read().next() {
        Some(name) => Err(format!("the job reads the stage {name:.100}, but has no stages; add them, or name a path")),
        None => Ok(()),
    }
}

pub fn in_order(stages: Vec<ResolvedStage>) -> Result<Vec<ResolvedStage>, String> {
    check_names_differ(&stages)?;
    let sources = stages.iter().map(|stage| sources_of(stage, &stages)).collect::<Result<Vec<_>, _>>()?;
    let mut order = Vec::new();
    let is_due = |place: &usize, order: &[usize]| {
        !order.contains(place) && sources[*place].iter().all(|source| order.contains(source))
    };
    while let Some(next) = (0..stages.len()).find(|place| is_due(place, &order)) {
        order.push(next);
    }
    if order.len() < stages.len() {
        return Err(explain_cycle(&stages, &find_cycle(&sources, &order)));
    }
    check_all_are_needed(&stages, &sources)?;
    let mut stages = Vec::from_iter(stages.into_iter().map(Some));
    Ok(order.into_iter().filter_map(|place| stages[place].take()).collect())
}

/// Tasks' names become file names, and some file systems ignore case.
fn check_names_differ(stages: &[ResolvedStage]) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    match stages.iter().find(|stage| !seen.insert(stage.name.as_str().to_lowercase())) {
        Some(stage) => Err(format!("two stages are named {}, ignoring case; rename one", stage.name)),
        None => Ok(()),
    }
}

fn sources_of(reader: &ResolvedStage, stages: &[ResolvedStage]) -> Result<BTreeSet<usize>, String> {
    let names = || stages.iter().map(|stage| stage.name.as_str());
    let place_of = |wanted: &str| {
        names().position(|name| name == wanted).ok_or_else(|| {
            let others = names().filter(|&name| name != reader.name.as_str());
            let advice = nearest(wanted, others).map_or("add it".into(), |name| format!("did you mean {name}?"));
            in_stage(
                reader.name,
                format!("the stage {wanted:.100} is read, but the job has none of that name; {advice}"),
            )
        })
    };
    reader.spec.stages_read().map(place_of).collect()
}

/// Each stage that is not in `ordered` reads another such stage, so following those leads round a cycle.
fn find_cycle(sources: &Sources, ordered: &[usize]) -> Vec<usize> {
    let is_left = |place: &usize| !ordered.contains(place);
    let mut path = Vec::new();
    let mut next = (0..sources.len()).find(is_left);
    while let Some(place) = next {
        if let Some(start) = path.iter().position(|&earlier| earlier == place) {
            return path.split_off(start);
        }
        path.push(place);
        next = sources[place].iter().copied().find(is_left);
    }
    path
}

fn explain_cycle(stages: &[ResolvedStage], cycle: &[usize]) -> String {
    let names = Vec::from_iter(cycle.iter().map(|&place| stages[place].name.as_str()));
    match names[..] {
        [only] => format!(
            "the stage {only} reads its own result, which is a cycle; to run it on its last result, use repeat, \
             and to give other stages its result as a file, put that in their own files"
        ),
        _ => format!(
            "the stages form a cycle: {} reads {}, which reads {0}; break it, or use repeat in one stage",
            names[0],
            names[1..].join(", which reads "),
        ),
    }
}

fn check_all_are_needed(stages: &[ResolvedStage], sources: &Sources) -> Result<(), String> {
    for (place, stage) in stages.iter().enumerate() {
        let is_read = sources.iter().any(|sources| sources.contains(&place));
        if !is_read && stage.spec.output().is_none() && stage.checks.is_empty() {
            return Err(format!(
                "the stage {} has no reader, output or check, so nothing needs it; give it one, or remove it",
                stage.name
            ));
        }
    }
    match stages.iter().any(|stage| stage.spec.output().is_some()) {
        true => Ok(()),
        false => Err("no stage has an output, so the job would publish nothing; give one an output".into()),
    }
}
