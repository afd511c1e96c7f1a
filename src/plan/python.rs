//! Python steps, and where the types of their records hold.

use std::sync::Arc;

use super::step::Process;
use crate::api::{InputFormat, InputMap, InputSpec, JobSpec, MapBuiltin, ReduceBuiltin};

#[derive(Clone, Debug)]
pub struct Python {
    pub call: Call,
    pub process: Arc<Process>,
}

/// What a host loads, and how it calls that.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Call {
    /// `FILE.py:NAME` or `MODULE:NAME`.
    pub target: String,
    pub batch_size: Option<usize>,
    pub is_whole_task: bool,
    /// For all the step's tasks together. With 0, an exception fails the attempt.
    pub max_rejected: u64,
}

/// The stages whose results have types.
#[derive(Default)]
pub(super) struct TypedResults(Vec<String>);

impl TypedResults {
    /// Takes in a stage, after those that it reads.
    pub fn add(&mut self, name: &str, spec: &JobSpec) {
        let maps_with_types = spec.mappers().any(|(input, map)| map.python.is_some() || self.reads(spec, input, &map))
            || spec.combine.as_ref().is_some_and(|combine| combine.python.is_some());
        let has_types = match &spec.reduce {
            None => maps_with_types,
            Some(reduce) => {
                let keeps_types = matches!(reduce.builtin, Some(ReduceBuiltin::Identity | ReduceBuiltin::Sum));
                reduce.task.python.is_some() || keeps_types && maps_with_types && !spec.shuffles_text()
            }
        };
        self.0.extend(has_types.then(|| name.to_owned()));
    }

    /// Whether a mapper gets its input with types. Any other gets the lines that a text output would have.
    pub fn reads(&self, spec: &JobSpec, input: &InputSpec, map: &InputMap) -> bool {
        let passes_on =
            map.builtin == Some(MapBuiltin::Identity) && input.format() == InputFormat::Text && !spec.shuffles_text();
        input.stage.as_ref().is_some_and(|stage| self.0.contains(stage)) && (map.python.is_some() || passes_on)
    }
}
