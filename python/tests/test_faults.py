import random

import pytest
from worker import groups, piece, records


def test_a_fault_names_its_record_and_shows_only_the_users_frames(host):
    source = """
        import kmr

        def step(line):
            try:
                kmr.count("Rows", "all", line)
            except TypeError as error:
                raise ValueError("two\\nlines \\udcff") from error
            yield from ()
    """
    fault = host(source).task(piece(3), records(1), piece(7), records(1, 2), records(3, "x", 4)).fault
    assert fault.pop("traceback").splitlines() == [
        "Traceback (most recent call last):",
        '  File "job.py", line 5, in step',
        '    kmr.count("Rows", "all", line)',
        "TypeError: a counter's amount must be an int, not str",
        "",
        "The above exception was the direct cause of the following exception:",
        "",
        "Traceback (most recent call last):",
        '  File "job.py", line 7, in step',
        '    raise ValueError("two\\nlines \\udcff") from error',
        "ValueError: two",
        "lines \\udcff",
    ]
    assert fault == {"error": "ValueError: two lines \\udcff", "input": 7, "number": 3}


def test_a_fault_is_bounded(host):
    source = """
        def step(key, values, depth=0):
            if depth > 400:
                raise ValueError(key)
            other(key, depth)

        def other(key, depth):
            step(key, None, depth + 1)
    """
    fault = host(source, role="reducer").task(groups(("k" * 100_000, [1]))).fault
    assert (len(fault["error"]), len(fault["keyText"])) == (500, 200)
    assert len(fault["traceback"]) <= 16 * 1024


@pytest.mark.parametrize("body", ["return key, next(values) + next(values)", "yield key, next(values) + next(values)"])
def test_a_leaked_stop_iteration_is_an_error(host, body):
    fault = host(f"def step(key, values): {body}", role="reducer").task(groups(("a", [1, 2]), ((b"b", 2), [1]))).fault
    assert "StopIteration" in fault["error"]
    assert (fault["key"], fault["keyText"]) == (["Yg==", 2], "(b'b', 2)")


def test_a_whole_task_names_the_last_record_taken(host):
    worker = host("def step(lines): return [(int(line), 1) for line in lines]", wholeTask=True)
    assert worker.task(piece(), records("1"), records("2", "x", "3")).fault["number"] == 2
    assert "number" not in host("def step(lines): 1 / 0", wholeTask=True).task(piece(), records("1")).fault


@pytest.mark.parametrize(("check", "number"), [("6 not in batch", 6), ("len(batch) < 4 or 0 in batch", 4)])
def test_a_failing_batch_is_halved_to_name_its_record(host, check, number):
    answer = host(f"def step(batch):\n    yield 'x' * 70_000\n    assert {check}", batchSize=4).task(records(*range(8)))
    assert (answer.fault["number"], answer.letters) == (number, "RRF")


@pytest.mark.parametrize("error", ["MemoryError", "SystemExit(0)", "KeyboardInterrupt"])
@pytest.mark.parametrize("batch_size", [None, 2])
def test_some_exceptions_are_never_rejected(host, error, batch_size):
    assert host(f"def step(line): raise {error}", rejects=5, batchSize=batch_size).task(records(1, 2)).letters == "F"


def test_one_rejection_too_many_fails_the_task(host):
    worker = host("def step(line): 1 / 0", rejects=2)
    assert worker.task(records(1, 2)).letters == "XXD"
    answer = worker.task(records(1, 2, 3))
    assert (answer.letters, answer.fault["overLimit"], answer.fault["number"]) == ("XXF", True, 2)


def test_a_rejected_record_is_written_as_it_was_given(host):
    worker = host("def step(row):\n    row.clear()\n    1 / 0", rejects=9)
    row = {"nan": float("nan"), 1: (..., 0, "1.5"), "text": "\udcff", (1, 2): [(..., 1, "2020-01-02"), None]}
    assert worker.task(records(row, flags=1)).rejected[0]["record"] == {
        "nan": "NaN",
        "1": 1.5,
        "text": "\\udcff",
        "[1,2]": ["2020-01-02", None],
    }
    deep = "[" * 200 + "]" * 200
    answer = worker.task(records('{"a": [NaN, 0.5]}', deep), parsesJson=True)
    assert [fault["record"] for fault in answer.rejected] == [{"a": ["NaN", 0.5]}, deep]


def test_a_rejected_key_loses_all_its_values(host):
    worker = host("def step(key, values): yield key, 1 // next(values)", role="reducer", rejects=1)
    answer = worker.task(groups(("a", [1]), ("b", [0]), flags=2), groups(("b", [1]), ("c", [1])))
    assert (answer.records, [fault["key"] for fault in answer.rejected]) == ([("a", 1), ("c", 1)], ["b"])


@pytest.mark.parametrize("batch_size", [None, 1, 5])
def test_a_rejected_call_leaves_no_records_and_no_counts(host, batch_size):
    source = """
        import kmr

        def step(given):
            rows = given if isinstance(given, list) else [given]
            for row in rows:
                number = row.pop("number")
                kmr.count("Rows", "all")
                yield from [(number, "x" * 1000)] * row["yields"]
                assert not row["bad"]
            assert len(rows) < 5
    """
    worker = host(source, rejects=100, batchSize=batch_size)
    for seed in range(20):
        chance = random.Random(seed)
        rows = [
            {"number": number, "yields": chance.choice([0, 1, 20, 150]), "bad": chance.random() < 0.2}
            for number in range(20)
        ]
        good = [row for row in rows if not row["bad"]]
        answer = worker.task(piece(), records(*rows[:7]), records(*rows[7:]))
        assert [key for key, _ in answer.records] == [row["number"] for row in good for _ in range(row["yields"])]
        assert [(fault["number"], fault["record"]) for fault in answer.rejected] == [
            (row["number"], row) for row in rows if row["bad"]
        ]
        assert (answer.counters["Rows", "all"], answer.is_done) == (len(good), True)
