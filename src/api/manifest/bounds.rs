//! Measures YAML before it is loaded, since a few kilobytes of aliases or brackets can stand for any amount of work.

use std::{collections::HashMap, ffi::CStr, marker::PhantomData, mem::MaybeUninit};

const MAX_DEPTH: usize = 100;
/// Room for about 10,000 jobs.
const MAX_VALUES: u64 = 2_000_000;
const MAX_TEXT: u64 = 128 << 20;
/// The parser compares each with all the others, before it gives any event.
const MAX_TAG_DIRECTIVES: usize = 1000;

/// With every alias written out.
#[derive(Clone, Copy, Default)]
struct Size {
    values: u64,
    text: u64,
}

/// Leaves a mistake in the syntax for the loader to report.
pub fn check(yaml: &str) -> Result<(), String> {
    if yaml.matches("%TAG").count() > MAX_TAG_DIRECTIVES {
        return Err(format!("it has over {MAX_TAG_DIRECTIVES} %TAG directives; remove them"));
    }
    let mut total = Size::default();
    let mut anchors = HashMap::new();
    // For each collection that has not ended: its anchor, and the total before it.
    let mut open = Vec::new();
    for event in Parser::new(yaml) {
        match event {
            Event::DocumentStart => anchors = HashMap::new(),
            Event::Scalar { anchor, length } => {
                define(&mut anchors, anchor, Size { values: 1, text: length })?;
                total.values += 1;
                total.text += length;
            }
            Event::CollectionStart { anchor, tag_length } => {
                open.push((anchor, total));
                total.values += 1;
                total.text += tag_length;
            }
            Event::CollectionEnd => {
                let (anchor, before) = open.pop().unwrap_or_default();
                let size = Size { values: total.values - before.values, text: total.text - before.text };
                define(&mut anchors, anchor, size)?;
            }
            Event::Alias(name) => {
                let unknown = || format!("the alias *{name} does not come after the value marked &{name}; correct it");
                let size = anchors.get(&name).ok_or_else(unknown)?;
                total.values += size.values;
                total.text += size.text;
            }
            Event::Other => {}
        }
        if open.len() > MAX_DEPTH {
            return Err(format!("it is nested over {MAX_DEPTH} deep; check its brackets"));
        }
        if total.values > MAX_VALUES || total.text > MAX_TEXT {
            let limits = format!("{MAX_VALUES} values or {}Mi of text", MAX_TEXT >> 20);
            return Err(format!("with its aliases written out, it holds over {limits}; split it, or use fewer"));
        }
    }
    Ok(())
}

/// Once a name has been used twice, `serde_yaml` resolves aliases to the wrong values.
fn define(anchors: &mut HashMap<String, Size>, anchor: Option<String>, size: Size) -> Result<(), String> {
    match anchor {
        Some(name) if anchors.insert(name.clone(), size).is_some() => {
            Err(format!("the anchor &{name} marks two values in one document; rename one"))
        }
        _ => Ok(()),
    }
}

enum Event {
    DocumentStart,
    Scalar { anchor: Option<String>, length: u64 },
    CollectionStart { anchor: Option<String>, tag_length: u64 },
    CollectionEnd,
    Alias(String),
    Other,
}

/// The parser under `serde_yaml`, which itself reads a whole document before it shows any of it.
struct Parser<'a> {
    /// It points to itself, and so must not move.
    state: Box<MaybeUninit<unsafe_libyaml::yaml_parser_t>>,
    input: PhantomData<&'a str>,
}

impl<'a> Parser<'a> {
    fn new(yaml: &'a str) -> Self {
        let mut parser = Self { state: Box::new_uninit(), input: PhantomData };
        let state = parser.state.as_mut_ptr();
        // SAFETY: the first call initializes the state, which stays in its box, and `yaml` outlives it.
        unsafe {
            assert!(unsafe_libyaml::yaml_parser_initialize(state).ok);
            unsafe_libyaml::yaml_parser_set_encoding(state, unsafe_libyaml::YAML_UTF8_ENCODING);
            unsafe_libyaml::yaml_parser_set_input_string(state, yaml.as_ptr(), yaml.len() as u64);
        }
        parser
    }
}

