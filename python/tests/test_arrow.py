import random
import struct
import sysconfig
import textwrap
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pytest
from worker import piece

MI = 1024 * 1024
PRELUDE = "import kmr, os, sys, pyarrow as pa\n"


@pytest.fixture
def arrow(host):
    """Starts a host that finds the same pyarrow as the tests do."""

    def start(source, **options):
        packages = [str(Path(pa.__file__).parent.parent)]
        return host(PRELUDE + textwrap.dedent(source), protocol="Arrow", packages=packages, **options)

    return start


def batch(starts=(), **columns):
    rows, sink = pa.record_batch(columns), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_batch(rows)
    return b"B", struct.pack(f"<{len(starts) + 1}I", len(starts), *starts) + sink.getvalue().to_pybytes()


EMPTY = batch(n=pa.array([], pa.int64()))


def batches(answer):
    assert answer.is_done, answer.fault
    streams = [list(pa.ipc.open_stream(stream)) for stream in answer.streams]
    assert all(len(stream) == 1 for stream in streams)
    return [stream[0] for stream in streams]


def column(answer, name="n"):
    return [value for each in batches(answer) for value in each.column(name).to_pylist()]


def test_a_mapper_gets_each_batch_with_its_url_counters_and_folder(arrow):
    source = """
        class step:
            def __call__(self, batch):
                kmr.count("Rows", kmr.input_url(), batch.num_rows)
                (kmr.output_dir() / "note").touch()
                assert batch.column(0).buffers()[1].address % 8 == 0
                yield batch
    """
    worker = arrow(source, batchSize=1)
    for _ in range(2):
        answer = worker.task(piece(0, "a"), batch(n=[1, 2]), batch(n=[3]), piece(1, "b"), batch(n=[4]))
        assert (column(answer), answer.letters) == ([1, 2, 3, 4], "BCD")
        assert answer.counters == {("Rows", "a"): 3, ("Rows", "b"): 1}
    assert (worker.folder / "out" / "note").exists()


@pytest.mark.parametrize(
    "options", [{}, *({"target": "job.py:whole", "wholeTask": True, "role": role} for role in ["mapper", "reducer"])]
)
def test_a_step_gets_an_empty_batch_only_if_there_is_no_other(arrow, options):
    source = """
        def step(batch):
            return pa.table({"n": [batch.num_rows]})

        def whole(batches):
            return map(step, batches)
    """
    worker = arrow(source, **options)
    assert column(worker.task(EMPTY, batch(n=[7, 7]), EMPTY, batch(n=[7]))) == [2, 1]
    assert column(worker.task(EMPTY, EMPTY)) == [0]
    assert worker.task().letters == "D"


def test_a_whole_task_may_stop_early(arrow):
    worker = arrow("def step(batches): return next(batches)", wholeTask=True)
    for _ in range(2):
        assert column(worker.task(piece(), batch(n=[1]), *[batch(n=range(1000))] * 50)) == [1]


def test_each_key_gets_its_own_rows_however_they_are_framed(arrow):
    source = """
        from itertools import islice

        def step(key, batches):
            taken = list(islice(batches, None if key % 3 else key % 2))
            assert all(batch.num_rows and set(batch["k"].to_pylist()) == {key} for batch in taken)
            yield pa.table({"k": [key], "n": [sum(map(len, taken)) if key % 3 else -1]})
    """
    worker = arrow(source, role="reducer")
    for seed in range(30):
        chance = random.Random(seed)
        keys = [key for key in range(20) for _ in range(chance.randint(1, 8))]
        frames, at = [], 0
        while at < len(keys):
            part = keys[at : at + chance.randint(0, 9)]
            starts = [row for row, key in enumerate(part) if keys.index(key) == at + row]
            frames.append(batch(starts, k=pa.array(part, pa.int64())))
            at += len(part)
        answer = worker.task(*frames, by=["k"])
        assert column(answer, "k") == list(range(20)), seed
        assert column(answer) == [keys.count(key) if key % 3 else -1 for key in range(20)], seed


