//! `builtin: sum` over Python's numbers.

use serde_json::{Value, json};

use super::{counter, job, numbers, once, output_of, plain_python, step};
use crate::folder::{Folder, Outcome};

/// A job that adds what `name` yields, with or without a combiner.
fn summing(name: &str, combines: bool) -> Value {
    let mut spec = json!({"map": once(name), "reduce": {"builtin": "sum", "maxAttempts": 1}});
    if combines {
        spec["combine"] = json!({"builtin": "sum"});
    }
    spec
}

#[test]
fn integers_and_decimals_are_added_exactly() {
    let code = "
        from decimal import Decimal

        def amounts(line):
            yield 'big', 2**63 - 1
            yield 'cancelled', (-1) ** int(line) * 10**40
            yield 'decimal', Decimal('0.10')
            yield 'long decimal', Decimal('1000000000000000000000000000000.01')
            yield 'mixed', 1 if line == '1' else 0.5
    ";
    let expected = "big\t92233720368547758070\ncancelled\t0\ndecimal\t1.00\n\
                    long decimal\t10000000000000000000000000000000.10\nmixed\t5.5\n";
    for combines in [false, true] {
        let mut spec = summing("amounts", combines);
        spec["input"] = json!({"splitSize": 6});
        assert_eq!(output_of(code, &numbers(10), spec), expected);
    }
}

#[test]
fn floats_add_up_as_in_fsum_however_the_input_is_split() {
    let code = "
        import math, random

        def amounts(line):
            number = int(line)
            yield 0, 0.1
            yield 1, [1e100, 1.0, -1e100, 1e-3][number % 4]
            yield 2, random.Random(number).uniform(-1, 1) * 10.0 ** (number % 30)

        def expected(count):
            pairs = [pair for number in range(1, count + 1) for pair in amounts(number)]
            for wanted in range(3):
                print(wanted, math.fsum(value for key, value in pairs if key == wanted), sep='\\t')
    ";
    let folder = Folder::new();
    folder.write("in", numbers(1000));
    for (size, combines) in [(10_000, false), (10_000, true), (999, true), (250, true)] {
        let mut spec = summing("amounts", combines);
        spec["input"] = json!({"splitSize": size});
        job(&folder, code, spec).succeeds();
        assert_eq!(folder.output(), plain_python(&folder, "import job; job.expected(1000)"), "in splits of {size}");
    }
}

#[test]
fn a_combiner_adds_small_integers_apart_and_loses_no_other_number() {
    let code = "
        def amounts(line):
            number = int(line)
            yield 'ones', 1
            yield 'a key that is too long for the quickest table', -200
            if number > 2990:
                yield 'mixed', [1, 2**62, 0.5, -3, True][number % 5]
    ";
    let folder = Folder::new();
    job(folder.write("in", numbers(3001)), code, summing("amounts", true)).succeeds();
    let long = "a key that is too long for the quickest table\t-600200";
    assert_eq!(folder.output(), format!("{long}\nmixed\t1.3835058055282164e+19\nones\t3001\n"));
    assert_eq!(counter(&folder, "Task", "MAP_OUTPUT_RECORDS"), 6013);
}

#[test]
fn a_sum_reaches_the_next_stage_as_a_number() {
    let code = "
        def amounts(line):
            return [(1, 2), (2, 0.25)]

        def show(key, total):
            yield ascii((key, total))
    ";
    let mut add = summing("amounts", true);
    add["name"] = json!("add");
    add["input"] = json!({"paths": ["in"]});
    let show = json!({"name": "show", "input": {"stage": "add"}, "map": step("show"), "output": {"path": "out"}});
    assert_eq!(output_of(code, "a\nb\n", json!({"stages": [add, show]})), "(1, 4)\n(2, 0.5)\n");
}

#[test]
fn a_value_that_is_no_number_fails_the_sum() {
    let code = "
        def amounts(line):
            yield 'key', [1]
    ";
    let folder = Folder::new();
    for combines in [false, true] {
        job(folder.write("in", "a\nb\n"), code, summing("amounts", combines)).fails_with(&["sum"]);
    }
}
