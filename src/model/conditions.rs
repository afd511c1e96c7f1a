//! Conditions on counters: whether a stage goes round again, and whether a run may commit.

use std::{fmt, str::FromStr};

use super::{BAD_RECORDS, BAD_RECORDS_GROUP, Counters, Failure, REJECTED_KEYS, REJECTED_RECORDS, Reason, TASK_GROUP};

/// Written `Group/Name`. Only the name may have a slash.
#[derive(Clone, Debug, PartialEq)]
pub struct CounterName {
    pub group: String,
    pub name: String,
}

impl CounterName {
    /// A counter that nothing has counted is zero.
    pub fn value_in(&self, counters: &Counters) -> i64 {
        counters.get(&self.group, &self.name).unwrap_or(0)
    }
}

impl fmt::Display for CounterName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.group, self.name)
    }
}

impl FromStr for CounterName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('/').filter(|(group, name)| !group.is_empty() && !name.is_empty()) {
            Some((group, name)) => Ok(Self { group: group.into(), name: name.into() }),
            None => Err(format!("{text:?} is not a counter; write its group and name, as in Task/MAP_INPUT_RECORDS")),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Repeat {
    pub while_counter: Option<CounterName>,
    pub max_rounds: u32,
}

impl Repeat {
    /// Whether another round follows the one with this number and these counters.
    pub fn goes_on_after(&self, round: u32, counters: &Counters) -> Result<bool, Failure> {
        let Some(counter) = &self.while_counter else { return Ok(round < self.max_rounds) };
        match counter.value_in(counters) {
            ..=0 => Ok(false),
            _ if round < self.max_rounds => Ok(true),
            value => Err(Failure::new(
                Reason::NotConverged,
                format!("{counter} is still {value} after {round} rounds; raise repeat.maxRounds, or mend the step"),
            )),
        }
    }
}

/// Bounds on a counter, or on its ratio to another.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub counter: CounterName,
    pub per: Option<CounterName>,
    pub min: Option<f64>,
    pub max: Option<f64>,
}

impl Check {
    pub fn test(&self, counters: &Counters) -> Result<(), Failure> {
        let count = self.counter.value_in(counters);
        let (value, found) = match &self.per {
            None => (count as f64, format!("{} is {count}", self.counter)),
            Some(per) => {
                let total = per.value_in(counters);
                let ratio = if count == 0 { 0.0 } else { count as f64 / total as f64 };
                (ratio, format!("{} is {count} and {per} is {total}, a ratio of {ratio}", self.counter))
            }
        };
        let bound = match (self.min, self.max) {
            (Some(min), _) if value < min => format!("below the check's min of {min}"),
            (_, Some(max)) if value > max => format!("above the check's max of {max}"),
            _ => return Ok(()),
        };
        let advice = "nothing was published, so mend the data or the check, and rerun the job";
        Err(Failure::new(Reason::CheckFailed, format!("{found}, which is {bound}; {advice}")))
    }
}

/// How many records a stage's mappers may reject, and how many keys its reducers may.
#[derive(Clone, Debug, PartialEq)]
pub struct RejectionLimits {
    pub records: u64,
    pub keys: u64,
    /// For each input that may have bad rows, its name if it has one, and how many.
    pub bad_rows: Vec<(Option<String>, u64)>,
}

impl RejectionLimits {
    /// `counters` are to be added up.
    pub fn test<'a>(&self, counters: impl Iterator<Item = &'a Counters> + Clone) -> Result<(), Failure> {
        let total_in = |group, name| counters.clone().filter_map(|it| it.get(group, name)).fold(0, i64::saturating_add);
        let total = |name| total_in(TASK_GROUP, name);
        for (input, limit) in &self.bad_rows {
            let found = input.as_ref().map_or(total(BAD_RECORDS), |input| total_in(BAD_RECORDS_GROUP, input));
            if found > *limit as i64 {
                let input = input.as_ref().map_or(String::new(), |name| format!(" {name}"));
                let advice = "the maps' logs have the rows, so mend the data or input.schema, or raise that";
                let message =
                    format!("the input{input} has {found} bad rows, and its maxBadRecords is {limit}; {advice}");
                return Err(Failure::new(Reason::TooManyFailedRecords, message));
            }
        }
        let keys = total(REJECTED_KEYS);
        let records = total(REJECTED_RECORDS).saturating_sub(keys).saturating_sub(total(BAD_RECORDS));
        let (found, field, limit) = match self {
            _ if records > self.records as i64 => {
                (format!("the mappers failed on {records} records"), "map", self.records)
            }
            _ if keys > self.keys as i64 => (format!("the reducers failed on {keys} keys"), "reduce", self.keys),
            _ => return Ok(()),
        };
        let advice = "their logs have the records and errors, so mend the step or the data, or raise that";
        Err(Failure::new(
            Reason::TooManyFailedRecords,
            format!("{found}, and {field}.maxFailedRecords is {limit}; {advice}"),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counters(bad: i64, all: i64) -> Counters {
        let mut counters = Counters::default();
        counters.add("Rows", "bad", bad);
        counters.add("Rows", "all", all);
        counters
    }

    #[test]
    fn a_ratio_includes_its_bounds_and_anything_per_nothing_is_too_much() {
        let check =
            Check { counter: "Rows/bad".parse().unwrap(), per: "Rows/all".parse().ok(), min: None, max: Some(0.01) };
        for (bad, all, passes) in [(1, 100, true), (2, 100, false), (0, 0, true), (1, 0, false)] {
            assert_eq!(check.test(&counters(bad, all)).is_ok(), passes, "{bad} of {all}");
        }
        assert!(check.test(&counters(2, 100)).unwrap_err().message.contains("Rows/bad is 2 and Rows/all is 100"));
        assert!(Check { min: Some(0.5), max: None, ..check }.test(&Counters::default()).is_err());
    }

    #[test]
    fn the_last_round_may_be_the_one_that_converges() {
        let repeat = Repeat { while_counter: "Rows/bad".parse().ok(), max_rounds: 3 };
        assert_eq!(repeat.goes_on_after(2, &counters(1, 0)), Ok(true));
        assert_eq!(repeat.goes_on_after(3, &counters(0, 0)), Ok(false));
        assert_eq!(repeat.goes_on_after(3, &counters(1, 0)).unwrap_err().reason, Reason::NotConverged);
        assert_eq!(Repeat { while_counter: None, ..repeat }.goes_on_after(3, &counters(1, 0)), Ok(false));
    }
}
