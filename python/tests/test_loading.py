import sys
import sysconfig
from pathlib import Path

import pytest
from worker import Worker, piece, records

ECHO = "def step(line):\n    yield line\n"


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ("x = 1\ndef step(:\n", {}, "(job.py, line 2)"),
        (b"x = '\xff'\n", {}, "job.py"),
        (b"x = 1\0\n", {}, "job.py"),
        ("import bad", {}, "(bad.py, line 1)"),
        (ECHO, {"target": "jobs.py:step"}, "there is no file jobs.py; add it to `files`; did you mean `job.py`?"),
        (ECHO, {"target": "job.py:stepp"}, "job.py has no `stepp`; did you mean `step`?"),
        (ECHO, {"target": "absent.inner:step"}, "No module named 'absent'"),
        ("import absent", {}, "No module named 'absent'; add it to `packages` or `files`"),
        ("from os import absent", {}, "cannot import name"),
        ("step = 3", {}, "is of type int"),
        ("async def step(line): pass", {}, "is async"),
        ("class step:\n    async def __call__(self, line): yield", {}, "is async"),
        ("class step: pass", {}, "no __call__"),
        ("class step:\n    def __init__(self, x): pass\n    def __call__(self, x): pass", {}, "no arguments"),
        ("def step(): pass", {}, "takes ()"),
        ("def step(a, b, c): pass", {}, "takes (a, b, c)"),
        ("def step(a, b): pass", {"batchSize": 2}, "a list of records"),
        ("def step(a, b): pass", {"role": "reducer", "wholeTask": True}, "an iterator"),
        (ECHO, {"role": "reducer"}, "a key and its values"),
        (ECHO, {"others": ["./job.py:total"]}, "has no `total`"),
        (ECHO, {"others": ["bad.py:total"]}, "(bad.py, line 1)"),
        (ECHO, {"others": ["absent.py:total"]}, "there is no file absent.py"),
    ],
)
def test_a_step_that_can_never_load_is_a_permanent_fault(host, source, options, words):
    fault = host(source, files={"bad.py": "def ("}, **options).loaded.fault
    assert fault["permanent"]
    assert words in fault["error"]


@pytest.mark.parametrize(
    "source", ["1 / 0", "class step:\n    def __init__(self): 1 / 0\n    def __call__(self, line): pass"]
)
def test_other_exceptions_while_loading_may_be_retried(host, source):
    fault = host(source).loaded.fault
    assert fault["error"] == "ZeroDivisionError: division by zero"
    assert "permanent" not in fault
    assert fault["traceback"].count("File") == fault["traceback"].count('File "job.py"') == 1


def test_other_steps_are_not_run(host):
    assert not host(ECHO, files={"other.py": "1 / 0"}, others=["other.py:x", "absent:x"]).loaded.fault


