//! A Parquet row as JSON, with its columns in order and its times in RFC 3339.

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::{SignedDuration, civil::DateTime};
use parquet::{
    basic::{LogicalType, TimeUnit},
    record::{Field, Row},
    schema::types::Type,
};

use super::push_json;

pub const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

pub fn push_row(json: &mut Vec<u8>, row: &Row, schema: Option<&Type>) {
    push_all(json, *b"{}", row.get_column_iter().enumerate(), |json, (index, (name, field))| {
        push_json(json, name);
        json.push(b':');
        push_field(json, field, child(schema, index));
    });
}

fn push_all<T>(
    json: &mut Vec<u8>,
    [open, close]: [u8; 2],
    items: impl Iterator<Item = T>,
    push: impl Fn(&mut Vec<u8>, T),
) {
    json.push(open);
    for (index, item) in items.enumerate() {
        json.extend((index > 0).then_some(b','));
        push(json, item);
    }
    json.push(close);
}

fn child(schema: Option<&Type>, index: usize) -> Option<&Type> {
    schema.filter(|schema| schema.is_group())?.get_fields().get(index).map(|child| &**child)
}

fn push_field(json: &mut Vec<u8>, field: &Field, schema: Option<&Type>) {
    let logical = schema.and_then(|schema| schema.get_basic_info().logical_type_ref());
    let time = |json: &mut Vec<u8>, count: i64, nanoseconds: i128| {
        let is_local = matches!(logical, Some(LogicalType::Timestamp(kind)) if !kind.is_adjusted_to_u_t_c);
        let since_epoch = SignedDuration::try_from_nanos_i128(i128::from(count) * nanoseconds);
        match since_epoch.and_then(|span| EPOCH.checked_add(span).ok()) {
            Some(time) => push_json(json, &format!("{time}{}", if is_local { "" } else { "Z" })),
            None => push_json(json, &count),
        }
    };
    // JSON has no number for these.
    let float = |json: &mut Vec<u8>, number: f64, finite: &dyn Fn(&mut Vec<u8>)| match number {
        f64::INFINITY => push_json(json, "Infinity"),
        f64::NEG_INFINITY => push_json(json, "-Infinity"),
        _ if number.is_nan() => push_json(json, "NaN"),
        _ => finite(json),
    };
    match field {
        Field::Long(count) if matches!(logical, Some(LogicalType::Timestamp(kind)) if kind.unit == TimeUnit::NANOS) => {
            time(json, *count, 1)
        }
        Field::TimestampMicros(count) => time(json, *count, 1000),
        Field::TimestampMillis(count) => time(json, *count, 1_000_000),
        Field::Float16(number) => push_field(json, &Field::Float(number.to_f32()), None),
        Field::Float(number) => float(json, (*number).into(), &|json| push_json(json, number)),
        Field::Double(number) => float(json, *number, &|json| push_json(json, number)),
        Field::Str(text) => push_json(json, text),
        Field::Bytes(bytes) => push_json(json, &BASE64_STANDARD.encode(bytes.data())),
        Field::Decimal(_) => push_json(json, field.to_string().trim_end_matches('.')),
        Field::Date(_) | Field::TimeMillis(_) | Field::TimeMicros(_) => push_json(json, &field.to_string()),
        Field::Group(row) => push_row(json, row, schema),
        Field::ListInternal(list) => {
            let element = child(child(schema, 0), 0);
            push_all(json, *b"[]", list.elements().iter(), |json, item| push_field(json, item, element));
        }
        Field::MapInternal(map) => push_all(json, *b"{}", map.entries().iter(), |json, (key, value)| {
            let mut name = Vec::new();
            push_field(&mut name, key, child(child(schema, 0), 0));
            if name.starts_with(b"\"") {
                json.append(&mut name)
            } else {
                push_json(json, &String::from_utf8_lossy(&name))
            }
            json.push(b':');
            push_field(json, value, child(child(schema, 0), 1));
        }),
        // Null, Booleans and integers print as in JSON.
        _ => json.extend_from_slice(field.to_string().as_bytes()),
    }
}
