//! The order and equality of keys.

use serde_json::json;

use super::{job, numbers, once, output_of, plain_python, sorted, step, step_with, tasks};
use crate::folder::{Folder, Outcome};

/// Each map task makes up keys from its number. `expected` groups and sorts them all in plain Python.
const RANDOM_KEYS: &str = r"
    import math, os, random, struct

    EDGES = [0, 1, 9, 10, 255, 256, 2**31, 2**32, 2**53, 2**63, 2**64, 2**100, 2**1023]
    ODD = [None, True, False, -0.0, 0.5, -0.5, 5e-324, 1.7976931348623157e308, math.inf, -math.inf, math.nan, -math.nan]

    def any_key(rng, depth=0):
        kind = rng.randrange(8 if depth < 2 else 6)
        sign = rng.choice([1, -1])
        if kind == 0:
            return rng.choice(ODD)
        if kind == 1:
            return rng.choice([int, float])(sign * rng.choice(EDGES) + rng.randint(-1, 1))
        if kind == 2:
            return sign * rng.getrandbits(rng.choice([4, 40, 70, 1100, 3000]))
        if kind == 3:
            return struct.unpack('d', rng.randbytes(8))[0]
        if kind == 4:
            return ''.join(rng.choices('\0\1\t\na\xe9\uffff\U0001f600', k=rng.randrange(4)))
        if kind == 5:
            return bytes(rng.choices(b'\0\1a\xfe\xff', k=rng.randrange(4)))
        return tuple(any_key(rng, depth + 1) for _ in range(rng.randrange(4)))

    def pairs(task):
        rng = random.Random(task)
        return [(any_key(rng), (task, number)) for number in range(1500)]

    def scatter(line):
        return pairs(int(os.environ['mapreduce_task_partition']))

    def keep(key, values):
        return ((key, value) for value in values)

    def show(key, values):
        yield ascii((key, list(values)))

    def rank(key):
        if key is None:
            return (0,)
        if isinstance(key, (int, float)):
            return (1, key) if key == key else (2,)
        if isinstance(key, tuple):
            return (5, tuple(map(rank, key)))
        return (3 if isinstance(key, str) else 4, key)

    def expected(tasks):
        groups = {}
        for task in range(tasks):
            for key, value in pairs(task):
                groups.setdefault(rank(key), (key, []))[1].append(value)
        for place in sorted(groups):
            print(ascii(groups[place]))
";

#[test]
fn keys_of_every_type_are_grouped_and_sorted_as_python_would() {
    let folder = Folder::new();
    let input = tasks(&folder, 4, "x\n");
    for (reducers, combines) in [(1, false), (5, false), (3, true)] {
        let reduce = step_with("show", json!({"tasks": reducers}));
        let mut spec = json!({"input": input, "map": step("scatter"), "reduce": reduce});
        if combines {
            spec["combine"] = step("keep");
        }
        job(&folder, RANDOM_KEYS, spec).succeeds();
        let expected = plain_python(&folder, "import job; job.expected(4)");
        let output = folder.output();
        let difference = sorted(&output).into_iter().zip(sorted(&expected)).find(|(found, wanted)| found != wanted);
        assert_eq!(difference, None, "with {reducers} reducers");
        assert_eq!(output.lines().count(), expected.lines().count());
        for (name, part) in folder.parts("out") {
            let part = String::from_utf8(part).unwrap();
            let mut rest = expected.lines();
            let early = part.lines().find(|&line| !rest.any(|wanted| wanted == line));
            assert_eq!(early, None, "{name} of {reducers} is out of order");
            assert!(!part.is_empty(), "{name} of {reducers} got no key");
        }
    }
}

#[test]
fn equal_keys_meet_and_the_reducer_sees_the_first() {
    let code = "
        import math

        def keys(line):
            keys = [1.0, 'a', 1, math.nan, True, (0, 2), 10, math.inf, (-0.0, 2.0), None, float('nan'), b'a', 9]
            return [(key, 1) for key in keys]

        def show(key, values):
            yield ascii(key), sum(values)
    ";
    let expected = "None\t1\n1.0\t3\n9\t1\n10\t1\ninf\t1\nnan\t2\n'a'\t1\nb'a'\t1\n(0, 2)\t2\n";
    let mut spec = json!({"map": step("keys"), "reduce": step("show")});
    assert_eq!(output_of(code, "x\n", spec.clone()), expected);
    spec["combine"] = json!({"builtin": "sum"});
    assert_eq!(output_of(code, "x\n", spec), expected);
}

const VISITS: &str = "
    def visits(line):
        yield (int(line) % 10, -int(line)), int(line)

    def twice(line):
        return [*visits(line), *visits(line)]

    def highest(key, values):
        values = list(values)
        assert set(values) == {-key[1]}
        yield key, max(values)

    def path(key, values):
        yield key, ' '.join(map(str, dict.fromkeys(values)))
";

#[test]
fn group_fields_groups_and_partitions_by_the_first_items_and_sorts_by_all() {
    let expected = String::from_iter((91..=100_u32).map(|last| {
        let visits = Vec::from_iter((0..10_u32).map(|earlier| (last - 10 * earlier).to_string()));
        format!("{}\t-{last}\t{}\n", last % 10, visits.join(" "))
    }));
    let reduce = step_with("path", json!({"tasks": 3}));
    let mut spec =
        json!({"input": {"splitSize": 64}, "map": step("visits"), "shuffle": {"groupFields": 1}, "reduce": reduce});
    assert_eq!(sorted(&output_of(VISITS, &numbers(100), spec.clone())), sorted(&expected));

    // The combiner checks that it gets the values of one whole key.
    spec["map"] = once("twice");
    spec["combine"] = step("highest");
    assert_eq!(sorted(&output_of(VISITS, &numbers(100), spec)), sorted(&expected));
}

#[test]
fn a_list_or_decimal_cannot_be_in_a_key() {
    let code = "
        from decimal import Decimal

        def make(line):
            yield eval(line), 1
    ";
    let folder = Folder::new();
    for (key, name) in [("[1]", "list"), ("(1, {})", "dict"), ("Decimal(1)", "Decimal")] {
        let spec = json!({"map": once("make"), "reduce": {"builtin": "identity"}});
        job(folder.write("in", key), code, spec).fails_with(&["key", name]);
    }
}
