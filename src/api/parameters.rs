//! Fills in a job's `parameters`.

#[cfg(test)]
mod tests;

use std::{borrow::Cow, collections::BTreeMap};

use jiff::{civil::Date, tz::TimeZone};
use serde_json::Value;

use super::{
    JobSpec, invalid,
    placeholders::{self, DATE_FORMAT, FieldError, MAX_PLACEHOLDERS, Place, Placeholder, is_name_character},
    schema::nearest,
    to_json,
};
use crate::model::{Failure, escape_glob};

pub type Parameters = BTreeMap<String, String>;

const MAX_PARAMETERS: usize = 64;
const MAX_NAME: usize = 63;
/// A long value may be used many times, so this bounds what a spec grows by.
const MAX_FILLED_BYTES: usize = 4 << 20;

impl JobSpec {
    /// The job with its parameters filled in. It has no `parameters` left, so no value is ever expanded again.
    pub fn filled(&self) -> Result<Cow<'_, Self>, Failure> {
        if self.parameters.is_empty() { Ok(Cow::Borrowed(self)) } else { self.fill().map(Cow::Owned) }
    }

    /// Unlike [`Self::filled`], this refuses `$(name)` in a path even if the job has no parameters.
    pub(super) fn fill(&self) -> Result<Self, Failure> {
        check_names(&self.parameters).map_err(invalid)?;
        let mut filler = Filler::new(&self.parameters);
        let mut fill = |part: &mut Value| {
            let filled = placeholders::edit_texts(part, &mut |text, place| filler.fill(text, place));
            filled.map_err(|FieldError { field, problem }| format!("{}: {problem}", field.trim_start_matches('.')))
        };
        let mut job = to_json(self);
        let mut take = |field| job.as_object_mut().and_then(|fields| fields.remove(field));
        take("parameters");
        let mut stages = take("stages").unwrap_or(Value::Array(Vec::new()));
        fill(&mut job).map_err(invalid)?;
        for (stage, written) in stages.as_array_mut().into_iter().flatten().zip(&self.stages) {
            fill(stage).map_err(|problem| invalid(format!("in the stage {:.100}, {problem}", written.name)))?;
        }
        job["stages"] = stages;
        job["queryValues"] = to_json(&filler.query_values);
        serde_path_to_error::deserialize(job).map_err(|error| invalid(format!("spec.{error}")))
    }
}

/// For a reader that holds only a few fields of a spec. Texts that validation would refuse are left out.
pub fn fill_texts<'a>(texts: impl Iterator<Item = &'a str>, place: Place, parameters: &Parameters) -> Vec<String> {
    if parameters.is_empty() {
        return texts.map(str::to_owned).collect();
    }
    let mut filler = Filler::new(parameters);
    texts.filter_map(|text| filler.fill(text, place).ok()).collect()
}

fn check_names(parameters: &Parameters) -> Result<(), String> {
    if parameters.len() > MAX_PARAMETERS {
        return Err(format!("parameters: there may be at most {MAX_PARAMETERS}; put the rest in properties"));
    }
    for name in parameters.keys() {
        if name.is_empty() || name.len() > MAX_NAME || !name.chars().all(is_name_character) {
            let advice = format!("use up to {MAX_NAME} letters, digits and _, since - starts an offset");
            return Err(format!("parameters: \"{name:.100}\" cannot be a name; {advice}"));
        }
        if name.starts_with("scheduled") {
            return Err(format!("parameters: names that start with scheduled are a schedule's own; rename {name}"));
        }
    }
    Ok(())
}

struct Filler<'a> {
    parameters: &'a Parameters,
    placeholders: usize,
    bytes: usize,
    query_values: BTreeMap<String, String>,
}

impl<'a> Filler<'a> {
    fn new(parameters: &'a Parameters) -> Self {
        Self { parameters, placeholders: 0, bytes: 0, query_values: BTreeMap::new() }
    }

    fn fill(&mut self, text: &str, place: Place) -> Result<String, String> {
        match place {
            Place::Glob | Place::Path => self.fill_path(text, place),
            Place::Text => placeholders::replace(text, |placeholder| self.value_of(placeholder)),
            Place::Query => placeholders::replace(text, |placeholder| {
                let value = self.value_of(placeholder)?;
                self.query_values.extend(value.map(|value| (placeholder.text.to_owned(), value)));
                Ok(None)
            }),
            Place::Content => Ok(text.to_owned()),
            Place::Elsewhere => placeholders::replace(text, |placeholder| self.refuse_if_declared(placeholder)),
            // Kubernetes reads `$$` as `$`, so it leaves `$$(NAME)` unexpanded.
            Place::PodVariable => placeholders::replace(text, |placeholder| {
                let dollars_before = text[..placeholder.range.start].bytes().rev().take_while(|&byte| byte == b'$');
                if dollars_before.count() % 2 == 1 {
                    return Ok(None);
                }
                Ok(self.value_of(placeholder)?.map(|value| value.replace('$', "$$")))
            }),
        }
    }