@pytest.mark.parametrize(
    "source",
    [
        b"\xef\xbb\xbfdef step(line):\r\n    return '\xc3\xa9'\r\n",
        b"# coding: latin-1\ndef step(line):\n    return '\xe9'\n",
    ],
)
def test_source_is_decoded_as_python_does(host, source):
    assert host(source).task(piece(), records("")).records == ["é"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_the_file_is_a_module_beside_its_siblings(host, method):
    source = f"""
        from __future__ import annotations
        import dataclasses, multiprocessing, kmr, sibling, top

        @dataclasses.dataclass
        class Box:
            size: int

        def double(box):
            for name in range(2000):
                kmr.count("Child", str(name))
            return box.size * 2

        def step(line):
            import job
            assert job.Box is Box
            with multiprocessing.get_context("{method}").Pool(1) as pool:
                yield line, pool.map(double, [Box(1), Box(2)])
    """
    worker = host("1 / 0", files={"lib/job.py": source, "lib/sibling.py": "", "top.py": ""}, target="lib/job.py:step")
    answer = worker.task(piece(), records("a", "b"))
    assert (answer.records, answer.counters) == ([("a", [2, 4]), ("b", [2, 4])], {})


@pytest.mark.parametrize("name", ["json", "types", "select", "kmr"])
def test_files_may_have_the_names_of_standard_modules(host, name):
    library = Path(sysconfig.get_path("stdlib"))
    standard = [*library.iterdir(), *(library / "lib-dynload").iterdir()]
    files = {path.name.split(".")[0] + ".py": "raise SystemExit(print(__name__))" for path in standard}
    files[f"{name}.py"] = """
        import kmr

        def step(rows):
            kmr.count("a", str(kmr.output_dir()))
            yield "big", "x" * 100_000
            rows[0].é
    """
    worker = host(files=files, target=f"{name}.py:step", rejects=5, batchSize=2)
    values = [b"\xff", (..., 0, "1.5"), (..., 3, "2020-01-02T03:04:05+01:00"), 10**50]
    answer = worker.task(piece(), records("{", '{"a": 1.5}', ("k", values), flags=1), parsesJson=True)
    assert [fault["error"].split(":")[0] for fault in answer.rejected] == ["ValueError", *["AttributeError"] * 2]
    assert "did you mean" in host(files=files, target=f"{name}.py:stepp").loaded.fault["error"]
    assert "is called with" in host(files=files, target=f"{name}.py:step", role="reducer").loaded.fault["error"]


def test_packages_come_before_the_images_and_their_pth_files_count(host, tmp_path):
    packages = tmp_path / "packages"
    (packages / "more").mkdir(parents=True)
    (packages / "more.pth").write_text("more\n")
    (packages / "more" / "pluggy.py").write_text("MINE = True")
    (packages / "pytest.py").write_text("from pluggy import MINE\ndef step(line):\n    raise KeyError(line)")
    fault = host(target="pytest:step", packages=[str(packages)]).task(piece(), records("a")).fault
    assert 'File "pytest.py", line 3' in fault["traceback"]


def test_the_first_folder_of_packages_that_has_a_module_wins(host, tmp_path):
    for folder, module in [("first", "both"), ("second", "both"), ("second", "one")]:
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / f"{module}.py").write_text(f"FOLDER = {folder!r}")
    source = "import both, one\ndef step(line): return both.FOLDER, one.FOLDER"
    worker = host(source, packages=[str(tmp_path / "first"), str(tmp_path / "second")])
    assert worker.task(records("")).records == [("first", "second")]


def test_a_class_is_made_once_and_can_read_properties(host):
    source = """
        import kmr

        class step:
            def __init__(self):
                self.calls = int(kmr.property("start"))

            def __call__(self, line):
                self.calls += 1
                yield line, self.calls
    """
    worker = host(source, properties={"start": "10"})
    assert [worker.task(piece(), records("a")).records for _ in range(2)] == [[("a", 11)], [("a", 12)]]


def test_a_decorated_mapper_still_gets_pairs_apart(host):
    source = """
        import functools

        def swap(key, value):
            yield value, key

        step = functools.wraps(swap)(lambda *arguments: swap(*arguments))
    """
    assert host(source).task(piece(), records(("a", "b"))).records == [("b", "a")]


def test_the_cache_is_in_tmpdir_without_a_writable_home(host, tmp_path):
    source = "import os\ndef step(line):\n    return line, os.environ.get('XDG_CACHE_HOME')"
    assert host(source, env={"HOME": "/absent"}).task(records("")).records == [("", str(tmp_path / "0" / "cache"))]
    assert host(source, env={"HOME": str(tmp_path)}).task(records("")).records == [("", None)]


def test_an_old_python_says_its_version(entry, tmp_path):
    python = tmp_path / "python"
    pretend = "import runpy, sys; sys.version_info = (3, 8, 1); sys.version = '3.8.1 x'; del sys.argv[0]"
    start = "runpy.run_path(sys.argv[0], run_name='__main__')"
    python.write_text(f'#!/bin/sh\nexec {sys.executable} -c "{pretend}; {start}" "$@"')
    python.chmod(0o755)
    worker = Worker(entry, tmp_path, {}, python=python).load()
    worker.stop()
    assert worker.loaded.fault["permanent"]
    assert "is Python 3.8.1" in worker.loaded.fault["error"]
