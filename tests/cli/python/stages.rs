//! Python beside other kinds of step, and its records between stages.

use serde_json::{Value, json};

use super::{counter, job, job_on, numbers, once, output_of, rows, step, step_with};
use crate::folder::{Folder, Outcome, shell};

#[test]
fn any_kind_of_step_can_follow_any_other() {
    let code = "
        def words(line):
            return [(word, 1) for word in line.split()]

        def total(word, counts):
            yield word, sum(map(int, counts))
    ";
    let add = shell(r#"awk '{ n[$1] += $2 } END { for (word in n) print word "\t" n[word] }' | sort"#);
    let maps =
        [step("words"), shell(r#"awk '{ for (i = 1; i <= NF; i++) print $i "\t1" }'"#), json!({"builtin": "words"})];
    let adders = [step("total"), add, json!({"builtin": "sum"})];
    for map in &maps {
        for combine in adders.iter().map(Some).chain([None]) {
            for reduce in &adders {
                let mut spec = json!({"map": map, "reduce": reduce});
                if let Some(combine) = combine {
                    spec["combine"] = combine.clone();
                }
                if spec.to_string().contains("python") {
                    assert_eq!(output_of(code, "b a b\nc b a\n", spec.clone()), "a\t2\nb\t3\nc\t1\n", "{spec}");
                }
            }
        }
    }
}

const NUMBERS: &str = "
    def pair(line):
        yield int(line), 1

    def line(line):
        yield f'{line}\\tx\\ty'

    def text_pair(line):
        yield line, 1

    def show(key, values):
        yield ascii((key, list(values)))
";

#[test]
fn a_reducer_gets_strings_from_text_and_from_a_text_shuffle() {
    let shown = |mut spec: Value| {
        spec["reduce"] = step("show");
        output_of(NUMBERS, "9\n10\n", spec)
    };
    assert_eq!(shown(json!({"map": step("pair")})), "(9, [1])\n(10, [1])\n");
    assert_eq!(shown(json!({"map": step("line")})), "('10', ['x\\ty'])\n('9', ['x\\ty'])\n");
    for spec in [json!({"map": {"builtin": "words"}}), json!({"map": step("pair"), "combine": shell("cat")})] {
        assert_eq!(shown(spec), "('10', ['1'])\n('9', ['1'])\n");
    }
    assert_eq!(shown(json!({"map": step("pair"), "shuffle": {"sortBy": "-k1,1n"}})), "('9', ['1'])\n('10', ['1'])\n");
}

#[test]
fn typed_keys_reach_a_command_or_identity_in_the_order_of_their_values() {
    for reduce in [shell("cat"), json!({"builtin": "identity"})] {
        assert_eq!(output_of(NUMBERS, "10\n9\n", json!({"map": step("pair"), "reduce": reduce})), "9\t1\n10\t1\n");
    }
}

#[test]
fn a_join_with_text_takes_only_string_keys() {
    let folder = Folder::new();
    folder.write("left", numbers(9)).write("right", numbers(9).replace('\n', "\tx\n"));
    let spec = |name: &str| {
        let inputs = json!([
            {"name": "left", "paths": ["left"], "map": step(name)},
            {"name": "right", "paths": ["right"], "map": shell("cat")},
        ]);
        json!({"inputs": inputs, "map": {"maxAttempts": 1}, "reduce": step_with("show", json!({"tasks": 3}))})
    };
    job(&folder, NUMBERS, spec("pair")).fails_with(&["key", "str"]);
    job(&folder, NUMBERS, spec("text_pair")).succeeds();
    let output = folder.output();
    assert_eq!(output.lines().count(), 9, "{output}");
    assert!(output.lines().all(|line| line.contains("'x'")), "{output}");
}

const RECORDS: &str = "
    from decimal import Decimal
    import kmr

    def make(line):
        yield (7, b'k'), [Decimal('1.50'), 'a\\nb']
        yield 'a\\tline'
        yield {'row': (1, 2.0)}

    def pairs(line):
        yield (7, 'k'), 1.5
        yield None, 'no key'

    def show(record):
        assert kmr.input_url() is None
        yield ascii(record)

    def read_side(line):
        yield ascii(open('side').read())
";

#[test]
fn a_result_keeps_its_types_even_after_a_built_in_reducer() {
    let stages = json!([
        {"name": "make", "input": {"paths": ["in"]}, "map": step("make")},
        {"name": "show", "input": {"stage": "make"}, "map": step("show"), "output": {"path": "out"}},
    ]);
    let expected = "((7, b'k'), [Decimal('1.50'), 'a\\nb'])\n'a\\tline'\n{'row': (1, 2.0)}\n";
    assert_eq!(output_of(RECORDS, "x\n", json!({"stages": stages})), expected);

    let stages = json!([
        {"name": "sort", "input": {"paths": ["in"]}, "map": step("pairs"), "reduce": {"builtin": "identity"}},
        {"name": "show", "input": {"stage": "sort"}, "map": step("show"), "output": {"path": "out"}},
    ]);
    assert_eq!(output_of(RECORDS, "x\n", json!({"stages": stages})), "(None, 'no key')\n((7, 'k'), 1.5)\n");
}

#[test]
fn a_typed_result_is_text_for_a_command_and_as_a_side_file() {
    let files = json!([{"url": "job.py"}, {"name": "side", "stage": "make"}]);
    let input = json!({"paths": ["in"]});
    for (mut reader, expected) in [
        (json!({"input": {"stage": "make"}, "map": shell("cat")}), "7\tk\t1.5\nno key\n"),
        (json!({"input": {"stage": "make"}, "map": {"builtin": "grep", "grep": {"pattern": "1.5"}}}), "7\tk\t1.5\n"),
        (json!({"input": input, "files": files, "map": step("read_side")}), "'7\\tk\\t1.5\\nno key\\n'\n"),
    ] {
        reader["name"] = json!("read");
        reader["output"] = json!({"path": "out"});
        let stages = json!([{"name": "make", "input": input, "map": step("pairs")}, reader]);
        assert_eq!(output_of(RECORDS, "x\n", json!({"stages": stages})), expected);
    }
}

#[test]
fn a_commands_result_is_read_in_the_readers_format() {
    for (format, line, expected) in
        [("Text", "1\t2\n", "'1\\t2'\n"), ("KeyValue", "1\t2\n", "('1', '2')\n"), ("JsonLines", "[1]\n", "[1]\n")]
    {
        let stages = json!([
            {"name": "copy", "input": {"paths": ["in"]}, "map": shell("cat")},
            {
                "name": "show", "input": {"stage": "copy", "format": format}, "map": step("show"),
                "output": {"path": "out"},
            },
        ]);
        assert_eq!(output_of(RECORDS, line, json!({"stages": stages})), expected);
    }
}

#[test]
fn a_typed_result_is_cut_into_splits_between_its_records() {
    let code = "
        def make(line):
            yield {'n': int(line), 'text': b'\\n' * 50}

        def check(row):
            assert row['text'] == b'\\n' * 50
            yield {'n': row['n']}
    ";
    let stages = json!([
        {"name": "make", "input": {"paths": ["in"]}, "map": step("make")},
        {
            "name": "check", "input": {"stage": "make", "splitSize": "256Ki"}, "map": once("check"),
            "output": {"path": "out"},
        },
    ]);
    let folder = Folder::new();
    job(folder.write("in", numbers(50_000)), code, json!({"stages": stages})).succeeds();
    let mut found = Vec::from_iter(rows(&folder.output()).iter().map(|row| row["n"].as_u64().unwrap()));
    found.sort_unstable();
    assert!(found.into_iter().eq(1..=50_000));
    assert!(folder.parts("out").len() > 1);
}

#[test]
fn rounds_pass_typed_pairs_to_one_instance_until_a_counter_rests() {
    let code = "
        import os
        import kmr
        from aids import note

        def start(line):
            yield int(line), (int(line), [])

        class Halve:
            def __init__(self):
                note('made')

            def __call__(self, key, state):
                value, rounds = state
                yield key, (value // 2, rounds + [int(os.environ['KMR_ROUND'])])

        def settle(key, states):
            value, rounds = next(states)
            kmr.count('Halves', 'Left', value)
            yield key, (value, rounds)

        def finish(key, state):
            yield {'key': key, 'rounds': state[1]}
    ";
    let stages = json!([
        {"name": "start", "input": {"paths": ["in"]}, "map": step("start")},
        {
            "name": "halve", "input": {"stage": "start"}, "map": step("Halve"), "reduce": step("settle"),
            "repeat": {"whileCounter": "Halves/Left", "maxRounds": 9},
        },
        {"name": "finish", "input": {"stage": "halve"}, "map": step("finish"), "output": {"path": "out"}},
    ]);
    let folder = Folder::new();
    job_on(1, folder.write("in", "10\n3\n"), code, json!({"stages": stages})).succeeds();
    assert_eq!(rows(&folder.output()), [3, 10].map(|key| json!({"key": key, "rounds": [1, 2, 3, 4]})));
    assert_eq!(counter(&folder, "Halves", "Left"), 9);
    assert_eq!(folder.read("made").lines().count(), 1);
}
