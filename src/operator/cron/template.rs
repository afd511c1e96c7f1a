//! The job for one scheduled time.

use std::sync::LazyLock;

use jiff::{SignedDuration, Span, Timestamp, Zoned, fmt::strtime};
use kube::{ResourceExt, api::DynamicObject};
use regex::Regex;
use serde_json::{Value, json};

use super::schedule::Schedule;
use crate::api::{
    names::{CRON_LABEL, SCHEDULED_TIME_ANNOTATION, shortened},
    to_json,
};

/// A short format can ask for a long text, so these bound what a template grows by.
const MAX_PLACEHOLDERS: usize = 10_000;
const MAX_PLACEHOLDER: usize = 256;

/// The name is the same whoever makes the job, so it cannot be made twice.
pub fn job(cron: &DynamicObject, schedule: &Schedule, time: Timestamp) -> Result<Value, String> {
    let template = &cron.data["spec"]["jobTemplate"];
    let name = cron.name_any();
    let mut metadata = json!({
        "name": format!("{name}-{}", time.strftime("%Y%m%d-%H%M")),
        "labels": template["metadata"]["labels"],
        "annotations": template["metadata"]["annotations"],
        "ownerReferences": [
            {"apiVersion": "kmr.dev/v1", "kind": "CronMapReduceJob", "name": name, "uid": cron.uid(), "controller": true},
        ],
    });
    metadata["labels"][CRON_LABEL] = shortened(&name, 63).into();
    metadata["annotations"][SCHEDULED_TIME_ANNOTATION] = time.to_string().into();
    let mut spec = template["spec"].clone();
    Filler::new(schedule, time).fill(&mut spec, false)?;
    Ok(to_json(&json!({"apiVersion": "kmr.dev/v1", "kind": "MapReduceJob", "metadata": metadata, "spec": spec})))
}

struct Filler {
    time: Zoned,
    /// The schedule's earlier times that a change of the clocks could make look like this one.
    neighbours: Vec<Zoned>,
    filled: usize,
}

impl Filler {
    fn new(schedule: &Schedule, time: Timestamp) -> Self {
        // Clocks change by one of these.
        let earlier = [30, 60, 120].map(|minutes| time.checked_sub(SignedDuration::from_mins(minutes)));
        let neighbours = earlier.into_iter().flatten().filter(|&earlier| schedule.includes(earlier));
        let zoned = |time: Timestamp| time.to_zoned(schedule.zone.clone());
        Self { time: zoned(time), neighbours: neighbours.map(zoned).collect(), filled: 0 }
    }

