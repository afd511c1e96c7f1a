//! Turns a spec into the engine's terms.

use regex::bytes::Regex;

use super::protocol::Boundaries;
use crate::{
    api::{self, Compression, InputFormat, JobSpec, MapBuiltin, ReduceBuiltin},
    engine::{
        Step,
        builtin::{Identity, Words},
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
    model::{Failure, Reason},
};

fn invalid(why: impl ToString) -> Failure {
    Failure::new(Reason::InvalidSpec, why.to_string())
}

pub fn input(spec: &JobSpec) -> InputRules {
    let input = &spec.input;
    let key = match input.format() {
        InputFormat::KeyValue => {
            InputKey::Before(input.key_separator.as_ref().and_then(|text| text.bytes().next()).unwrap_or(b'\t'))
        }
        _ if input.send_key() => InputKey::Offset,
        _ => InputKey::None,
    };
    let lines = LineRules {
        delimiter: input.delimiter.clone().map(String::into_bytes),
        max_length: input.max_record_size().0 as usize,
        skip_from: input.skip_records_from.map(|size| size.0),
    };
    InputRules { lines, key, skip_lines: input.skip_header_lines.unwrap_or(0) as usize }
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
        options
            .as_ref()
            .map(|options| KeyFields::parse(options, shuffle.field_separator()))
            .transpose()
            .map_err(invalid)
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
    Cut { keep_separator: passes_lines_through(spec), ..Cut::new(shuffle.separator(), shuffle.key_fields()) }
}

/// The map step, if it is built in. For any other, the nearest thing to it: `identity`.
pub fn builtin_map(spec: &JobSpec) -> Result<Box<dyn Step>, Failure> {
    if spec.map.builtin == Some(MapBuiltin::Words) {
        return Ok(mapping(Words::default()));
    }
    let pattern = spec.map.grep.as_ref().map(|grep| Regex::new(&grep.pattern)).transpose().map_err(invalid)?;
    Ok(mapping(Identity { cut: (!spec.input.send_key()).then(|| map_cut(spec)), pattern }))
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
