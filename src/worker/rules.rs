//! Turns a spec into the engine's terms.

use regex::bytes::Regex;

use crate::{
    api::{self, JobSpec, MapBuiltin, ReduceBuiltin},
    engine::{
        Step,
        builtin::{Grep, Identity, Words},
        codec::Codec,
        cut::Cut,
        formats::csv::Dialect,
        input::{InputKey, InputRules},
        key_fields::KeyFields,
        lines::LineRules,
        order::Order,
        partition::{Layout, Partitioner},
        steps::mapping,
    },
    model::{Compression, Failure, InputFormat, Reason},
    protocol::Boundaries,
};

fn invalid(why: impl ToString) -> Failure {
    Failure::new(Reason::InvalidSpec, why.to_string())
}

/// The last step that a record has been through.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum After {
    Map,
    Combine,
    Reduce,
}

/// Whether a record is next made into a line, for a command or the output, which must be the line that it came from.
pub fn marks_empty_value(spec: &JobSpec, after: After) -> bool {
    let combine = spec.combine.iter().filter(|_| after < After::Combine).map(|it| (it.builtin, &it.command));
    let reduce = spec.reduce.iter().filter(|_| after < After::Reduce).map(|it| (it.builtin, &it.task.command));
    let next = combine.chain(reduce).find(|(builtin, _)| *builtin != Some(ReduceBuiltin::Identity));
    !spec.keeps_hadoop_rules() && next.is_none_or(|(_, command)| command.is_some())
}

fn key_separator(spec: &JobSpec) -> u8 {
    spec.input.key_separator.as_ref().and_then(|text| text.bytes().next()).unwrap_or(b'\t')
}

/// Version 0.1 searched only the value.
fn greps_keys_too(spec: &JobSpec) -> bool {
    spec.map.grep.is_some() && spec.input.format() == InputFormat::KeyValue && !spec.is_staged_by_0_1
}

pub fn input(spec: &JobSpec) -> InputRules {
    let input = &spec.input;
    let key = match input.format() {
        _ if greps_keys_too(spec) => InputKey::None,
        InputFormat::KeyValue => InputKey::Before(key_separator(spec)),
        _ if input.send_key() => InputKey::Offset,
        _ => InputKey::None,
    };
    let lines = LineRules {
        delimiter: input.delimiter.clone().map(String::into_bytes),
        max_length: input.max_record_size().0 as usize,
        skip_from: input.skip_records_from.map(|size| size.0),
    };
    let is_next_a_line = match spec.map.builtin {
        Some(MapBuiltin::Identity | MapBuiltin::Grep) => marks_empty_value(spec, After::Map),
        Some(MapBuiltin::Words) => false,
        None => spec.map.task.command.is_some() && !spec.keeps_hadoop_rules(),
    };
    let skip_lines = input.skip_header_lines.unwrap_or(0) as usize;
    InputRules { lines, key, marks_empty_value: input.send_key() && is_next_a_line, skip_lines }
}

/// Where the lines that a command prints end, and whether a CR before that is part of the ending.
pub fn printed_lines(spec: &JobSpec) -> (LineRules, bool) {
    let any_newline = LineRules::newlines(spec.input.max_record_size().0 as usize);
    if spec.keeps_hadoop_rules() {
        return (any_newline, false);
    }
    let is_cr_data = spec.all_inputs().any(|input| input.delimiter.as_deref() == Some("\n"));
    (LineRules { delimiter: Some(b"\n".into()), ..any_newline }, !is_cr_data)
}

pub fn dialect(spec: &JobSpec) -> Dialect {
    let csv = spec.input.csv.clone().unwrap_or_default();
    Dialect {
        delimiter: csv.delimiter.and_then(|text| text.bytes().next()),
        has_header: csv.header.unwrap_or(true),
        is_header_placed: spec.input.skip_header_lines.is_some(),
    }
}

pub fn layout(spec: &JobSpec, partitions: u32, boundaries: &Boundaries) -> Result<Layout, Failure> {
    let shuffle = spec.shuffle();
    let fields = |options: &Option<String>| {
        let parsed = options.as_ref().map(|options| KeyFields::parse(options, shuffle.field_separator()));
        let parsed = parsed.transpose().map_err(invalid)?;
        Ok::<_, Failure>(parsed.map(|fields| fields.with_hadoop_rules(spec.keeps_hadoop_rules())))
    };
    let partitioner = match shuffle.partitioner() {
        api::Partitioner::Hash => Partitioner::Hash,
        api::Partitioner::KeyFields => Partitioner::KeyFields(fields(&shuffle.partition_by)?),
        api::Partitioner::TotalOrder => Partitioner::Ranges(boundaries.0.iter().map(|key| key.0.clone()).collect()),
        api::Partitioner::Modulo => Partitioner::Modulo,
    };
    Ok(Layout { order: fields(&shuffle.sort_by)?.map_or(Order::Bytes, Order::Fields), partitioner, partitions })
}

/// How a line of map output is cut into key and value.
pub fn map_cut(spec: &JobSpec) -> Cut {
    let shuffle = spec.shuffle();
    Cut {
        keep_separator: passes_lines_through(spec),
        marks_empty_value: marks_empty_value(spec, After::Map),
        ..Cut::new(shuffle.separator(), shuffle.key_fields())
    }
}

/// The map step, if it is built in. For any other, the nearest thing to it: `identity`.
pub fn builtin_map(spec: &JobSpec) -> Result<Box<dyn Step>, Failure> {
    if spec.map.builtin == Some(MapBuiltin::Words) {
        return Ok(mapping(Words::default()));
    }
    let identity = Identity { cut: (!spec.input.send_key()).then(|| map_cut(spec)) };
    let Some(grep) = &spec.map.grep else { return Ok(mapping(identity)) };
    let pattern = Regex::new(&grep.pattern).map_err(|error| invalid(api::GrepSpec::explain(&error)))?;
    let input_cut = greps_keys_too(spec).then(|| Cut {
        separator: vec![key_separator(spec)],
        key_fields: 1,
        keep_separator: false,
        marks_empty_value: input(spec).marks_empty_value,
    });
    Ok(mapping(Grep { pattern, input_cut, then: identity }))
}

/// A job that only picks or sorts lines gives them back as they were, with no tab added to one that had none.
fn passes_lines_through(spec: &JobSpec) -> bool {
    let is_identity = |builtin| builtin == Some(ReduceBuiltin::Identity);
    let mut steps = spec.inputs.iter().map(|named| named.map.as_ref().and_then(|own| own.builtin));
    let picks = |builtin| matches!(builtin, Some(MapBuiltin::Identity | MapBuiltin::Grep));
    picks(spec.map.builtin)
        && steps.all(picks)
        && spec.all_inputs().all(|input| !input.send_key())
        && spec.combine.as_ref().is_none_or(|combine| is_identity(combine.builtin))
        && spec.reduce.as_ref().is_none_or(|reduce| is_identity(reduce.builtin))
        && spec.output.separator.is_none()
}

pub fn output_separator(spec: &JobSpec) -> &str {
    if passes_lines_through(spec) { "" } else { spec.output.separator.as_deref().unwrap_or("\t") }
}

pub fn output_codec(spec: &JobSpec) -> Option<Codec> {
    match spec.output.compression() {
        Compression::None | Compression::Snappy => None,
        Compression::Gzip => Some(Codec::Gzip),
        Compression::Bzip2 => Some(Codec::Bzip2),
        Compression::Deflate => Some(Codec::Deflate),
        Compression::Zstd => Some(Codec::Zstd),
    }
}
