//! The job for one scheduled time.

use std::sync::LazyLock;

use jiff::{Span, Zoned};
use kube::{ResourceExt, api::DynamicObject};
use regex::Regex;
use serde_json::{Value, json};

use crate::api::{
    names::{CRON_LABEL, SCHEDULED_TIME_ANNOTATION, shortened},
    to_json,
};

/// The name is the same whoever makes the job, so it cannot be made twice.
pub fn job(cron: &DynamicObject, time: &Zoned) -> Result<Value, String> {
    let (template, name) = (&cron.data["spec"]["jobTemplate"], cron.name_any());
    let mut metadata = json!({
        "name": format!("{name}-{}", time.timestamp().strftime("%Y%m%d-%H%M")),
        "labels": template["metadata"]["labels"],
        "annotations": template["metadata"]["annotations"],
        "ownerReferences": [
            {"apiVersion": "kmr.dev/v1", "kind": "CronMapReduceJob", "name": name, "uid": cron.uid(), "controller": true},
        ],
    });
    metadata["labels"][CRON_LABEL] = shortened(&name, 63).into();
    metadata["annotations"][SCHEDULED_TIME_ANNOTATION] = time.timestamp().to_string().into();
    let mut spec = template["spec"].clone();
    fill(&mut spec, false, time)?;
    Ok(to_json(&json!({"apiVersion": "kmr.dev/v1", "kind": "MapReduceJob", "metadata": metadata, "spec": spec})))
}

/// Commands and inline files are left alone, because `$(...)` means something to a shell.
fn fill(value: &mut Value, applies: bool, time: &Zoned) -> Result<(), String> {
    const FIELDS: [&str; 6] = ["paths", "path", "url", "env", "properties", "dependsOn"];
    match value {
        Value::String(text) if applies => *text = substitute(text, time)?,
        Value::Array(items) => items.iter_mut().try_for_each(|item| fill(item, applies, time))?,
        Value::Object(fields) => {
            for (name, field) in fields {
                fill(field, applies || FIELDS.contains(&name.as_str()), time)?;
            }
        }
        _ => {}
    }
    Ok(())
}

fn substitute(text: &str, time: &Zoned) -> Result<String, String> {
    static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\$\((scheduled\w*) *([+-][^:)]*)?(?::([^)]*))?\)").expect("the pattern is valid")
    });
    let (mut filled, mut end) = (String::new(), 0);
    for found in PLACEHOLDER.captures_iter(text) {
        let whole = found.get_match();
        let spelt = || {
            let usual = match &found[1] {
                "scheduledDate" => "%Y-%m-%d",
                "scheduledTime" => "%Y-%m-%dT%H-%M",
                _ => return None,
            };
            let offset = found.get(2).map_or(Ok(Span::new()), |offset| offset.as_str().replace(' ', "").parse());
            let format = found.get(3).map_or(usual, |format| format.as_str());
            jiff::fmt::strtime::format(format, &time.checked_add(offset.ok()?).ok()?).ok()
        };
        let advice = "write one such as $(scheduledDate-1d) or $(scheduledTime-2h:%Y/%m/%d/%H)";
        filled += &text[end..whole.start()];
        filled += &spelt().ok_or_else(|| format!("jobTemplate: cannot fill in {}; {advice}", whole.as_str()))?;
        end = whole.end();
    }
    Ok(filled + &text[end..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_filled_in_by_the_calendar_and_only_in_data_fields() {
        let time = "2026-03-01T00:30+02:00[+02:00]".parse().unwrap();
        let text = "$(scheduledDate-1d) $(scheduledTime - 1h:%d/%H:%M) $(scheduledDate-1mo:%m) $(HOME)";
        let mut spec = json!({"map": {"command": [text], "env": [{"value": text}]}});
        fill(&mut spec, false, &time).unwrap();
        assert_eq!(spec, json!({"map": {"command": [text], "env": [{"value": "2026-02-28 28/23:30 02 $(HOME)"}]}}));
        for mistake in ["$(scheduledDay)", "$(scheduledDate-1)", "$(scheduledTime:%!)"] {
            assert!(substitute(mistake, &time).unwrap_err().contains(mistake));
        }
    }
}
