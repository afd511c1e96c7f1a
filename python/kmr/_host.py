"""The host process: it loads a step or DuckDB, and then runs the tasks or queries that the worker sends.

What only steps, Arrow or queries need is imported once the worker has said which it wants.
"""

from __future__ import annotations

import fcntl
import gc
import importlib
import importlib.util
import io
import json
import os
import re
import site
import sys
import threading
import time
import types
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any, Callable, NoReturn

from kmr import _context, _faults
from kmr._context import Task
from kmr._faults import Failure, InvalidStep, encode_fault, summary
from kmr._frames import Channel, Input, JsonInput, flush_logs, leave

if TYPE_CHECKING:
    from kmr._arrow import ArrowRunner
    from kmr._steps import Runner, Step

_SECONDS_BETWEEN_LOOKS = 1.0

_PYARROW = "27.0.0"
# These are the last versions that have wheels for older Pythons.
_PYARROW_BY_PYTHON = {(3, 9): "21.0.0", (3, 10): "25.0.1"}
_OLDEST_PYARROW = 14
_FIRST_PYARROW_WITHOUT_NUMPY = 18


def main(input_descriptor: int, output_descriptor: int) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
    # A step's module may parse its arguments as it is imported.
    del sys.argv[1:]
    if not os.access(os.environ.get("HOME", ""), os.W_OK):
        os.environ.setdefault("XDG_CACHE_HOME", os.path.join(os.environ.get("TMPDIR") or "/tmp", "cache"))
    _Host(Channel(input_descriptor, output_descriptor)).serve()


class _Host:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._runner: Runner | ArrowRunner | None = None
        # This is set only while a task or a query runs.
        self._progress: Callable[[], object] | None = None
        self._last_progress: object = None
        os.register_at_fork(after_in_child=self._disown)
        threading.Thread(target=self._watch, args=(os.getppid(),), name="kmr-liveness", daemon=True).start()

    def serve(self) -> NoReturn:
        try:
            letter, request = self._receive(b"W", b"L")
            if letter == b"W":
                self._reply(_requirements(request["module"], request["packages"]))
                _, request = self._receive(b"L")
            if request.get("protocol") == "Sql":
                self._serve_queries(request["packages"])
            else:
                self._serve_tasks(_load(request))
        except Failure as failure:
            self._fail(failure.error, failure.fields)
        except InvalidStep as error:
            self._fail(error, {"permanent": True})
        except BaseException as error:
            self._fail(error, {})

    def _serve_tasks(self, step: Step) -> NoReturn:
        # What the step has loaded stays for good, so the collector need not visit it again.
        gc.freeze()
        self._answer(b"D", b"")
        while True:
            _, start = self._receive(b"S")
            self._run_task(step, start)
            self._answer(b"D", b"")

    def _serve_queries(self, packages: list[str]) -> NoReturn:
        _add_packages(packages)
        from kmr._sql import Queries

        queries = Queries()
        gc.freeze()
        self._answer(b"D", b"")
        while True:
            _, request = self._receive(b"Q")
            self._follow(queries.progress)
            try:
                answer = queries.answer(request)
            except InvalidStep as error:
                # A query has no frames of the user's, and those of DuckDB would not help.
                raise error from None
            self._reply(answer)

    def _receive(self, *expected: bytes) -> tuple[bytes, Any]:
        letter, payload = self._channel.receive()
        if letter not in expected:
            raise RuntimeError(f"the host expected the frame {b' or '.join(expected).decode()}, but got {letter!r}")
        return letter, json.loads(payload)

    def _run_task(self, step: Step, start: Any) -> None:
        for name, value in start["env"].items():
            if value is None:
                os.environb.pop(name.encode(), None)
            else:
                os.environb[name.encode()] = value.encode()
        output_dir = os.fsdecode(start["outputDir"].encode())
        task = _context.task = Task(self._channel.send, output_dir, may_reject=step.rejects is not None)
        runner = self._runner = self._new_runner(step, task, start)
        self._follow(runner.progress)
        try:
            runner.run()
            _check_all_closed(output_dir)
        finally:
            task.close()
            _context.task = None

    def _new_runner(self, step: Step, task: Task, start: Any) -> Runner | ArrowRunner:
        receive, send = self._channel.receive, self._channel.send
        if step.takes_arrow:
            from kmr._arrow import ArrowRunner

            return ArrowRunner(step, task, start.get("by") or [], receive, send)
        from kmr._steps import Runner

        kind = JsonInput if start["parsesJson"] else Input
        return Runner(step, task, kind(receive, task, start["parsesJson"]), send)

    def _follow(self, progress: Callable[[], object]) -> None:
        self._last_progress = progress()
        self._progress = progress

    def _reply(self, value: object) -> None:
        self._answer(b"A", json.dumps(value).encode())
        self._answer(b"D", b"")

    def _answer(self, letter: bytes, payload: bytes) -> None:
        if self._channel.closed:
            leave(0)
        flush_logs()
        with self._channel.send_lock:
            self._runner = self._progress = None
            self._channel.send(letter, payload)

    def _fail(self, error: BaseException, fields: dict[str, Any]) -> NoReturn:
        if self._channel.closed:
            # This is a forked child, and its parent may be waiting for its status.
            code = (error.code or 0) if isinstance(error, SystemExit) else 1
            leave(code if isinstance(code, int) else 1)
        try:
            self._answer(b"F", encode_fault(error, fields))
        finally:
            leave(1)

    def _watch(self, parent: int) -> None:
        # A step that hangs would never notice that the worker has died.
        while os.getppid() == parent:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            # A query may end just as it is asked for its progress, and this thread must outlive that.
            with self._channel.send_lock, suppress(Exception):
                if self._progress is not None and (progress := self._progress()) != self._last_progress:
                    self._last_progress = progress
                    self._channel.send(b"P", b"")
        os._exit(1)

    def _disown(self) -> None:
        self._channel.close()
        if self._runner is not None:
            self._runner.abandon()