    /// Commands and inline files are left alone, because `$(...)` means something to a shell.
    fn fill(&mut self, value: &mut Value, applies: bool) -> Result<(), String> {
        const FIELDS: [&str; 6] = ["paths", "path", "url", "env", "properties", "dependsOn"];
        match value {
            Value::String(text) if applies => *text = self.substitute(text)?,
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.fill(item, applies))?,
            Value::Object(fields) => {
                for (name, field) in fields {
                    self.fill(field, applies || FIELDS.contains(&name.as_str()))?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn substitute(&mut self, text: &str) -> Result<String, String> {
        static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\$\((scheduled\w*) *([+-][^:)]*)?(?::([^)]*))?\)").expect("the pattern is valid")
        });
        let mut filled = String::new();
        let mut end = 0;
        for found in PLACEHOLDER.captures_iter(text) {
            self.filled += 1;
            if self.filled > MAX_PLACEHOLDERS {
                return Err(format!("jobTemplate: it has over {MAX_PLACEHOLDERS} placeholders; use fewer"));
            }
            let whole = found.get_match();
            let spelt = || {
                let usual = match &found[1] {
                    "scheduledDate" => "%Y-%m-%d",
                    "scheduledTime" => "%Y-%m-%dT%H-%M",
                    _ => return None,
                };
                let offset = found.get(2).map_or(Ok(Span::new()), |offset| offset.as_str().replace(' ', "").parse());
                self.spell(offset.ok()?, found.get(3).map_or(usual, |format| format.as_str()))
            };
            let spelt = (whole.len() <= MAX_PLACEHOLDER).then(spelt).flatten().filter(|it| it.len() <= MAX_PLACEHOLDER);
            let advice = "write one such as $(scheduledDate-1d) or $(scheduledTime-2h:%Y/%m/%d/%H)";
            filled += &text[end..whole.start()];
            filled += &spelt.ok_or_else(|| format!("jobTemplate: cannot fill in {}; {advice}", whole.as_str()))?;
            end = whole.end();
        }
        Ok(filled + &text[end..])
    }

    /// Adds `-2` where only a change of the clocks would give an earlier job the same value.
    fn spell(&self, offset: Span, format: &str) -> Option<String> {
        let time = self.time.checked_add(offset).ok()?;
        let mut text = strtime::format(format, &time).ok()?;
        let at_hour = |hour| strtime::format(format, &time.with().hour(hour).build().ok()?).ok();
        let looks_the_same = |other: Zoned| {
            other.datetime() == time.datetime() && strtime::format(format, &other).is_ok_and(|spelt| spelt == text)
        };
        let mut others = self.neighbours.iter().filter_map(|neighbour| neighbour.checked_add(offset).ok());
        // A format that leaves out the hour is meant to be shared.
        if others.any(looks_the_same) && at_hour(10) != at_hour(11) {
            text.insert_str(text.trim_end_matches('/').len(), "-2");
        }
        Some(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filler(schedule: &str, time: &str) -> Filler {
        Filler::new(&Schedule::parse(schedule, Some("Europe/Paris")).unwrap(), time.parse().unwrap())
    }

    #[test]
    fn times_are_filled_in_by_the_calendar_and_only_in_data_fields() {
        let mut filler = filler("30 0 * * *", "2026-03-01T00:30+01:00");
        let text = "$(scheduledDate-1d) $(scheduledTime - 1h:%d/%H:%M) $(scheduledDate-1mo:%m) $(HOME)";
        let mut spec = json!({"map": {"command": [text], "env": [{"value": text}]}});
        filler.fill(&mut spec, false).unwrap();
        assert_eq!(spec, json!({"map": {"command": [text], "env": [{"value": "2026-02-28 28/23:30 02 $(HOME)"}]}}));
        for mistake in ["$(scheduledDay)", "$(scheduledDate-1)", "$(scheduledTime:%!)"] {
            assert!(filler.substitute(mistake).unwrap_err().contains(mistake));
        }
        assert!(filler.substitute(&"$(scheduledDate)".repeat(MAX_PLACEHOLDERS)).unwrap_err().contains("use fewer"));
    }

    #[test]
    fn only_values_that_a_change_of_the_clocks_would_repeat_are_made_distinct() {
        for (schedule, time, placeholder, expected) in [
            ("@hourly", "2026-10-25T02:00+02:00", "$(scheduledTime)", "2026-10-25T02-00"),
            ("@hourly", "2026-10-25T02:00+01:00", "$(scheduledTime)", "2026-10-25T02-00-2"),
            ("@hourly", "2026-10-25T03:00+01:00", "$(scheduledTime)", "2026-10-25T03-00"),
            ("@hourly", "2026-10-25T03:00+01:00", "$(scheduledTime-1h:%d/%H/)", "25/02-2/"),
            ("@hourly", "2026-10-25T02:00+01:00", "$(scheduledTime-1d:%d/%H)", "24/02-2"),
            ("@hourly", "2026-03-30T03:00+02:00", "$(scheduledTime-1d:%d/%H)", "29/03-2"),
            ("@hourly", "2026-10-25T02:00+01:00", "$(scheduledDate) $(scheduledTime:%H%z)", "2026-10-25 02+0100"),
            ("0 3 * * *", "2026-10-25T03:00+01:00", "$(scheduledTime-1h:%H)", "02"),
            ("*/30 * * * *", "2026-10-20T02:30+02:00", "$(scheduledTime:%H)", "02"),
        ] {
            assert_eq!(filler(schedule, time).substitute(placeholder).unwrap(), expected, "{placeholder} at {time}");
        }
    }
}
