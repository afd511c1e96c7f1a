"""The frames `W` and `Q`. A stand-in takes the place of `kmr._sql`, so that these tests need no DuckDB."""

import sys

import pytest
from worker import Worker, records, ship

STAND_IN = """
import importlib.util, os, sys, time
import kmr._host
from kmr._faults import InvalidStep

kmr._host._SECONDS_BETWEEN_LOOKS = 0.01

def requirements():
    return [] if importlib.util.find_spec("engine") else ["engine==1"]

class Queries:
    steps = 0

    def answer(self, request):
        return eval(request["code"])

    def progress(self):
        return self.steps

    def refuse(self, message):
        try:
            importlib.import_module("absent")
        except ImportError as error:
            raise InvalidStep(message) from error

    def move_once_and_wait(self):
        self.steps += 1
        while not os.path.exists("gate"):
            time.sleep(0.01)
"""


@pytest.fixture
def worker(tmp_path):
    entry = ship(tmp_path)
    (tmp_path / "kmr" / "_sql.py").write_text(STAND_IN)
    worker = Worker(entry, tmp_path, {"job.py": "import pyarrow\ndef step(line): return pyarrow.__version__"})
    yield worker
    worker.stop()


@pytest.fixture
def queries(worker):
    assert worker.ask(b"L", {"protocol": "Sql", "packages": []}).letters == "D"
    return worker


def folder_with_pyarrow(folder, version, source=""):
    (folder / "pyarrow").mkdir(parents=True)
    (folder / "pyarrow" / "_generated_version.py").write_text(f"__version__ = version = '{version}'")
    (folder / "pyarrow" / "__init__.py").write_text(f"from ._generated_version import __version__\n{source}")
    return str(folder)


@pytest.mark.parametrize(
    ("version", "source", "is_usable"),
    [("13.0.0", "", False), ("14.0.2", "", True), ("14.0.2", "import absent", False), ("100.0.0", "", True)],
)
def test_pyarrow_is_required_unless_a_usable_one_is_there(worker, tmp_path, version, source, is_usable):
    theirs = folder_with_pyarrow(tmp_path / "theirs", version, source)
    answer = worker.ask(b"W", {"module": "pyarrow", "packages": [theirs]})
    pin = {(3, 9): "21.0.0", (3, 10): "25.0.1"}.get(sys.version_info[:2], "27.0.0")
    assert (answer.letters, answer.values) == ("AD", [[] if is_usable else [f"pyarrow=={pin}"]])

    ours = folder_with_pyarrow(tmp_path / "ours", pin)
    assert worker.load(packages=[ours, theirs]).task(records("")).records == [pin]


@pytest.mark.parametrize("is_there", [False, True])
def test_duckdb_is_looked_for_among_the_packages(worker, tmp_path, is_there):
    (tmp_path / "packages").mkdir()
    (tmp_path / "packages" / "engine.py").touch()
    packages = [str(tmp_path / "packages")] * is_there
    assert worker.ask(b"W", {"module": "duckdb", "packages": packages}).values == [[] if is_there else ["engine==1"]]
    assert worker.ask(b"L", {"protocol": "Sql", "packages": [str(tmp_path / "packages")]}).letters == "D"
    assert worker.ask(b"Q", {"code": "requirements()"}).values == [[]]


def test_each_query_is_answered(queries):
    for value in [None, [["é"], None]]:
        answer = queries.ask(b"Q", {"code": repr(value)})
        assert (answer.letters, answer.values) == ("AD", [value])


def test_a_host_of_queries_imports_neither_the_jobs_files_nor_what_steps_need(queries):
    assert queries.ask(b"Q", {"code": "importlib.util.find_spec('job')"}).values == [None]
    (modules,) = queries.ask(b"Q", {"code": "list(sys.modules)"}).values
    assert not {"inspect", "difflib", "kmr._steps", "kmr._output", "kmr._arrow"} & set(modules)


def test_a_refusal_is_permanent_and_whole(queries):
    fault = queries.ask(b"Q", {"code": "self.refuse('x' * 1500)"}).fault
    assert fault == {"error": "x" * 1500, "traceback": "", "permanent": True}


def test_any_other_error_may_be_retried(queries):
    assert "permanent" not in queries.ask(b"Q", {"code": "1 / 0"}).fault


def test_progress_is_sent_only_when_the_query_moves(queries):
    queries.send((b"Q", b'{"code": "self.move_once_and_wait()"}'))
    assert queries.receive() == ("P", b"")
    assert not queries.has_sent(0.1)
    (queries.folder / "gate").touch()
    assert queries.answer().letters == "AD"