def test_a_key_is_a_value_a_tuple_or_none(arrow):
    worker = arrow("def step(key, batches): yield pa.table({'n': [repr(key)]})", role="reducer")
    frame = batch([0, 1], a=["x", None], b=[1, 2])
    assert column(worker.task(frame, by=["a"])) == ["'x'", "None"]
    assert column(worker.task(frame, by=["b", "a"])) == ["(1, 'x')", "(2, None)"]
    nan = [float("nan")]
    assert column(worker.task(batch([0], a=nan), batch(a=nan), by=["a"])) == ["nan"]
    assert column(worker.task(batch([0], a=[1]), batch(a=[2]), by=[])) == ["None"]
    assert worker.task(EMPTY, by=[]).letters == "D"


def test_batches_that_were_passed_over_are_an_error(arrow):
    source = """
        kept = []

        def step(key, batches):
            kept.append(batches)
            if key == 2:
                list(kept[0])
    """
    fault = arrow(source, role="reducer").task(batch([0, 1], k=[1, 2]), by=["k"]).fault
    assert "keep list(batches)" in fault["error"]


def test_a_step_cannot_swallow_a_key_that_python_cannot_hold(arrow):
    source = """
        def step(key, batches):
            try:
                list(batches)
            except Exception:
                pass
    """
    frames = [batch([0], day=pa.array([days], pa.date32())) for days in (0, 10**8)]
    assert "key of the column day" in arrow(source, role="reducer").task(*frames, by=["day"]).fault["error"]


@pytest.mark.parametrize(
    ("source", "role", "words"),
    [
        ("def step(batch): pass", "reducer", "take (key, batches), or set wholeTask: true"),
        ("def step(key, value): pass", "mapper", "one argument, a batch"),
    ],
)
def test_a_step_with_the_wrong_parameters_is_refused(arrow, source, role, words):
    fault = arrow(source, role=role).loaded.fault
    assert fault["permanent"]
    assert words in fault["error"]


@pytest.mark.parametrize("verb", ["return", "yield"])
def test_a_step_gives_any_kind_of_table_and_an_empty_one_keeps_its_columns(arrow, verb):
    source = f"""
        class Frame:
            def __init__(self, table):
                self.__arrow_c_stream__ = table.__arrow_c_stream__

        def step(batch):
            table = pa.Table.from_batches([batch] if batch.num_rows else [], batch.schema)
            {verb} eval(os.environ["GIVE"])
    """
    worker = arrow(source)
    for given in ["batch", "table", "table.to_reader()", "Frame(table)"]:
        assert column(worker.task(batch(n=[1, 2]), env={"GIVE": given})) == [1, 2]
        (empty,) = batches(worker.task(EMPTY, env={"GIVE": given}))
        assert (empty.num_rows, empty.schema) == (0, pa.schema({"n": pa.int64()}))
    assert worker.task(batch(n=[1]), env={"GIVE": "None"}).letters == "D"


def test_the_row_numbers_of_a_data_frame_are_left_out(arrow):
    source = """
        class Frame:
            def __arrow_c_stream__(self, requested_schema=None):
                return pa.table({"n": [1], "__index_level_0__": [5]}, metadata={"pandas": "{}"}).__arrow_c_stream__()

        def step(batch):
            return Frame()
    """
    assert batches(arrow(source).task(EMPTY))[0].schema.names == ["n"]


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("return {'n': [1]}", "type dict"),
        ("yield 'k', 1", "type tuple"),
        ("return 3", "type int"),
        ("return batch['n']", "Int64Array"),
        ("return pa.chunked_array([[1]])", "ChunkedArray"),
    ],
)
def test_anything_else_is_refused_by_its_type(arrow, body, name):
    error = arrow(f"def step(batch): {body}").task(batch(n=[1])).fault["error"]
    assert error.startswith("cannot send")
    assert name in error


@pytest.mark.parametrize(
    "made",
    [
        "text",
        "text.cast(pa.string_view())",
        "text.dictionary_encode()",
        "pa.DictionaryArray.from_arrays(pa.array(range(len(text))), text.cast(pa.string_view()))",
        "pa.ListArray.from_arrays(range(len(text) + 1), text.cast(pa.string_view()))",
        "pa.ListViewArray.from_arrays(range(len(text)), [1] * len(text), text)",
        "pa.StructArray.from_arrays([text.dictionary_encode()], ['a'])",
        "pa.MapArray.from_arrays(range(len(text) + 1), text, text.cast(pa.string_view()))",
    ],
)
def test_a_large_batch_is_cut_without_repeating_its_buffers(arrow, made):
    # The long values come last, so parts with equal numbers of rows would not do.
    text = "pa.array([str(n).ljust(20 if n < 5000 else 4000) for n in range(8000)])"
    answer = arrow(f"text = {text}\ndef step(batch): return pa.table({{'n': {made}}})").task(EMPTY)
    assert column(answer) == eval(made, {"pa": pa, "text": eval(text)}).to_pylist()
    assert answer.largest_frame < 4.1 * MI
    assert sum(map(len, answer.streams)) < (25 if "Map" in made else 13) * MI
    assert len(answer.streams) < 20