    /// Left as it is, the placeholder would be a pattern that matches nothing, or a shell would make it empty.
    fn refuse_if_declared(&self, placeholder: &Placeholder) -> Result<Option<String>, String> {
        if !self.parameters.contains_key(placeholder.name) || placeholder.offset().is_none() {
            return Ok(None);
        }
        Err(format!(
            "{} is filled in only in paths, url, env, properties, dependsOn, partitions and sql; pass it to a program in env, \
             or rename the parameter if this text is meant for a shell",
            placeholder.text
        ))
    }

    fn fill_path(&mut self, path: &str, place: Place) -> Result<String, String> {
        let mut is_whole = false;
        let filled = placeholders::replace(path, |placeholder| {
            let Some(value) = self.value_of(placeholder)? else { return Ok(None) };
            is_whole = placeholder.text == path;
            if !is_whole {
                check_part_of_path(placeholder, &value)?;
            }
            // A date's format is the spec's own text, and may have patterns.
            let is_literal = place == Place::Glob && !is_whole && !placeholder.needs_a_time();
            Ok(Some(if is_literal { escape_glob(&value) } else { value }))
        })?;
        let stand_in = |it: &Placeholder| Ok(self.parameters.contains_key(it.name).then(|| "x".to_owned()));
        let own_text = placeholders::replace(path, stand_in)?;
        if let Some(start) = own_text.find("$(") {
            return Err(self.explain_unknown(&own_text[start..]));
        }
        if !is_whole && dot_segments(&filled) > dot_segments(&own_text) {
            return Err(format!(
                "the values make it {filled:.300}, with a . or .. segment; remove the / at their ends"
            ));
        }
        Ok(filled)
    }

    fn value_of(&mut self, placeholder: &Placeholder) -> Result<Option<String>, String> {
        let Some(given) = self.parameters.get(placeholder.name) else { return Ok(None) };
        let value = if placeholder.needs_a_time() { as_date(given, placeholder)? } else { given.clone() };
        self.placeholders += 1;
        self.bytes += value.len();
        if self.placeholders > MAX_PLACEHOLDERS || self.bytes > MAX_FILLED_BYTES {
            let limits = format!("{MAX_PLACEHOLDERS} times, or for over {}Mi of text", MAX_FILLED_BYTES >> 20);
            return Err(format!("parameters are used over {limits}; use fewer, or shorter values"));
        }
        Ok(Some(value))
    }

    /// `rest` is a path from a `$(` on.
    fn explain_unknown(&self, rest: &str) -> String {
        let written = rest.split_inclusive(')').next().unwrap_or(rest);
        let name = written[2..].trim_start().split(|c| !is_name_character(c)).next().unwrap_or_default();
        let advice = match nearest(name, self.parameters.keys().map(String::as_str)) {
            Some(nearest) => format!("did you mean $({nearest})? Otherwise add it to parameters"),
            None => "add it to parameters".into(),
        };
        format!("{written:.100} names no parameter of the job; {advice}")
    }
}

fn as_date(value: &str, placeholder: &Placeholder) -> Result<String, String> {
    let Placeholder { text, name, .. } = placeholder;
    let date = Date::strptime(DATE_FORMAT, value).ok().filter(|date| date.to_string() == value);
    let midnight = date.and_then(|date| date.to_zoned(TimeZone::UTC).ok()).ok_or_else(|| {
        format!("{text} has an offset or a format, so {name} must be a date such as 2026-01-31, not \"{value:.100}\"")
    })?;
    let spelt = placeholder.shift(&midnight).and_then(|time| placeholder.spell(&time, DATE_FORMAT));
    spelt.ok_or_else(|| format!("cannot fill in {text}; write one such as $({name}-1d) or $({name}+1mo:%Y/%m)"))
}

/// With any of these, an output could be the folder above the one that was meant, and Overwrite would empty that.
fn check_part_of_path(Placeholder { text, name, .. }: &Placeholder, value: &str) -> Result<(), String> {
    if value.chars().all(|character| character == '/' || character.is_whitespace()) {
        return Err(format!("{text} is part of a path, so it cannot be empty or only slashes; give {name} a value"));
    }
    if dot_segments(value) > 0 {
        let advice = "write the folder out in full";
        return Err(format!("{text} is part of a path, so \"{value:.100}\" cannot have a . or .. segment; {advice}"));
    }
    Ok(())
}

fn dot_segments(path: &str) -> usize {
    path.split('/').filter(|segment| [".", ".."].contains(segment)).count()
}
