"""Runs steps over a list, in this process, for unit tests."""

from __future__ import annotations

import io
import json
import marshal
import math
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal, localcontext
from itertools import groupby, repeat
from pathlib import Path
from typing import Any, Callable, Literal, Union

from kmr import _context
from kmr._context import Task
from kmr._faults import Failure, InvalidStep
from kmr._frames import HAS_EXTENSIONS, Input
from kmr._steps import Runner, Step
from kmr._values import MARSHAL_VERSION, plain_record, to_json, type_name, with_extensions

__all__ = ["Result", "run"]

_Function = Callable[..., Any]
_Reducer = Union[_Function, Literal["sum"]]
_Frame = tuple[bytes, bytes]


@dataclass
class Result:
    """What the steps gave."""

    records: list[Any] = field(default_factory=list)
    """The last step's records."""
    counters: dict[tuple[str, str], int] = field(default_factory=dict)
    """The steps' own counters, by group and name."""
    rejected: list[dict[str, Any]] = field(default_factory=list)
    """Each rejection's `step`, `error` and `traceback`, with its `input`, `line` and `record`, or its `key`."""
    files: dict[str, bytes] = field(default_factory=dict)
    """The files in `kmr.output_dir()`, by their paths in it."""


def run(
    records: Iterable[Any],
    *,
    map: _Function | None = None,
    combine: _Reducer | None = None,
    reduce: _Reducer | None = None,
    batch_size: int | None = None,
    whole_task: bool | Literal["map", "reduce"] = False,
    group_fields: int | None = None,
    max_failed_records: int | None = None,
    properties: Mapping[str, str] | None = None,
    input_url: str | None = None,
) -> Result:
    """Runs a job of one split and one reducer over the records, and raises any exception that would fail it.

    A step is a function or a class, and `combine` and `reduce` may be `"sum"`. `whole_task=True` is for the mapper,
    or for the reducer if there is no mapper. The mapper and the reducer may each reject `max_failed_records`.
    """
    if batch_size is not None and batch_size < 1:
        raise ValueError("batch_size must be at least 1")
    if group_fields is not None and group_fields < 1:
        raise ValueError("group_fields must be at least 1")
    if whole_task and max_failed_records is not None:
        raise ValueError("max_failed_records does not go with whole_task")
    if whole_task is True:
        whole_task = "reduce" if map is None else "map"

    outer = _context.properties, _context.task
    _context.properties = dict(properties or {})
    try:
        with tempfile.TemporaryDirectory() as folder:
            job = _Job(folder, input_url)
            data = [_as_sent(record) for record in records]
            if map is not None:
                data = job.run(map, "mapper", job.splits(data), batch_size, whole_task == "map", max_failed_records)
            if combine is not None:
                data = job.run(combine, "combiner", _shuffle(data, None), None, False, None)
            if reduce is not None:
                groups = _shuffle(data, group_fields)
                data = job.run(reduce, "reducer", groups, None, whole_task == "reduce", max_failed_records)
            job.result.records = with_extensions(data)
            for path in sorted(Path(folder).rglob("*")):
                if path.is_file():
                    job.result.files[path.relative_to(folder).as_posix()] = path.read_bytes()
            return job.result
    finally:
        _context.properties, _context.task = outer


