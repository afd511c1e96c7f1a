//! Chooses how to write a column that is not nested.

use arrow_array::{Array, ArrowPrimitiveType, cast::AsArray, types::*};
use arrow_schema::{DataType, Field, IntervalUnit, TimeUnit};
use num_bigint::BigInt;

use super::{JsonRules, Writer, scalars::*};
use crate::engine::table::extension::Extension;

/// `None` if the type has no form in JSON. The writer is never asked for a null.
pub fn writer(field: &Field, array: &dyn Array, rules: JsonRules) -> Option<Writer> {
    let extension = Extension::of(field);
    let push = if rules.embeds_json && extension == Some(Extension::Json) { push_embedded } else { push_text };
    Some(match *array.data_type() {
        DataType::Null => small(|json, _| json.extend_from_slice(b"null")),
        DataType::Boolean => {
            let values = array.as_boolean().clone();
            small(move |json, index| json.extend_from_slice(if values.value(index) { b"true" } else { b"false" }))
        }
        DataType::Int8 => each::<Int8Type>(array, push_integer),
        DataType::Int16 => each::<Int16Type>(array, push_integer),
        DataType::Int32 => each::<Int32Type>(array, push_integer),
        DataType::Int64 => each::<Int64Type>(array, push_integer),
        DataType::UInt8 => each::<UInt8Type>(array, push_integer),
        DataType::UInt16 => each::<UInt16Type>(array, push_integer),
        DataType::UInt32 => each::<UInt32Type>(array, push_integer),
        DataType::UInt64 => each::<UInt64Type>(array, push_integer),
        DataType::Float16 => each::<Float16Type>(array, |json, number| push_float(json, number.to_f32())),
        DataType::Float32 => each::<Float32Type>(array, push_float),
        DataType::Float64 => each::<Float64Type>(array, push_float),
        DataType::Decimal32(_, scale) => decimal::<Decimal32Type>(array, scale),
        DataType::Decimal64(_, scale) => decimal::<Decimal64Type>(array, scale),
        DataType::Decimal128(_, scale) => decimal::<Decimal128Type>(array, scale),
        DataType::Decimal256(_, scale) => {
            each::<Decimal256Type>(array, move |json, number| push_decimal(json, &number.to_string(), scale.into()))
        }
        DataType::Utf8 => text(push, array.as_string::<i32>().clone(), |values, index| values.value(index)),
        DataType::LargeUtf8 => text(push, array.as_string::<i64>().clone(), |values, index| values.value(index)),
        DataType::Utf8View => text(push, array.as_string_view().clone(), |values, index| values.value(index)),
        DataType::Binary => bytes(extension, array.as_binary::<i32>().clone(), |values, index| values.value(index)),
        DataType::LargeBinary => {
            bytes(extension, array.as_binary::<i64>().clone(), |values, index| values.value(index))
        }
        DataType::BinaryView => bytes(extension, array.as_binary_view().clone(), |values, index| values.value(index)),
        DataType::FixedSizeBinary(_) => {
            bytes(extension, array.as_fixed_size_binary().clone(), |values, index| values.value(index))
        }
        _ => return temporal(array, rules),
    })
}

fn temporal(array: &dyn Array, rules: JsonRules) -> Option<Writer> {
    use TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
    Some(match array.data_type() {
        DataType::Date32 => each::<Date32Type>(array, |json, days| push_date(json, days.into())),
        DataType::Date64 => each::<Date64Type>(array, |json, count| push_date(json, count.div_euclid(DAY * 1000))),
        DataType::Timestamp(Second, zone) => timestamp::<TimestampSecondType, 1>(array, zone.is_some()),
        DataType::Timestamp(Millisecond, zone) => timestamp::<TimestampMillisecondType, 1000>(array, zone.is_some()),
        DataType::Timestamp(Microsecond, zone) => {
            timestamp::<TimestampMicrosecondType, 1_000_000>(array, zone.is_some())
        }
        DataType::Timestamp(Nanosecond, zone) => timestamp::<TimestampNanosecondType, BILLION>(array, zone.is_some()),
        DataType::Time32(Second) => each::<Time32SecondType>(array, |json, count| push_time(json, count.into(), 0)),
        DataType::Time32(_) => each::<Time32MillisecondType>(array, |json, count| push_time(json, count.into(), 3)),
        DataType::Time64(Microsecond) => each::<Time64MicrosecondType>(array, |json, count| push_time(json, count, 6)),
        DataType::Time64(_) if rules.times_as_text => {
            each::<Time64NanosecondType>(array, |json, count| push_time(json, count, 9))
        }
        DataType::Time64(_) => each::<Time64NanosecondType>(array, push_integer),
        DataType::Duration(Second) => duration::<DurationSecondType>(array, BILLION, rules),
        DataType::Duration(Millisecond) => duration::<DurationMillisecondType>(array, 1_000_000, rules),
        DataType::Duration(Microsecond) => duration::<DurationMicrosecondType>(array, 1000, rules),
        DataType::Duration(Nanosecond) => duration::<DurationNanosecondType>(array, 1, rules),
        DataType::Interval(IntervalUnit::YearMonth) => {
            each::<IntervalYearMonthType>(array, |json, months| push_interval(json, months.into(), 0, 0))
        }
        DataType::Interval(IntervalUnit::DayTime) => each::<IntervalDayTimeType>(array, |json, span| {
            push_interval(json, 0, span.days.into(), i128::from(span.milliseconds) * 1_000_000)
        }),
        DataType::Interval(IntervalUnit::MonthDayNano) => each::<IntervalMonthDayNanoType>(array, |json, span| {
            push_interval(json, span.months.into(), span.days.into(), span.nanoseconds.into())
        }),
        _ => return None,
    })
}

