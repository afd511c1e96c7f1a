//! How a step is called, and what it can reach.

use serde_json::json;

use super::{counter, job, job_on, numbers, once, output_of, sorted, step, step_with, tasks};
use crate::folder::{Folder, Outcome};

#[test]
fn a_step_may_return_a_record_or_several_or_none() {
    let code = "
        def give(line):
            return {
                'none': None, 'line': 'text', 'bytes': b'raw', 'pair': ('a', 1), 'row': {},
                'list': ['x', ('b', 2)], 'iterator': map(str, range(2)),
            }[line]
    ";
    let output = output_of(code, "none\nline\nbytes\npair\nrow\nlist\niterator\n", json!({"map": step("give")}));
    assert_eq!(output, "text\nraw\na\t1\n{}\nx\nb\t2\n0\n1\n");
}

#[test]
fn a_step_may_import_the_jobs_files_or_be_in_an_installed_module() {
    let code = "
        from other import SUFFIX

        def mark(line):
            yield line + SUFFIX + open('side.txt').read()
    ";
    let files = json!([{"name": "other.py", "content": "SUFFIX = '!'"}, {"name": "side.txt", "content": "?"}]);
    assert_eq!(output_of(code, "a\n", json!({"files": files, "map": step("mark")})), "a!?\n");
    assert_eq!(output_of("", "a%20b\n", json!({"map": {"python": "urllib.parse:unquote"}})), "a b\n");
}

#[test]
fn a_class_is_made_once_for_all_of_a_workers_tasks() {
    let code = "
        from aids import note, task

        class Map:
            def __init__(self):
                note('made', 'map')

            def __call__(self, line):
                yield task(), 1

        class Reduce:
            def __init__(self):
                note('made', 'reduce')

            def __call__(self, key, values):
                yield key, sum(values)
    ";
    let folder = Folder::new();
    let reduce = step_with("Reduce", json!({"tasks": 4}));
    let spec = json!({"input": tasks(&folder, 20, "a\nb\n"), "map": step("Map"), "reduce": reduce});
    job_on(1, &folder, code, spec).succeeds();
    assert_eq!(folder.read("made"), "map\nreduce\n");
    let expected = String::from_iter((0..20).map(|task| format!("{task}\t2\n")));
    assert_eq!(sorted(&folder.output()), sorted(&expected));
}

const SIZES: &str = "
    def size(batch):
        assert type(batch) is list
        yield str(len(batch))

    def sizes(batches):
        yield ' '.join(str(len(batch)) for batch in batches)
";

#[test]
fn a_batch_is_full_except_at_the_end_of_a_file() {
    let folder = Folder::new();
    // The first file is larger than any one read or write.
    folder.write("in/a", numbers(300_001)).write("in/b", numbers(2));
    job(&folder, SIZES, json!({"map": step_with("size", json!({"batchSize": 30_000}))})).succeeds();
    assert_eq!(sorted(&folder.output()), [&["1", "2"][..], &["30000"; 10]].concat());
}

#[test]
fn a_batch_ends_once_it_holds_eight_mebibytes() {
    let input = format!("{}\n", "x".repeat(1 << 20)).repeat(20);
    let spec = json!({"input": {"splitSize": "64Mi"}, "map": step_with("size", json!({"batchSize": 1000}))});
    assert_eq!(output_of(SIZES, &input, spec), "8\n8\n4\n");
}

#[test]
fn a_whole_task_gets_one_iterator_over_all_its_files_or_batches() {
    let code = "
        def total(lines):
            assert iter(lines) is lines
            yield 'total', sum(map(int, lines))
    ";
    let folder = Folder::new();
    folder.write("in/a", numbers(4)).write("in/b", numbers(5));
    job(&folder, code, json!({"map": step_with("total", json!({"wholeTask": true}))})).succeeds();
    assert_eq!(folder.output(), "total\t25\n");

    let map = step_with("sizes", json!({"wholeTask": true, "batchSize": 4}));
    assert_eq!(output_of(SIZES, &numbers(10), json!({"map": map})), "4 4 2\n");
}

#[test]
fn a_whole_task_may_stop_early_and_leave_its_host_fit_for_the_next() {
    let code = "
        def first(lines):
            yield next(lines)
    ";
    let folder = Folder::new();
    let map = step_with("first", json!({"wholeTask": true, "maxAttempts": 1}));
    job_on(1, &folder, code, json!({"input": tasks(&folder, 2, &numbers(300_000)), "map": map})).succeeds();
    assert_eq!(folder.output(), "1\n1\n");
    assert_eq!(counter(&folder, "Task", "MAP_INPUT_RECORDS"), 600_000);
}