class _Job:
    """Plays the worker's part. Records stay in the form in which they travel."""

    def __init__(self, folder: str, input_url: str | None) -> None:
        self.result = Result()
        self._folder = folder
        self._input_url = input_url
        self._step_name = ""
        self._records: list[Any] = []
        self._held: list[Any] = []

    def splits(self, records: list[Any]) -> list[_Frame]:
        return [(b"I", json.dumps({"index": 0, "url": self._input_url}).encode()), (b"R", _payload(records))]

    def run(
        self,
        target: _Reducer,
        role: str,
        frames: list[_Frame],
        batch_size: int | None,
        whole_task: bool,
        rejects: int | None,
    ) -> list[Any]:
        function = _sum if target == "sum" and role != "mapper" else target
        if function is _sum:
            whole_task, rejects = False, None
        self._step_name = getattr(target, "__name__", str(target))
        self._records = []
        _context.task = None
        try:
            step = Step(function, self._step_name, role, batch_size, whole_task, rejects)
        except InvalidStep as invalid:
            raise TypeError(str(invalid)) from None
        task = _context.task = Task(self._take_frame, self._folder, may_reject=rejects is not None)
        source = Input(iter([*frames, (b"E", b"")]).__next__, task, parses_json=False)
        try:
            Runner(step, task, source, self._take_frame).run()
            return self._records
        except Failure as failure:
            error = failure.error
        finally:
            task.close()
        raise error

    def _take_frame(self, letter: bytes, payload: bytes) -> None:
        if letter == b"R":
            self._records += marshal.loads(payload)
        elif letter == b"T":
            joined, lengths, values = marshal.loads(payload)
            self._records += zip(map(io.StringIO(joined, newline="").read, lengths), values or repeat(1))
        elif letter == b"H":
            self._held += marshal.loads(payload)
        elif letter == b"K":
            self._records += self._held
            self._held = []
        elif letter == b"X":
            self._held = []
            fault = json.loads(payload)
            fault.pop("keyText", None)
            if "number" in fault:
                fault.update(input=self._input_url, line=fault.pop("number") + 1)
            self.result.rejected.append({"step": self._step_name, **fault})
        elif letter == b"C":
            for group, name, amount in json.loads(payload):
                self.result.counters[group, name] = self.result.counters.get((group, name), 0) + amount


def _as_sent(record: Any) -> Any:
    # A row of JSON need not be an object, so a mapper may be given any value.
    sent = plain_record(record) if isinstance(record, tuple) else plain_record((None, record))[1]
    return marshal.loads(marshal.dumps(sent, MARSHAL_VERSION))


def _payload(data: Any) -> bytes:
    return bytes([HAS_EXTENSIONS]) + marshal.dumps(data, MARSHAL_VERSION)


def _shuffle(records: list[Any], group_fields: int | None) -> list[_Frame]:
    def group_of(pair: tuple[Any, Any]) -> Any:
        return _sort_key(pair[0][:group_fields] if type(pair[0]) is tuple else pair[0])

    pairs = sorted((_as_pair(record) for record in records), key=lambda pair: _sort_key(pair[0]))
    groups = [list(group) for _, group in groupby(pairs, key=group_of)]
    keys = [group[0][0] for group in groups]
    return [(b"G", _payload((keys, [[value for _, value in group] for group in groups])))]


def _as_pair(record: Any) -> Any:
    if type(record) is tuple:
        return record
    if type(record) is bytes:
        record = record.decode(errors="surrogateescape")
    key, _, value = (record if type(record) is str else to_json(with_extensions(record))).partition("\t")
    return key, value


def _sort_key(key: Any) -> tuple[Any, ...]:
    if key is None:
        return (0,)
    if type(key) is str:
        try:
            return 3, key.encode(errors="surrogateescape")
        except UnicodeEncodeError:
            return 3, key.encode(errors="surrogatepass")
    if type(key) is bytes:
        return 4, key
    if type(key) is tuple:
        return 5, [_sort_key(item) for item in key]
    return (1, key) if key == key else (2,)


def _sum(key: object, values: Iterator[Any]) -> Iterator[tuple[object, object]]:
    numbers = [_number(value) for value in values]
    if any(type(number) is float for number in numbers):
        special = [float(number) for number in numbers if not math.isfinite(number)]
        yield key, sum(special) if special else math.fsum(numbers)
    else:
        with localcontext(Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)):
            total = sum(numbers)
        yield key, total


def _number(value: object) -> Any:
    if isinstance(value, (int, float, Decimal)):
        return value
    if isinstance(value, str):
        # The value of a line is text.
        return int(value)
    raise TypeError(f"sum cannot add a value of type {type_name(value)}")