def _check_all_closed(folder: str) -> None:
    """A file that is still open may have its end in a buffer, and would be committed without it."""
    paths = [os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names]
    if _first_open(paths):
        # A file that nothing refers to any more may only be waiting for the collector.
        gc.collect()
    if path := _first_open(paths):
        raise RuntimeError(f"{os.path.relpath(path, folder)} in output_dir() is still open; write it in a `with` block")


def _first_open(paths: list[str]) -> str | None:
    if not paths:
        return None
    written = set()
    for descriptor in map(int, os.listdir("/dev/fd")):
        # One of them was the listing's own.
        with suppress(OSError):
            if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY:
                written.add(_identity(os.fstat(descriptor)))
    return next((path for path in paths if _identity(os.lstat(path)) in written), None)


def _identity(file: os.stat_result) -> tuple[int, int]:
    return file.st_dev, file.st_ino


def _requirements(module: str, packages: list[str]) -> list[str]:
    """Leaves the module unimported and the path as it was, since the worker may yet put a folder ahead of these."""
    path = sys.path.copy()
    _add_packages(packages)
    try:
        if module == "duckdb":
            from kmr._sql import requirements

            return requirements()
        return [] if _has_pyarrow() else [f"pyarrow=={_PYARROW_BY_PYTHON.get(sys.version_info[:2], _PYARROW)}"]
    finally:
        sys.path[:] = path
        importlib.invalidate_caches()


def _has_pyarrow() -> bool:
    spec = importlib.util.find_spec("pyarrow")
    if spec is None or spec.origin is None:
        return False
    # Asking `importlib.metadata` would be slow, and might describe another copy.
    try:
        with open(os.path.join(os.path.dirname(spec.origin), "_generated_version.py"), "rb") as file:
            found = re.search(rb"""version = ['"](\d+)""", file.read())
    except OSError:
        found = None
    if found and int(found[1]) >= _FIRST_PYARROW_WITHOUT_NUMPY:
        return True
    # An older one works only beside a NumPy that suits it, so another process tries it.
    import subprocess

    check = f"sys.exit(int(pyarrow.__version__.split('.')[0]) < {_OLDEST_PYARROW})"
    command = [sys.executable, "-c", f"import sys; sys.path[:] = sys.argv[1:]; import pyarrow; {check}", *sys.path]
    return subprocess.run(command, capture_output=True).returncode == 0


def _load(request: Any) -> Step:
    takes_arrow = request.get("protocol") == "Arrow"
    _context.properties = request["properties"]
    _faults.roots.append(os.getcwd())
    with _eager_imports():
        import difflib  # noqa: F401  This is for `_suggestion`.
        import unicodedata  # noqa: F401  The compiler imports this when it meets a name that is not ASCII.

        from kmr._steps import Step

        _finish_lazy_imports()
    _add_packages(request["packages"])
    if takes_arrow:
        with _eager_imports(), _permanent_errors():
            import kmr._arrow  # noqa: F401
    # The host has made all its own imports by now, so the job's files can have any names.
    sys.path.insert(0, os.getcwd())

    target = request["target"]
    place, _, name = target.rpartition(":")
    with _permanent_errors():
        module = _run_file(place) if place.endswith(".py") else importlib.import_module(place)
        found = _find(module, place, name)
        for other in request["others"]:
            other_place, _, other_name = other.rpartition(":")
            if other_place.endswith(".py") and os.path.normpath(other_place) == os.path.normpath(place):
                _find(module, other_place, other_name)
            elif other_place.endswith(".py"):
                _compile(other_place)
        role, batch_size, whole_task = request["role"], request["batchSize"], request["wholeTask"]
        return Step(found, target, role, batch_size, whole_task, request["rejects"], takes_arrow)


