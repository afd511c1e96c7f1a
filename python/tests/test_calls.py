import random

import pytest
from worker import groups, piece, records

GOES_ON = 2


def test_a_plain_function_returns_nothing_a_record_or_an_iterable(host):
    source = "step = {'a': None, 'b': ('k', 1), 'c': 'line', 'd': b'x', 'e': {}, 'f': ['1', '2'], 'g': iter('3')}.get"
    assert host(source).task(piece(), records(*"abcdefg")).records == [("k", 1), "line", b"x", {}, "1", "2", "3"]


def test_a_mapper_with_two_parameters_refuses_a_line(host):
    answer = host("def step(key, value): yield value, key", rejects=1).task(piece(), records(("a", 1), "ab"))
    assert answer.records == [(1, "a")]
    assert "not a pair" in answer.rejected[0]["error"]


def test_a_task_has_its_variables_url_and_folder(host):
    source = """
        import kmr, os

        def step(line):
            (kmr.output_dir() / line).touch()
            yield kmr.input_url(), os.environ.get("A")
    """
    worker = host(source)
    answer = worker.task(piece(0, "s3://a"), records("x"), piece(1), records("y"), env={"A": "1"})
    assert answer.records == [("s3://a", "1"), (None, "1")]
    assert worker.task(piece(), records("z"), env={"A": None}).records == [(None, None)]
    assert (worker.folder / "out" / "x").exists()
    assert worker.task().letters == "D"


def test_a_batch_never_spans_frames(host):
    answer = host("def step(lines): yield ''.join(lines)", batchSize=2).task(piece(), records(*"abc"), records("d"))
    assert answer.records == ["ab", "c", "d"]


def test_a_whole_task_may_stop_early(host):
    worker = host("def step(batches): return [next(batches)[1], next(batches)[0]]", wholeTask=True, batchSize=2)
    for _ in range(2):
        assert worker.task(piece(), records(*"abc"), *[records("x" * 1000)] * 200).records == ["b", "c"]


def test_an_iterator_from_an_earlier_task_reads_nothing_of_the_next(host):
    source = """
        earlier = []

        def step(lines):
            yield next(lines), [list(each) for each in earlier]
            earlier.append(lines)
    """
    worker = host(source, wholeTask=True)
    worker.task(piece(), records("a"), records("b"))
    assert worker.task(piece(), records("c"), records("d")).records == [("c", [[]])]


def test_rows_are_parsed_one_by_one(host):
    worker = host("def step(row): yield 0, row", rejects=9)
    assert worker.task(records(' {"a": 1}', "null", "[2]"), parsesJson=True).records == [
        (0, {"a": 1}),
        (0, None),
        (0, [2]),
    ]
    answer = worker.task(piece(), records("[1", "2]", "3,4", "5"), records("6", ("k", "7")), parsesJson=True)
    assert answer.records == [(0, 5), (0, 6), (0, ("k", "7"))]
    assert [fault["record"] for fault in answer.rejected] == ["[1", "2]", "3,4"]


def test_a_whole_task_cannot_swallow_a_bad_row(host):
    source = """
        def step(rows):
            try:
                list(rows)
            except ValueError:
                pass
    """
    assert host(source, wholeTask=True).task(piece(), records("1", "{", "2"), parsesJson=True).fault["number"] == 1


def test_a_reducers_keys_and_rows_are_parsed(host):
    worker = host("def step(key, rows): yield repr(key), list(rows)", role="reducer")
    first = groups(("null", ["{}"]), ('"7"', ['{"a": 1}', '{"a": [2]}']), ("[1, [2]]", ["3"]), flags=GOES_ON)
    assert worker.task(first, groups(("[1, [2]]", ["4"])), parsesJson=True).records == [
        ("None", [{}]),
        ("'7'", [{"a": 1}, {"a": [2]}]),
        ("(1, [2])", [3, 4]),
    ]
    assert worker.task(groups(("7", ["{}"]))).records == [("'7'", ["{}"])]


def test_a_row_that_cannot_be_parsed_costs_only_its_key(host):
    worker = host("def step(key, rows): yield key, list(rows)", role="reducer", rejects=1)
    answer = worker.task(groups(("1", ["{}"]), ("2", ["[1", "2]"]), ("3", ["{}"])), parsesJson=True)
    assert (answer.records, [fault["key"] for fault in answer.rejected]) == ([(1, [{}]), (3, [{}])], [2])


def cut_into_frames(data, chance):
    frames, frame = [], []
    for key, values in data:
        frame.append((key, []))
        for value in values:
            if frame[-1][1] and chance.random() < 0.3:
                frames.append(groups(*frame, flags=GOES_ON))
                frame = [(key, [])]
            frame[-1][1].append(value)
        if chance.random() < 0.3:
            frames.append(groups(*frame))
            frame = []
    return [*frames, groups(*frame)]


@pytest.mark.parametrize("options", [{}, {"rejects": 1000}, {"target": "job.py:whole", "wholeTask": True}])
def test_each_key_gets_its_own_values_however_they_are_framed(host, options):
    source = """
        from itertools import islice

        stale = None, iter(())

        def step(key, values):
            global stale
            try:
                assert all(value[0] == stale[0] for value in stale[1])
            except RuntimeError:
                pass
            stale = key, values
            yield key, list(islice(values, key % 7))

        def whole(groups):
            for key, values in groups:
                yield from step(key, values)
    """
    worker = host(source, role="reducer", **options)
    for seed in range(50):
        chance = random.Random(seed)
        data = [(key, [(key, place) for place in range(chance.randint(1, 8))]) for key in range(20)]
        answer = worker.task(*cut_into_frames(data, chance))
        assert answer.records == [(key, values[: key % 7]) for key, values in data], seed


def test_values_that_were_passed_over_are_an_error_and_not_a_short_list(host):
    worker = host("def step(groups): return [(k, sum(v)) for k, v in list(groups)]", role="reducer", wholeTask=True)
    assert "keep list(values)" in worker.task(groups(("a", [1]), flags=GOES_ON), groups(("a", [2]))).fault["error"]


def test_threads_can_count_and_many_names_are_sent_early(host):
    source = """
        import kmr
        from concurrent.futures import ThreadPoolExecutor

        def add(thread):
            for number in range(3000):
                kmr.count("Rows", str(number), 2)

        def step(line):
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(add, range(4)))
    """
    answer = host(source).task(piece(), records(""))
    assert answer.counters == {("Rows", str(number)): 8 for number in range(3000)}
    assert answer.letters.count("C") > 1


def test_a_counter_is_valid_unicode_and_stays_within_64_bits(host):
    answer = host("import kmr\ndef step(line): kmr.count('Rows', line, 2**62)").task(records(*"\udcff" * 3))
    assert answer.counters == {("Rows", "\\udcff"): 2**63 - 1}
