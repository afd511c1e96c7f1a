"""The host process: it loads a step, and then runs the tasks that the worker sends."""

from __future__ import annotations

import difflib
import fcntl
import gc
import importlib
import importlib.util
import io
import json
import os
import site
import sys
import threading
import time
import unicodedata  # noqa: F401  The compiler imports this when it meets a name that is not ASCII.
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from types import CodeType, ModuleType
from typing import Any, NoReturn

from kmr import _context, _faults
from kmr._context import Task
from kmr._faults import Failure, InvalidStep, encode_fault, summary
from kmr._frames import Channel, Input, flush_logs, leave
from kmr._steps import Runner, Step

_SECONDS_BETWEEN_LOOKS = 1.0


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
        self._runner: Runner | None = None
        self._last_progress: object = None
        os.register_at_fork(after_in_child=self._disown)
        threading.Thread(target=self._watch, args=(os.getppid(),), name="kmr-liveness", daemon=True).start()

    def serve(self) -> NoReturn:
        try:
            step = _load(self._receive(b"L"))
            # What the step has loaded stays for good, so the collector need not visit it again.
            gc.freeze()
            self._answer(b"D", b"")
            while True:
                self._run_task(step, self._receive(b"S"))
                self._answer(b"D", b"")
        except Failure as failure:
            self._fail(failure.error, failure.fields)
        except InvalidStep as error:
            self._fail(error, {"permanent": True})
        except BaseException as error:
            self._fail(error, {})

    def _receive(self, expected: bytes) -> Any:
        letter, payload = self._channel.receive()
        if letter != expected:
            raise RuntimeError(f"the host expected the frame {expected!r}, but got {letter!r}")
        return json.loads(payload)

    def _run_task(self, step: Step, start: Any) -> None:
        for name, value in start["env"].items():
            if value is None:
                os.environb.pop(name.encode(), None)
            else:
                os.environb[name.encode()] = value.encode()
        output_dir = os.fsdecode(start["outputDir"].encode())
        task = _context.task = Task(self._channel.send, output_dir, may_reject=step.rejects is not None)
        source = Input(self._channel.receive, task, start["parsesJson"])
        runner = Runner(step, task, source, self._channel.send)
        self._last_progress = runner.progress()
        self._runner = runner
        try:
            runner.run()
            _check_all_closed(output_dir)
        finally:
            task.close()
            _context.task = None

    def _answer(self, letter: bytes, payload: bytes) -> None:
        if self._channel.closed:
            leave(0)
        flush_logs()
        with self._channel.send_lock:
            self._runner = None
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
            with self._channel.send_lock:
                if self._runner is not None and (progress := self._runner.progress()) != self._last_progress:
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


def _load(request: Any) -> Step:
    _context.properties = request["properties"]
    _faults.roots.append(os.getcwd())
    if request["packages"]:
        _add_packages(os.path.abspath(request["packages"]))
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
        return Step(found, target, request["role"], request["batchSize"], request["wholeTask"], request["rejects"])


def _add_packages(folder: str) -> None:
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
    close = difflib.get_close_matches(name, sorted(candidates), n=1, cutoff=0.7)
    return f"; did you mean `{close[0]}`?" if close else ""
