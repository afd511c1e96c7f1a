import random

import pytest
from worker import piece, records

EVALUATE = """
    import collections, datetime, decimal, enum

    Point = collections.namedtuple("Point", "x y")
    Color = enum.Enum("Color", {"RED": "red"}, type=str)
    Size = enum.IntEnum("Size", "SMALL")

    def nested(depth):
        return [nested(depth - 1)] if depth else 0

    def step(line):
        yield eval(line)
"""


def test_subclasses_and_extensions_are_sent_in_exact_types(host):
    worker = host(EVALUATE)
    for given, sent in {
        "Point(Color.RED, Size.SMALL)": ("red", 1),
        "Point(1, (2, Color.RED)), 3": ((1, (2, "red")), 3),
        "collections.Counter('aa')": {"a": 2},
        "{(1, 2): [Point(1, 2)]}": {(1, 2): [(1, 2)]},
        "Color.RED": "red",
        "'\\udcff', -2**80": ("\udcff", -(2**80)),
        "None, True": (None, True),
        "1, decimal.Decimal('1.50')": (1, (..., 0, "1.50")),
        "1, [datetime.date(2020, 1, 2), datetime.time(3)]": (1, [(..., 1, "2020-01-02"), (..., 2, "03:00:00")]),
        "{1: datetime.datetime(2020, 1, 2, tzinfo=datetime.timezone.utc)}": {1: (..., 3, "2020-01-02T00:00:00+00:00")},
    }.items():
        assert repr(worker.task(records(given)).records) == repr([sent])
    assert worker.task(records("1, nested(100)")).records


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("1, {2}", "cannot send a value of type set; convert it"),
        ("{'a': [bytearray(1)]}", "cannot send a value of type bytearray"),
        ("1, (..., 0, '1')", "cannot send a value of type ellipsis"),
        ("[1], 1", "cannot send a key of type list; a key is"),
        ("(1, decimal.Decimal(1)), 1", "cannot send a key of type decimal.Decimal"),
        ("{frozenset(): 1}", "cannot send a key of type frozenset"),
        ("1, nested(101)", "cannot send a value that is nested over 100 deep"),
        ("None", "cannot send a record of type NoneType; a step may yield"),
        ("['a', 1]", "cannot send a record of type list"),
        ("1, 2, 3", "cannot send a tuple of length 3"),
    ],
)
def test_what_cannot_be_sent_is_its_records_fault(host, given, words):
    fault = host(EVALUATE).task(piece(), records("'a'", given, "'b'")).fault
    assert fault["error"].startswith(words)
    assert fault["number"] == 1


def test_numpys_values_become_pythons(host):
    source = """
        import numpy

        def step(line):
            numbers = [numpy.float32(0.5), numpy.bool_(1), numpy.longdouble(2)]
            yield numpy.int32(1), [*numbers, numpy.eye(1), numpy.str_("a")]
            if line:
                yield 1, numpy.datetime64(1, "ns")
    """
    answer = host(source, rejects=1).task(piece(), records("", "time"))
    assert repr(answer.records) == repr([(1, [0.5, True, 2.0, [[1.0]], "a"])])
    assert "numpy.datetime64" in answer.rejected[0]["error"]


def test_extensions_are_rebuilt(host):
    value = {"a": [(..., 0, "1.50"), ((..., 1, "2020-01-02"),)]}
    answer = host("def step(key, value): yield repr(value)").task(records((1, value), flags=1))
    assert answer.records == ["{'a': [Decimal('1.50'), (datetime.date(2020, 1, 2),)]}"]


def test_a_record_is_copied_as_it_is_yielded(host):
    source = """
        def step(line):
            row = {"seen": []}
            for letter in line:
                row["seen"].append(letter)
                yield row
    """
    assert host(source).task(records("ab")).records == [{"seen": ["a"]}, {"seen": ["a", "b"]}]


@pytest.mark.parametrize("value", ["'x' * 10_000", "2**80_000", "[['x' * 10_000]]"])
def test_frames_are_bounded_in_bytes(host, value):
    answer = host(f"def step(line): return [(1, {value})] * 100").task(records(""))
    assert len(answer.records) == 100
    assert answer.largest_frame < 80_000


@pytest.mark.parametrize(("rejects", "letter"), [(None, "R"), (1, "H")])
def test_a_call_without_end_sends_as_it_goes(host, rejects, letter):
    worker = host(
        "import itertools\ndef step(line): return zip(itertools.count(), itertools.repeat(1))", rejects=rejects
    )
    worker.start()
    worker.send(piece(), records(""))
    assert {worker.receive()[0] for _ in range(3)} - {"P"} == {letter}


@pytest.mark.parametrize("pair", ["(text, 1)", "(text, 2)", "('', text)", "('', 1 << 16000)"])
@pytest.mark.parametrize("batch_size", [None, 1])
def test_long_strings_are_sent_in_bounded_frames(host, pair, batch_size):
    worker = host(f"def step(line):\n    text = 'x' * 2000\n    yield {pair}", batchSize=batch_size)
    answer = worker.task(records(*[""] * 300))
    assert len(answer.records) == 300
    assert answer.largest_frame <= 128 * 1024


def test_pairs_in_columns_keep_their_place_among_other_records(host):
    draw = random.Random(1).choice
    kinds = [
        ("a", 1),
        ("a", 1.0),
        ("a", True),
        ("b", 0.5),
        ("", "c"),
        ("nul\0", 1),
        ("k" * 300, 1),
        (1, 1),
        ("a", [1]),
        "line",
    ]
    given = [record for _ in range(30) for record in [draw(kinds)] * draw([1, 2, 700, 3000])]
    answer = host(EVALUATE).task(records(*map(repr, given)))
    assert repr(answer.records) == repr(given)
    assert "T" in answer.letters


@pytest.mark.parametrize("result", ["collections.UserDict(a='b')", "type('Frame', (list,), {'columns': 1})('ab')"])
def test_a_returned_table_is_refused_and_not_taken_for_its_column_names(host, result):
    worker = host("import collections\ndef step(line): return eval(line)")
    assert "to_dict" in worker.task(records(result)).fault["error"]


def test_an_output_file_that_is_left_open_fails_the_task(host):
    worker = host("""
        import kmr

        def step(line):
            global file
            file = open(kmr.output_dir() / "side.txt", "w")
            if line == "close":
                file.close()
    """)
    assert worker.task(records("close")).fault is None
    assert "side.txt in output_dir() is still open" in worker.task(records("keep")).fault["error"]


def test_a_whole_tasks_other_threads_are_not_told_a_file_that_may_be_wrong(host):
    worker = host(
        """
        import kmr
        from concurrent.futures import ThreadPoolExecutor

        def step(lines):
            yield from ThreadPoolExecutor().map(lambda line: kmr.input_url(), lines)
        """,
        wholeTask=True,
    )
    assert "in the thread that takes the records" in worker.task(records("a")).fault["error"]
