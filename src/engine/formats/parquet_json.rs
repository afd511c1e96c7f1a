//! A Parquet row as JSON, with its columns in order and its times in RFC 3339.

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::{SignedDuration, civil::DateTime};
use parquet::{
    basic::{LogicalType, TimeUnit},
    record::{Field, Row},
    schema::types::Type,
};

use super::{parquet_int96::Int96Times, push_json};

pub const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
pub const DAY: i128 = 86_400_000_000_000;

pub fn push_row(json: &mut Vec<u8>, row: &Row, schema: Option<&Type>, int96: &Int96Times) {
    push_all(json, *b"{}", row.get_column_iter().enumerate(), |json, (index, (name, field))| {
        push_json(json, name);
        json.push(b':');
        push_field(json, field, child(schema, index), int96);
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

fn push_field(json: &mut Vec<u8>, field: &Field, schema: Option<&Type>, int96: &Int96Times) {
    let logical = schema.and_then(|schema| schema.get_basic_info().logical_type_ref());
    let time = |json: &mut Vec<u8>, nanoseconds: i128| {
        let is_local = matches!(logical, Some(LogicalType::Timestamp(kind)) if !kind.is_adjusted_to_u_t_c);
        match after_epoch(nanoseconds) {
            Some(time) => push_json(json, &format!("{time}{}", if is_local { "" } else { "Z" })),
            None => push_json(json, &nanoseconds),
        }
    };
    // JSON has no number for NaN or the infinities.
    let float = |json: &mut Vec<u8>, number: f64, finite: &dyn Fn(&mut Vec<u8>)| match number {
        f64::INFINITY => push_json(json, "Infinity"),
        f64::NEG_INFINITY => push_json(json, "-Infinity"),
        _ if number.is_nan() => push_json(json, "NaN"),
        _ => finite(json),
    };
    match field {
        Field::Long(count) if matches!(logical, Some(LogicalType::Timestamp(kind)) if kind.unit == TimeUnit::NANOS) => {
            time(json, (*count).into())
        }
        Field::TimestampMicros(count) => time(json, i128::from(*count) * 1000),
        Field::TimestampMillis(count) => {
            time(json, schema.and_then(|it| int96.next(it)).unwrap_or(i128::from(*count) * 1_000_000))
        }
        Field::Date(days) => match after_epoch(i128::from(*days) * DAY) {
            Some(time) => push_json(json, &time.date().to_string()),
            None => push_json(json, days),
        },
        Field::Float16(number) => push_field(json, &Field::Float(number.to_f32()), None, int96),
        Field::Float(number) => float(json, (*number).into(), &|json| push_json(json, number)),
        Field::Double(number) => float(json, *number, &|json| push_json(json, number)),
        Field::Str(text) => push_json(json, text),
        Field::Bytes(bytes) => push_json(json, &BASE64_STANDARD.encode(bytes.data())),
        Field::Decimal(_) => push_json(json, field.to_string().trim_end_matches('.')),
        Field::TimeMillis(_) | Field::TimeMicros(_) => push_json(json, &field.to_string()),
        Field::Group(row) => push_row(json, row, schema, int96),
        Field::ListInternal(list) => {
            let element = child(child(schema, 0), 0);
            push_all(json, *b"[]", list.elements().iter(), |json, item| push_field(json, item, element, int96));
        }
        Field::MapInternal(map) => push_all(json, *b"{}", map.entries().iter(), |json, (key, value)| {
            let mut name = Vec::new();
            push_field(&mut name, key, child(child(schema, 0), 0), int96);
            if name.starts_with(b"\"") {
                json.append(&mut name)
            } else {
                push_json(json, &String::from_utf8_lossy(&name))
            }
            json.push(b':');
            push_field(json, value, child(child(schema, 0), 1), int96);
        }),
        // Null, Booleans and integers print as in JSON.
        _ => json.extend_from_slice(field.to_string().as_bytes()),
    }
}

/// `None` beyond the years -9999 to 9999.
fn after_epoch(nanoseconds: i128) -> Option<DateTime> {
    EPOCH.checked_add(SignedDuration::try_from_nanos_i128(nanoseconds)?).ok()
}
