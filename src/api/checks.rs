//! The parts of a spec that act on counters: `checks` and `repeat`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Check, CounterName, Repeat};

const MAX_CHECKS: usize = 32;
const MAX_ROUNDS: i32 = 10_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.min) || has(self.max)", "message": "set min, max or both"},
]))]
pub struct CheckSpec {
    /// A counter's group and name, such as Task/MAP_INPUT_RECORDS. One that nothing has counted is 0.
    #[schemars(length(max = 512), regex(pattern = r"^[^/]+/."))]
    pub counter: String,
    /// Another counter, by which the first is divided.
    #[schemars(length(max = 512), regex(pattern = r"^[^/]+/."))]
    pub per: Option<String>,
    /// The least value that passes.
    pub min: Option<f64>,
    /// The greatest value that passes.
    pub max: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RepeatSpec {
    /// A counter such as Rank/Changed. Another round follows each one in which it is above 0. By default all of `maxRounds` run.
    #[schemars(length(max = 512), regex(pattern = r"^[^/]+/."))]
    pub while_counter: Option<String>,
    /// The most rounds, up to 10000. If `whileCounter` is still above 0 in the last, the job fails with NotConverged.
    #[schemars(range(min = 1, max = 10_000))]
    pub max_rounds: i32,
}

fn counter(field: &str, text: &str) -> Result<CounterName, String> {
    text.parse().map_err(|why| format!("{field}: {why}"))
}

impl CheckSpec {
    pub fn compile_all(checks: &[Self]) -> Result<Vec<Check>, String> {
        if checks.len() > MAX_CHECKS {
            return Err(format!("checks: there may be at most {MAX_CHECKS}; remove some"));
        }
        let compile = |(index, check): (usize, &Self)| check.compile(&format!("checks[{index}]"));
        checks.iter().enumerate().map(compile).collect()
    }

    fn compile(&self, field: &str) -> Result<Check, String> {
        let Self { min, max, .. } = *self;
        if min.or(max).is_none() {
            return Err(format!("{field}: set min, max or both"));
        }
        if min.into_iter().chain(max).any(|bound| !bound.is_finite()) {
            return Err(format!("{field}: min and max must be finite; leave out the one that does not apply"));
        }
        if min.zip(max).is_some_and(|(min, max)| min > max) {
            return Err(format!("{field}: min is above max, so nothing could pass; swap them"));
        }
        let per = self.per.as_ref().map(|per| counter(&format!("{field}.per"), per)).transpose()?;
        Ok(Check { counter: counter(&format!("{field}.counter"), &self.counter)?, per, min, max })
    }
}

impl RepeatSpec {
    pub fn compile(&self) -> Result<Repeat, String> {
        if !(1..=MAX_ROUNDS).contains(&self.max_rounds) {
            return Err(format!("repeat.maxRounds must be from 1 to {MAX_ROUNDS}"));
        }
        let while_counter = self.while_counter.as_ref().map(|name| counter("repeat.whileCounter", name)).transpose()?;
        Ok(Repeat { while_counter, max_rounds: self.max_rounds.unsigned_abs() })
    }
}
