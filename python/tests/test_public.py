import math
import random
from decimal import Decimal
from pathlib import Path

import pytest

import kmr
from kmr.testing import run


def words(line):
    for word in line.split():
        yield word, 1


def total(word, counts):
    yield word, sum(counts)


def listed(key, values):
    yield key, list(values)


def test_the_package_is_typed():
    assert (Path(kmr.__file__).parent / "py.typed").exists()


def test_outside_a_task_there_is_nothing_to_read_or_count():
    run([], map=words, properties={"a": "b"}, input_url="file")
    kmr.count("Rows", "all")
    assert (kmr.property("a"), kmr.property("a", "c"), kmr.input_url()) == (None, "c", None)
    with pytest.raises(RuntimeError, match="only a task"):
        kmr.output_dir()


@pytest.mark.parametrize("arguments", [(1, "a"), ("a", None), ("a", "b", 1.0), ("a", "b", 2**63)])
def test_a_counts_arguments_are_checked(arguments):
    with pytest.raises((TypeError, OverflowError)):
        kmr.count(*arguments)


@pytest.mark.parametrize("steps", [{"reduce": total}, {"combine": "sum", "reduce": "sum"}, {"combine": total}])
def test_words_are_counted(steps):
    assert run(["b a a"], map=words, **steps).records == [("a", 2), ("b", 1)]


def test_keys_sort_by_value_and_equal_keys_meet():
    keys = [None, -math.inf, 0.5, 9, 10, 2**70, math.inf, math.nan, "", "a", b"", (), (None,), (1, "a"), ("a",)]
    for seed in range(20):
        shuffled = random.Random(seed).sample(keys, len(keys))
        assert repr([key for key, _ in run([(key, 0) for key in shuffled], reduce=listed).records]) == repr(keys)
    pairs = [(1.0, "a"), (math.nan, "b"), (True, "c"), (float("nan"), "d"), (1, "e")]
    assert repr(run(pairs, reduce=listed).records) == "[(1.0, ['a', 'c', 'e']), (nan, ['b', 'd'])]"


def test_tuples_are_grouped_by_their_first_items():
    pairs = [(("a", 2), "y"), (("b", 0), "z"), (("a", 1), "x")]
    assert run(pairs, reduce=listed, group_fields=1).records == [(("a", 1), ["x", "y"]), (("b", 0), ["z"])]


def test_a_line_is_cut_at_its_first_tab():
    assert run(["a\tb\tc", b"a"], reduce=listed).records == [("a", ["b\tc", ""])]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([2**70, 1], 2**70 + 1),
        ([1e100, 1.0, -1e100], 1.0),
        ([math.inf, -math.inf], math.nan),
        ([Decimal("1e40"), Decimal("0.01"), 1], Decimal("1" + "0" * 39 + "1.01")),
    ],
)
def test_sum_is_exact(values, expected):
    assert repr(run([("k", value) for value in values], reduce="sum").records) == repr([("k", expected)])


def test_the_result_has_counters_rejections_and_files():
    class Parse:
        def __init__(self):
            self.factor = int(kmr.property("factor"))

        def __call__(self, lines):
            kmr.count("Rows", "good", len(lines))
            (kmr.output_dir() / "seen").write_text(kmr.input_url())
            return [(int(line) * self.factor, None) for line in lines]

    options = {"batch_size": 3, "max_failed_records": 1, "properties": {"factor": "2"}, "input_url": "a.txt"}
    result = run(["1", "x", "3"], map=Parse, **options)
    assert (result.records, result.counters) == ([(2, None), (6, None)], {("Rows", "good"): 2})
    assert result.files == {"seen": b"a.txt"}
    [rejected] = result.rejected
    assert (rejected["step"], rejected["input"], rejected["line"], rejected["record"]) == ("Parse", "a.txt", 2, "x")


def test_whole_task_is_for_the_first_step_unless_it_names_one():
    def first(given):
        return next(given)[0], 0

    assert run(["xy", "z"], map=first, reduce=total, whole_task=True).records == [("x", 0)]
    assert run(["b a"], map=words, reduce=first, whole_task="reduce").records == [("a", 0)]


def test_what_would_fail_a_job_is_raised():
    with pytest.raises(ZeroDivisionError):
        run(["a"], map=lambda line: 1 / 0)
    with pytest.raises(TypeError, match="type set"):
        run(["a"], map=lambda line: (line, {1}))
    with pytest.raises(TypeError, match="a key and its values"):
        run([], reduce=words)
