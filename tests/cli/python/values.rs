//! The types that a step may yield, and their forms in text and in JSON.

use serde_json::{Value, json};

use super::{job, once, output_of, rows, step};
use crate::folder::{Folder, Outcome, shell};

/// Each line of the input is an expression.
const EVALUATE: &str = "
    import collections, enum, math
    from datetime import date, datetime, time, timedelta, timezone
    from decimal import Decimal

    Point = collections.namedtuple('Point', 'x y')
    Level = enum.IntEnum('Level', 'LOW HIGH')
    EAST = timezone(timedelta(hours=5, minutes=30))

    class Name(str):
        pass

    def nested(depth):
        return [nested(depth - 1)] if depth else 0

    def record(line):
        yield eval(line)

    def row(line):
        yield {'value': eval(line)}

    def pair(line):
        yield line, eval(line)

    def show(line, values):
        yield ascii(next(values))

    def compare(line, values):
        value = next(values)
        yield 'same' if ascii(value) == ascii(eval(line)) else f'{line} became {value!a}'
";

#[test]
fn every_type_comes_out_of_the_shuffle_as_it_went_in() {
    let values = [
        "None",
        "[True, False, 0, 1, 1.0, -0.0]",
        "[2**31, -2**31 - 1, 2**63, -2**63 - 1, 7**500, -7**500]",
        "[0.1, 5e-324, math.inf, -math.inf, math.nan]",
        r"['', 'a\0\t\n', '\xe9\U0001f600', '\udcff']",
        r"[b'', b'\0\xff\n']",
        "[(), (1,), [(), []], {}]",
        "{'z': 1, 'a': {2: None, (1, 'b'): [b'c']}}",
        "[Decimal('1.50'), Decimal('-0'), Decimal('1E+30'), Decimal('NaN')]",
        "[date(1, 1, 1), time(3, 4, 5, 6), time(3, tzinfo=EAST)]",
        "[datetime(2026, 1, 2), datetime(2026, 1, 2, 3, 4, 5, 6, EAST), datetime(2026, 1, 2, tzinfo=timezone.utc)]",
        "nested(90)",
        "'x' * 5_000_000",
    ];
    let output = output_of(EVALUATE, &values.join("\n"), json!({"map": step("pair"), "reduce": step("compare")}));
    assert_eq!(output, "same\n".repeat(values.len()));
}

#[test]
fn a_subclass_is_sent_as_its_base_type() {
    let input = "[Point(1, 2), collections.Counter('aa'), Level.HIGH, type('Names', (list,), {})([Name('n')])]";
    let output = output_of(EVALUATE, input, json!({"map": step("pair"), "reduce": step("show")}));
    assert_eq!(output, "[(1, 2), {'a': 2}, 2, ['n']]\n");
}

#[test]
fn each_type_has_its_form_in_text() {
    let cases = [
        ("'k', None", "k"),
        ("None, 'v'", "v"),
        ("True, False", "True\tFalse"),
        ("-10**30, 1.0", "-1000000000000000000000000000000\t1.0"),
        ("1e16, 1e-5", "1e+16\t1e-05"),
        ("1e15, 0.0001", "1000000000000000.0\t0.0001"),
        ("math.nan, -math.inf", "nan\t-inf"),
        ("b'raw', 'a\\tb'", "raw\ta\tb"),
        ("(1, 'a'), (2.5, b'b')", "1\ta\t2.5\tb"),
        ("'k', Decimal('1.50')", "k\t1.50"),
        ("'k', (date(2026, 1, 2), time(3, 4, 5))", "k\t2026-01-02\t03:04:05"),
        ("'k', datetime(2026, 1, 2, 3, 4, 5, 6, EAST)", "k\t2026-01-02T03:04:05.000006+05:30"),
        ("'k', ['a\\nb']", "k\t[\"a\\nb\"]"),
    ];
    let input = cases.map(|(record, _)| record).join("\n");
    let output = output_of(EVALUATE, &input, json!({"map": step("record")}));
    assert_eq!(Vec::from_iter(output.lines()), cases.map(|(_, line)| line));
}

#[test]
fn each_type_has_its_form_in_json() {
    let cases = [
        ("[None, True, -7, 0.5]", json!([null, true, -7, 0.5])),
        ("[math.nan, math.inf, -math.inf]", json!(["NaN", "Infinity", "-Infinity"])),
        (r#"'"\\\n\0\xe9'"#, json!("\"\\\n\0é")),
        (r"b'\0\xff'", json!("AP8=")),
        ("(1, {'a': ()})", json!([1, {"a": []}])),
        ("Decimal('1.25')", json!(1.25)),
        ("[date(2026, 1, 2), time(3, 4)]", json!(["2026-01-02", "03:04:00"])),
        ("datetime(2026, 1, 2, tzinfo=EAST)", json!("2026-01-02T00:00:00+05:30")),
    ];
    let input = cases.each_ref().map(|(value, _)| *value).join("\n");
    let spec = json!({"map": step("row"), "output": {"format": "JsonLines"}});
    assert_eq!(rows(&output_of(EVALUATE, &input, spec.clone())), cases.map(|(_, value)| json!({"value": value})));

    let exact = output_of(EVALUATE, "[10**30 + 1, Decimal('0.1000000000000000000001')]", spec);
    assert!(exact.replace(' ', "").contains("[1000000000000000000000000000001,0.1000000000000000000001]"), "{exact}");
}

#[test]
fn a_record_is_copied_as_it_is_yielded() {
    let code = "
        def grow(line):
            row = {'seen': []}
            for number in range(3):
                yield row
                row['seen'].append(number)
    ";
    let expected = [json!({"seen": []}), json!({"seen": [0]}), json!({"seen": [0, 1]})];
    for map in [step("grow"), json!({"python": "job.py:grow", "maxFailedRecords": 1})] {
        assert_eq!(rows(&output_of(code, "x\n", json!({"map": map}))), expected);
    }
}

#[track_caller]
fn assert_refused(record: &str, mut spec: Value, words: &[&str]) {
    let folder = Folder::new();
    spec["map"] = once("record");
    job(folder.write("in", record), EVALUATE, spec).fails_with(words);
    assert_eq!(folder.names("out"), [""; 0]);
}

#[test]
fn a_value_that_cannot_be_sent_names_its_type_and_the_step() {
    for (record, name) in [
        ("'k', frozenset()", "frozenset"),
        ("{'a': [1j]}", "complex"),
        ("'k', timedelta(1)", "timedelta"),
        ("'k', collections.deque()", "deque"),
        ("1.5", "float"),
    ] {
        assert_refused(record, json!({}), &[name, "job.py:record"]);
    }
    assert_refused("1, 2, 3", json!({}), &["tuple", "job.py:record"]);
}

#[test]
fn a_value_that_is_too_deep_or_too_large_is_refused() {
    assert_refused("'k', nested(150)", json!({}), &["100"]);
    assert_refused("'k', 'x' * 5000", json!({"input": {"maxRecordSize": "1Ki"}}), &["maxRecordSize"]);
}

#[test]
fn newlines_and_tabs_that_would_change_a_line_are_refused() {
    let mut command = shell("cat");
    command["maxAttempts"] = json!(1);
    for spec in [json!({}), json!({"reduce": command})] {
        assert_refused(r"'k', 'a\nb'", spec.clone(), &["newline"]);
        assert_refused(r"'a\tb', 1", spec.clone(), &["tab"]);
        assert_refused(r"'k', ('a\tb', 1)", spec, &["tab"]);
    }
    assert_refused(r"'a\nb'", json!({}), &["newline"]);
}