#[test]
fn a_whole_task_reducer_gets_each_key_with_its_values() {
    let code = "
        def by_remainder(line):
            yield int(line) % 3, int(line)

        def running_total(groups):
            total = 0
            for key, values in groups:
                total += sum(values)
                yield key, total
    ";
    let spec = json!({"map": step("by_remainder"), "reduce": step_with("running_total", json!({"wholeTask": true}))});
    assert_eq!(output_of(code, &numbers(6), spec), "0\t9\n1\t14\n2\t21\n");
}

#[test]
fn values_come_in_order_and_once_and_need_not_all_be_read() {
    let code = "
        def three_keys(line):
            return [(key, int(line)) for key in ['all', 'first', 'none']]

        def read(key, values):
            assert iter(values) is values
            if key == 'all':
                yield key, (list(values) == list(range(1, 100_001)), list(values))
            else:
                yield key, next(values) if key == 'first' else 0
    ";
    let output = output_of(code, &numbers(100_000), json!({"map": step("three_keys"), "reduce": once("read")}));
    assert_eq!(output, "all\tTrue\t[]\nfirst\t1\nnone\t0\n");
}

#[test]
fn counters_properties_and_variables_belong_to_their_task() {
    let code = "
        import os
        import kmr
        from aids import task

        def report(line):
            kmr.count('Rows', 'seen')
            kmr.count('Rows', 'a,b', 10)
            settings = kmr.property('my.limit', '0'), kmr.property('absent', 'default'), os.environ['COLOUR']
            yield task(), (*settings, os.environ['PYTHONHASHSEED'])
    ";
    let folder = Folder::new();
    let map = step_with("report", json!({"env": [{"name": "COLOUR", "value": "red"}]}));
    let spec = json!({"input": tasks(&folder, 2, "a\n"), "properties": {"my.limit": "5"}, "map": map});
    job_on(1, &folder, code, spec).succeeds();
    assert_eq!(folder.output(), "0\t5\tdefault\tred\t0\n1\t5\tdefault\tred\t0\n");
    assert_eq!(folder.success()["counters"]["Rows"], json!({"seen": 2, "a,b": 20}));
}

#[test]
fn input_url_follows_the_record_and_is_none_in_a_reducer() {
    let code = "
        import kmr

        def origin(line):
            yield line, kmr.input_url()

        def show(line, urls):
            yield line, (next(urls).rsplit('/', 1)[1], str(kmr.input_url()))
    ";
    let folder = Folder::new();
    folder.write("in/a", "1\n3\n").write("in/b", "2\n");
    job(&folder, code, json!({"map": step("origin"), "reduce": step("show")})).succeeds();
    assert_eq!(folder.output(), "1\ta\tNone\n2\tb\tNone\n3\ta\tNone\n");
}

#[test]
fn each_task_has_its_own_output_dir_and_the_host_keeps_its_other_folders() {
    let code = "
        import os
        from pathlib import Path
        import kmr
        from aids import task

        def draw(line):
            assert not list(kmr.output_dir().iterdir())
            (kmr.output_dir() / f'chart-{task()}').write_text(line)
            for mark in [Path('mark'), Path(os.environ['TMPDIR'], 'temporary-mark')]:
                yield str(mark.exists())
                mark.touch()
    ";
    let folder = Folder::new();
    job_on(1, &folder, code, json!({"input": tasks(&folder, 2, "a\n"), "map": once("draw")})).succeeds();
    assert_eq!(folder.names("out"), ["_SUCCESS", "chart-0", "chart-1", "part-00000", "part-00001"]);
    assert_eq!(folder.read("out/chart-1"), "a");
    assert_eq!(sorted(&folder.output()), ["False", "False", "True", "True"]);
    assert_eq!(folder.names("tmp"), [""; 0]);
}

#[test]
fn runs_of_one_value_and_keys_of_any_script_reach_the_reducer_as_they_were_yielded() {
    let code = "
        import itertools, random

        def pairs():
            draw = random.Random(1).choice
            keys = ['', 'a', 'é', '語' * 255, 'x' * 256, '\\0', '😀b', '\\udcff', 'seventeen letters']
            values = [1, 1, 1.0, 2, 'a', None, [], 2**70]
            for number in range(300):
                yield from [(draw(keys) + draw(['', str(number)]), draw(values))] * draw([1, 2, 7, 8, 300, 300])
            yield from [('long', 1)] * 200_000 + [('long', 2)]

        def give(line):
            return pairs()

        def check(groups):
            expected = sorted(pairs(), key=lambda pair: pair[0])
            found = [(key, value) for key, values in groups for value in values]
            lists = [id(value) for _, value in found if value == []]
            yield str(repr(found) == repr(expected) and len(set(lists)) == len(lists) > 1)
    ";
    let folder = Folder::new();
    let steps = json!({"map": {"python": "job.py:give"}, "reduce": {"python": "job.py:check", "wholeTask": true}});
    job(folder.write("in", "x\n"), code, steps).succeeds();
    assert_eq!(folder.output(), "True\n");
}
