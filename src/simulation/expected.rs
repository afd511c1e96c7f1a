//! What a job must produce, worked out from its graph alone.

use std::collections::BTreeMap;

use super::{
    graph::{Check, Graph, Source, Stage},
    programs::{RECORDS_PER_FILE, leg},
};
use crate::model::Reason;

/// The routes of some records, sorted.
type Routes = Vec<String>;

#[derive(Default)]
pub struct Expected {
    /// By output, what its parts hold together.
    pub parts: BTreeMap<&'static str, Routes>,
    /// By output, what the files that maps added hold together.
    pub extra_files: BTreeMap<&'static str, Routes>,
    /// The counts of records that are above zero, by name.
    pub counters: BTreeMap<String, i64>,
    /// If there are any, the job never commits, and fails for one of these.
    pub failures: Vec<Reason>,
    /// By stage.
    results: Vec<Routes>,
    input: Routes,
}

impl Expected {
    /// As if no stage settled early.
    pub fn of(graph: &Graph, input_files: usize) -> Self {
        Self::with_rounds(graph, input_files, &BTreeMap::new())
    }

    /// `last_rounds` says where the stages that may settle early did so.
    pub fn with_rounds(graph: &Graph, input_files: usize, last_rounds: &BTreeMap<&str, u32>) -> Self {
        let input = (0..input_files * RECORDS_PER_FILE).map(|number| number.to_string()).collect();
        let mut expected = Self { input, ..Self::default() };
        graph.stages.iter().for_each(|stage| expected.add(stage, last_rounds.get(stage.name).copied()));
        expected.counters.retain(|_, count| *count > 0);
        expected.parts.values_mut().chain(expected.extra_files.values_mut()).for_each(|routes| routes.sort());
        expected
    }

    fn add(&mut self, stage: &Stage, last_round: Option<u32>) {
        let settles_in = last_round.or(stage.repeat.and_then(|repeat| repeat.settles_in));
        let rounds = stage.repeat.map_or(0..=0, |it| 1..=it.max_rounds.min(settles_in.unwrap_or(u32::MAX)));
        self.failures.extend((settles_in > Some(*rounds.end())).then_some(Reason::NotConverged));
        self.failures.extend((stage.check == Some(Check::Fails)).then_some(Reason::CheckFailed));

        let mut records = self.read(stage.inputs[0]);
        for round in rounds {
            records.extend(stage.inputs[1..].iter().flat_map(|source| self.read(*source)));
            if stage.map.is_some() {
                self.run_step(stage, round, 'm', &mut records);
            }
            self.extra_files.extend(stage.output.filter(|_| stage.has_extra_files).map(|it| (it, records.clone())));
            if stage.reduce.is_some_and(|reduce| reduce.program.is_some()) {
                self.run_step(stage, round, 'r', &mut records);
            }
        }
        self.parts.extend(stage.output.map(|output| (output, records.clone())));
        self.results.push(records);
    }

    fn read(&self, source: Source) -> Routes {
        match source {
            Source::Files => self.input.clone(),
            Source::Stage(index) => self.results[index].clone(),
        }
    }

    fn run_step(&mut self, stage: &Stage, round: u32, step: char, records: &mut Routes) {
        let side_records = stage.side_file.map_or(0, |index| self.results[index].len());
        records.iter_mut().for_each(|route| *route += &leg(stage.name, round, step, side_records));
        *self.counters.entry(format!("{}.{step}", stage.name)).or_default() += records.len() as i64;
    }
}