impl Iterator for Parser<'_> {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        let mut raw = MaybeUninit::uninit();
        // SAFETY: a call that succeeds initializes the event. Its type says which part of the union is set, and its
        // strings are null or end in NUL. They are copied before the event is deleted.
        unsafe {
            if unsafe_libyaml::yaml_parser_parse(self.state.as_mut_ptr(), raw.as_mut_ptr()).fail {
                return None;
            }
            let raw = raw.assume_init_mut();
            let text = |at: *mut u8| (!at.is_null()).then(|| CStr::from_ptr(at.cast()).to_string_lossy().into_owned());
            let length = |at| text(at).map_or(0, |text| text.len() as u64);
            let start = |anchor, tag| Event::CollectionStart { anchor: text(anchor), tag_length: length(tag) };
            let data = &raw.data;
            let event = match raw.type_ {
                unsafe_libyaml::YAML_STREAM_END_EVENT | unsafe_libyaml::YAML_NO_EVENT => None,
                unsafe_libyaml::YAML_DOCUMENT_START_EVENT => Some(Event::DocumentStart),
                unsafe_libyaml::YAML_SCALAR_EVENT => Some(Event::Scalar {
                    anchor: text(data.scalar.anchor),
                    length: data.scalar.length + length(data.scalar.tag),
                }),
                unsafe_libyaml::YAML_SEQUENCE_START_EVENT => {
                    Some(start(data.sequence_start.anchor, data.sequence_start.tag))
                }
                unsafe_libyaml::YAML_MAPPING_START_EVENT => {
                    Some(start(data.mapping_start.anchor, data.mapping_start.tag))
                }
                unsafe_libyaml::YAML_SEQUENCE_END_EVENT | unsafe_libyaml::YAML_MAPPING_END_EVENT => {
                    Some(Event::CollectionEnd)
                }
                unsafe_libyaml::YAML_ALIAS_EVENT => text(data.alias.anchor).map(Event::Alias),
                _ => Some(Event::Other),
            };
            unsafe_libyaml::yaml_event_delete(raw);
            event
        }
    }
}

impl Drop for Parser<'_> {
    fn drop(&mut self) {
        // SAFETY: `new` initialized the state, and nothing uses it after this.
        unsafe { unsafe_libyaml::yaml_parser_delete(self.state.as_mut_ptr()) }
    }
}

#[cfg(test)]
mod tests {
    use crate::api::manifest::documents;

    fn refusal(yaml: &str) -> String {
        documents(yaml.as_bytes()).unwrap_err()
    }

    #[test]
    fn aliases_cannot_multiply_values_or_text_in_one_document_or_over_many() {
        let repeated = |value: &str, times| format!("a: &a {value}\nb: [{}]\n", "*a,".repeat(times));
        let list = format!("[{}]", "1,".repeat(10_000));
        let doubling = (1..60).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
        for yaml in [
            repeated(&list, 10_000),
            repeated(&"x".repeat(100_000), 10_000),
            format!("{}---\n", repeated(&list, 100)).repeat(3),
            format!("a0: &a0 1\n{}", doubling.collect::<String>()),
        ] {
            assert!(refusal(&yaml).contains("aliases written out"));
        }
    }

    #[test]
    fn deep_nesting_is_refused_but_brackets_in_text_are_only_text() {
        for opening in ["[", "{a: ", "- "] {
            assert!(refusal(&opening.repeat(100_000)).contains("nested over 100"), "{opening}");
        }
        let brackets = "[".repeat(1000);
        documents(format!("a: '{brackets}'\nb: |\n  {brackets}\nc: x{brackets} # {brackets}").as_bytes()).unwrap();
    }

    #[test]
    fn countless_tag_directives_are_refused() {
        let directives: String = (0..2000).map(|number| format!("%TAG !t{number}! tag:x\n")).collect();
        assert!(refusal(&format!("{directives}---\na: 1")).contains("%TAG directives"));
    }

    #[test]
    fn an_alias_gives_its_own_value_or_is_refused() {
        let merged = documents(b"a: &a {x: 1}\nb: {<<: *a, y: 2}\n---\nc: &a 3\nd: *a").unwrap();
        assert_eq!(merged[0]["b"], serde_json::json!({"x": 1, "y": 2}));
        assert_eq!(merged[1]["d"], 3);
        assert!(refusal("[&a 1, &a 2, &b 3, *a]").contains("&a marks two values"));
        assert!(refusal("&a [1, *a]").contains("the alias *a"));
    }
}
