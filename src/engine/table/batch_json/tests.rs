use std::sync::Arc;

use arrow_array::{types::*, *};

use super::*;

const RULES: JsonRules = JsonRules { max_length: 1000, times_as_text: false, embeds_json: false };

fn batch_of(array: impl Array + 'static) -> RecordBatch {
    RecordBatch::try_from_iter([("c", Arc::new(array) as ArrayRef)]).unwrap()
}

/// The JSON of each value, with spaces between them.
fn values_with(rules: JsonRules, array: impl Array + 'static) -> String {
    let batch = batch_of(array);
    let rows = BatchJson::new(&batch, rules).unwrap();
    let value = |row| {
        let mut json = Vec::new();
        rows.push_row(&mut json, row).unwrap();
        String::from_utf8(json[r#"{"c":"#.len()..json.len() - 1].to_vec()).unwrap()
    };
    Vec::from_iter((0..batch.num_rows()).map(value)).join(" ")
}

fn values(array: impl Array + 'static) -> String {
    values_with(RULES, array)
}

#[test]
fn numbers_and_text_lose_nothing() {
    assert_eq!(values(UInt64Array::from(vec![Some(u64::MAX), None])), "18446744073709551615 null");
    assert_eq!(
        values(Float32Array::from(vec![0.1, -0.0, f32::NAN, f32::NEG_INFINITY])),
        r#"0.1 -0.0 "NaN" "-Infinity""#
    );
    let decimals = |scale| values(Decimal128Array::from(vec![-5, 0, 1200]).with_precision_and_scale(9, scale).unwrap());
    assert_eq!(decimals(2), r#""-0.05" "0.00" "12.00""#);
    assert_eq!(decimals(0), r#""-5" "0" "1200""#);
    assert_eq!(decimals(-1), r#""-50" "0" "12000""#);
    assert_eq!(values(StringArray::from(vec!["é", "\"", "\\", "\n\u{1}"])), r#""é" "\"" "\\" "\n\u0001""#);
    assert_eq!(values(BinaryArray::from(vec![&b"\xff"[..], b""])), r#""/w==" """#);
}

#[test]
fn every_year_is_written_as_a_year() {
    let days = Date32Array::from(vec![-1, 11_016, 2_932_896, 2_932_897, -719_528, -719_529, i32::MAX, i32::MIN]);
    let dates = r#""1969-12-31" "2000-02-29" "9999-12-31" "+010000-01-01" "0000-01-01" "-000001-12-31" "+5881580-07-11" "-5877641-06-23""#;
    assert_eq!(values(days), dates);
    let times = TimestampMillisecondArray::from(vec![-1, 1500, i64::MAX]).with_timezone("UTC");
    assert_eq!(
        values(times),
        r#""1969-12-31T23:59:59.999Z" "1970-01-01T00:00:01.5Z" "+292278994-08-17T07:12:55.807Z""#
    );
    assert_eq!(values(TimestampNanosecondArray::from(vec![i64::MIN])), r#""1677-09-21T00:12:43.145224192""#);
}

#[test]
fn durations_and_the_finest_times_of_day_are_text_on_request() {
    let as_text = JsonRules { times_as_text: true, ..RULES };
    let durations = DurationMillisecondArray::from(vec![90_500, 0, -1]);
    assert_eq!(values(durations.clone()), "90500 0 -1");
    assert_eq!(values_with(as_text, durations), r#""PT90.5S" "PT0S" "PT-0.001S""#);
    let times = Time64NanosecondArray::from(vec![3_600_000_000_001]);
    assert_eq!(values(times.clone()), "3600000000001");
    assert_eq!(values_with(as_text, times), r#""01:00:00.000000001""#);
    assert_eq!(values(Time32MillisecondArray::from(vec![61_000])), r#""00:01:01.000""#);
}

#[test]
fn slices_of_lists_and_dictionaries_give_their_own_rows() {
    let lists = [Some(vec![Some(1), Some(2)]), None, Some(vec![Some(3), None])];
    assert_eq!(values(ListArray::from_iter_primitive::<Int8Type, _, _>(lists.clone()).slice(1, 2)), "null [3,null]");
    assert_eq!(
        values(FixedSizeListArray::from_iter_primitive::<Int8Type, _, _>(lists, 2).slice(1, 2)),
        "null [3,null]"
    );
    let words = DictionaryArray::<Int8Type>::from_iter([Some("a"), None, Some("b"), Some("a")]);
    assert_eq!(values(words.slice(1, 3)), r#"null "b" "a""#);
}

#[test]
fn a_long_row_is_given_up_at_the_limit() {
    let list = ListArray::from_iter_primitive::<Int8Type, _, _>([Some(vec![Some(1); 100_000])]);
    let mut json = Vec::new();
    assert_eq!(BatchJson::new(&batch_of(list), RULES).unwrap().push_row(&mut json, 0), Err(TooLong));
    assert!(json.len() < 1010);
}