@contextmanager
def _eager_imports() -> Iterator[None]:
    """Since 3.15 the standard library puts some imports off, and by then a job's file may have the same name."""
    set_filter = getattr(sys, "set_lazy_imports_filter", lambda is_lazy: None)
    set_filter(lambda *details: False)
    try:
        yield
    finally:
        set_filter(None)


def _finish_lazy_imports() -> None:
    """Makes the imports that were put off while the host did not yet know that it would run a step."""
    lazy = getattr(types, "LazyImportType", None)
    if lazy is None:
        return
    # Those of `site` are slow, and it has no use for them once the packages are added.
    for module in [module for module in sys.modules.values() if module is not site]:
        for name in [name for name, value in getattr(module, "__dict__", {}).items() if type(value) is lazy]:
            # Some are of modules that only other systems have.
            with suppress(ImportError):
                getattr(module, name)


def _add_packages(folders: list[str]) -> None:
    for folder in folders:
        _add_folder(os.path.abspath(folder))


def _add_folder(folder: str) -> None:
    """Puts the folder, and those that its .pth files name, after the standard library and before the image's."""
    _faults.roots.append(folder)
    installed = {*site.getsitepackages(), site.getusersitepackages()}
    place = next((index for index, entry in enumerate(sys.path) if entry in installed), len(sys.path))
    sys.path.insert(place, folder)
    known = set(sys.path)
    site.addsitedir(folder)
    added = [entry for entry in sys.path if entry not in known]
    sys.path[:] = [entry for entry in sys.path if entry in known]
    sys.path[place + 1 : place + 1] = added


@contextmanager
def _permanent_errors() -> Iterator[None]:
    try:
        yield
    except SyntaxError as error:
        # A parser of data, such as that of XML, raises this too, but names no source file.
        if not error.filename:
            raise
        raise InvalidStep(summary(error)) from error
    except ModuleNotFoundError as error:
        files = [name[:-3] for name in os.listdir() if name.endswith(".py")]
        suggestion = _suggestion(error.name or "", files)
        raise InvalidStep(f"{summary(error)}; add it to `packages` or `files`{suggestion}") from error
    except ImportError as error:
        if not str(error).startswith("cannot import name"):
            raise
        raise InvalidStep(summary(error)) from error


def _compile(file: str) -> CodeType:
    try:
        with open(file, "rb") as stream:
            source = stream.read()
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        folder = os.path.dirname(file)
        near = [os.path.join(folder, name) for name in os.listdir(folder)] if os.path.isdir(folder) else os.listdir()
        raise InvalidStep(f"there is no file {file}; add it to `files`{_suggestion(file, near)}") from None
    try:
        return compile(source, os.path.abspath(file), "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        # Python names no file if the source holds a null byte.
        where = "" if getattr(error, "filename", None) else f" ({file}); save it as UTF-8"
        raise InvalidStep(summary(error) + where) from error


def _run_file(file: str) -> ModuleType:
    code = _compile(file)
    folder, base = os.path.split(code.co_filename)
    if folder != sys.path[0]:
        sys.path.insert(0, folder)
    name = base[: -len(".py")]
    if name in sys.modules or name in sys.builtin_module_names:
        # Code that imports `json` or `types` must go on getting the standard one.
        name = f"kmr_step_{name}"
    spec = importlib.util.spec_from_file_location(name, code.co_filename)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    exec(code, vars(module))
    return module


def _find(module: ModuleType, place: str, name: str) -> object:
    found: object = module
    for part in name.split("."):
        try:
            found = getattr(found, part)
        except AttributeError:
            raise InvalidStep(f"{place} has no `{name}`{_suggestion(part, dir(found))}") from None
    return found


def _suggestion(name: str, candidates: Iterable[str]) -> str:
    import difflib

    close = difflib.get_close_matches(name, sorted(candidates), n=1, cutoff=0.7)
    return f"; did you mean `{close[0]}`?" if close else ""