def test_a_row_that_cannot_be_cut_goes_whole(arrow):
    answer = arrow("def step(batch): return pa.table({'n': ['a', 'x' * 5_000_000, 'b']})").task(EMPTY)
    assert list(map(len, column(answer))) == [1, 5_000_000, 1]


def test_small_batches_are_joined_in_order_while_their_columns_are_the_same(arrow):
    source = """
        def step(batch):
            for row in range(batch.num_rows):
                yield batch.slice(row, 1)
            yield pa.table({"n": range(100_000)})
            yield batch.slice(0, 1)
            yield pa.table({"n": ["other"]})
    """
    answer = arrow(source).task(batch(n=range(10_000)))
    assert column(answer) == [*range(10_000), *range(100_000), 0, "other"]
    assert len(answer.streams) < 8


def test_a_batch_is_copied_as_it_is_yielded(arrow):
    source = """
        def step(batch):
            memory = bytearray(1)
            for memory[0] in range(3):
                yield pa.record_batch({"n": pa.Array.from_buffers(pa.int8(), 1, [None, pa.py_buffer(memory)])})
    """
    assert column(arrow(source).task(EMPTY)) == [0, 1, 2]


@pytest.mark.parametrize("options", [{}, {"target": "job.py:whole", "wholeTask": True}])
def test_a_mappers_fault_names_the_first_row_of_its_batch(arrow, options):
    source = """
        def step(batch):
            1 / batch["n"][-1].as_py()

        def whole(batches):
            return map(step, batches)
    """
    fault = arrow(source, **options).task(piece(3), batch(n=[1]), piece(7), batch(n=[1, 2]), batch(n=[3, 0])).fault
    assert (fault["input"], fault["number"]) == (7, 2)
    assert fault["traceback"].count("File") == fault["traceback"].count('File "job.py"') == 1


def test_a_reducers_fault_names_its_key(arrow):
    worker = arrow("def step(key, batches): return next(batches), next(batches)", role="reducer")
    fault = worker.task(batch([0], a=["x"], b=[timedelta(seconds=1)]), by=["a", "b"]).fault
    assert (fault["error"], fault["key"]) == ("StopIteration", ["x", "0:00:01"])
    assert fault["keyText"] == "('x', datetime.timedelta(seconds=1))"


@pytest.mark.parametrize(("ending", "status"), [("return", 0), ("sys.exit(3)", 3), ("1 / 0", 1)])
def test_a_forked_child_never_takes_the_hosts_place(arrow, ending, status):
    source = f"""
        def step(key, batches):
            print("called")
            if os.fork() == 0:
                {ending}
            return pa.table({{"n": [os.waitstatus_to_exitcode(os.wait()[1])]}})
    """
    worker = arrow(source, role="reducer")
    assert column(worker.task(batch([0, 1], k=[1, 2]), by=["k"])) == [status] * 2
    assert worker.log().count("called\n") == 2


def test_a_step_that_yields_makes_progress(arrow):
    source = """
        import time, kmr._host

        kmr._host._SECONDS_BETWEEN_LOOKS = 0.01

        def step(batch):
            while True:
                time.sleep(0.02)
                yield batch
    """
    worker = arrow(source)
    worker.start()
    worker.send(batch(n=[1]))
    assert [worker.receive()[0] for _ in range(3)] == ["P"] * 3


def test_files_may_have_the_names_of_standard_modules(arrow):
    library = Path(sysconfig.get_path("stdlib"))
    standard = [*library.iterdir(), *(library / "lib-dynload").iterdir(), Path("pyarrow")]
    files = {path.name.split(".")[0] + ".py": "raise SystemExit(print(__name__))" for path in standard}
    worker = arrow("def step(key, batches): return batches", role="reducer", files=files)
    rows = batch([0, 1], n=["a", "b"], other=pa.array(["a", "b"]).dictionary_encode())
    assert column(worker.task(rows, by=["n"])) == ["a", "b"]