/// For values that are too short to need a check of their own.
fn small(push: impl Fn(&mut Vec<u8>, usize) + Send + 'static) -> Writer {
    Box::new(move |output, index| {
        push(output.json, index);
        Ok(())
    })
}

fn each<T: ArrowPrimitiveType>(array: &dyn Array, push: impl Fn(&mut Vec<u8>, T::Native) + Send + 'static) -> Writer {
    let values = array.as_primitive::<T>().values().clone();
    small(move |json, index| push(json, values[index]))
}

fn decimal<T: ArrowPrimitiveType<Native: itoa::Integer>>(array: &dyn Array, scale: i8) -> Writer {
    each::<T>(array, move |json, number| push_decimal(json, itoa::Buffer::new().format(number), scale.into()))
}

fn timestamp<T: ArrowPrimitiveType<Native = i64>, const PER_SECOND: i64>(array: &dyn Array, is_utc: bool) -> Writer {
    each::<T>(array, move |json, count| {
        let nanoseconds = count.rem_euclid(PER_SECOND) * (BILLION / PER_SECOND);
        push_timestamp(json, count.div_euclid(PER_SECOND), nanoseconds, is_utc)
    })
}

fn duration<T: ArrowPrimitiveType<Native = i64>>(array: &dyn Array, nanoseconds_each: i64, rules: JsonRules) -> Writer {
    each::<T>(array, move |json, count| match rules.times_as_text {
        true => push_interval(json, 0, 0, i128::from(count) * i128::from(nanoseconds_each)),
        false => push_integer(json, count),
    })
}

fn text<A: Send + 'static>(
    push: fn(&mut Vec<u8>, &str),
    values: A,
    get: impl Fn(&A, usize) -> &str + Send + 'static,
) -> Writer {
    Box::new(move |output, index| {
        let value = get(&values, index);
        output.check_room(value.len())?;
        push(output.json, value);
        Ok(())
    })
}

fn bytes<A: Send + 'static>(
    extension: Option<Extension>,
    values: A,
    get: impl Fn(&A, usize) -> &[u8] + Send + 'static,
) -> Writer {
    Box::new(move |output, index| {
        let value = get(&values, index);
        match (extension, value.as_chunks::<4>()) {
            (Some(Extension::Uuid), _) if value.len() == 16 => push_uuid(output.json, value),
            (Some(Extension::Int96), (&[low, high, day], [])) => {
                let nanoseconds = i64::from(i32::from_le_bytes(high)) << 32 | i64::from(u32::from_le_bytes(low));
                push_julian_time(output.json, i32::from_le_bytes(day), nanoseconds)
            }
            (Some(Extension::Interval), (&[months, days, milliseconds], [])) => {
                let [months, days, milliseconds] = [months, days, milliseconds].map(u32::from_le_bytes);
                push_interval(output.json, months.into(), days.into(), i128::from(milliseconds) * 1_000_000)
            }
            (Some(Extension::WideDecimal { scale }), _) => {
                output.check_room(scale.unsigned_abs() as usize)?;
                push_decimal(output.json, &BigInt::from_signed_bytes_be(value).to_string(), scale)
            }
            _ => {
                output.check_room(value.len())?;
                push_base64(output.json, value)
            }
        }
        Ok(())
    })
}
