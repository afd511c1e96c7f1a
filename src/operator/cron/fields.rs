//! Rewrites a schedule so that `croner` reads it as a CronJob would.

use std::{collections::BTreeSet, ops::RangeInclusive};

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
const FIELDS: [Field; 5] = [
    Field { range: 0..=59, names: &[], is_a_day: false },
    Field { range: 0..=23, names: &[], is_a_day: false },
    Field { range: 1..=31, names: &[], is_a_day: true },
    Field { range: 1..=12, names: &MONTHS, is_a_day: false },
    Field { range: 0..=6, names: &WEEKDAYS, is_a_day: true },
];

struct Field {
    range: RangeInclusive<usize>,
    names: &'static [&'static str],
    /// Whether this is one of the two fields for days. A day that matches either counts, unless one of them is `*`. So
    /// a list of all days differs from `*`.
    is_a_day: bool,
}

pub fn spelt_out(schedule: &str) -> Result<String, String> {
    let words: Vec<_> = schedule.split_whitespace().collect();
    match words[..] {
        ["@midnight"] => Ok("@daily".into()),
        ["@every", ..] => Err("schedule: unlike a CronJob, kmr does not take @every, since a job needs a time of day \
                               that a restart cannot move; write one such as \"0 */2 * * *\""
            .into()),
        [first, ..] if first.contains("TZ=") => Err("schedule: set timeZone in place of TZ= or CRON_TZ=".into()),
        [_, _, _, _, _] => {
            // What a CronJob would refuse, such as `L` or 7 for Sunday, is left for `croner` to judge.
            let fields = FIELDS.iter().zip(words).map(|(field, text)| field.spelt_out(text).unwrap_or(text.into()));
            Ok(fields.collect::<Vec<_>>().join(" "))
        }
        _ => Ok(words.join(" ")),
    }
}

impl Field {
    fn spelt_out(&self, text: &str) -> Option<String> {
        let mut values = BTreeSet::new();
        let mut has_star = false;
        for item in text.split(',').filter(|item| !item.is_empty()) {
            let (span, step) = item.split_once('/').map_or((item, None), |(span, step)| (span, Some(step)));
            let is_star = ["*", "?"].contains(&span);
            let range = match span.split_once('-') {
                _ if is_star => self.range.clone(),
                Some((first, last)) => self.value(first)?..=self.value(last)?,
                None if step.is_some() => self.value(span)?..=*self.range.end(),
                None => self.value(span)?..=self.value(span)?,
            };
            let step = step.map_or(Some(1), |step| step.parse().ok()).filter(|&step| step > 0 && !range.is_empty())?;
            has_star |= is_star && step == 1;
            values.extend(range.step_by(step));
        }
        Some(match () {
            () if has_star || !self.is_a_day && values.len() == self.range.clone().count() => "*".into(),
            // Hours that are written as a step follow the clocks, so that form is kept.
            () if !self.is_a_day && text.starts_with("*/") => text.into(),
            () => values.iter().map(usize::to_string).collect::<Vec<_>>().join(","),
        })
    }

    fn value(&self, text: &str) -> Option<usize> {
        let named = self.names.iter().position(|name| name.eq_ignore_ascii_case(text));
        named.map(|index| index + self.range.start()).or(text.parse().ok()).filter(|value| self.range.contains(value))
    }
}
