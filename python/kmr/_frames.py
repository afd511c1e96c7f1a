"""Reads and writes frames, and decodes those that hold a task's input."""

from __future__ import annotations

import json
import marshal
import os
import struct
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from itertools import chain, islice, repeat
from typing import Any, Callable, NoReturn

from kmr._context import Task
from kmr._values import MARSHAL_VERSION, to_json, with_extensions

HAS_EXTENSIONS = 1
GROUP_GOES_ON = 2

_HEADER = struct.Struct("<cI")
# Rows are parsed as one array with this number between them, which shows that each row was exactly one value.
_ROW_SEPARATOR = 730_918_264_551_907_383

# Returns the next frame's letter and payload.
Receive = Callable[[], tuple[bytes, bytes]]


def flush_logs() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        # A step may have closed or replaced a stream.
        with suppress(Exception):
            if stream is not None:
                stream.flush()


def leave(status: int) -> NoReturn:
    """Exits without waiting for the step's threads, and without an exception that the step could catch."""
    flush_logs()
    os._exit(status)


class Channel:
    """The two pipes. A process that has lost either of them exits when it next needs one."""

    def __init__(self, input_descriptor: int, output_descriptor: int) -> None:
        self.closed = False
        self.send_lock = threading.RLock()
        self._descriptors = input_descriptor, output_descriptor
        for descriptor in self._descriptors:
            os.set_inheritable(descriptor, False)
        self._input = open(input_descriptor, "rb", closefd=False)  # noqa: SIM115
        self._output = output_descriptor

    def receive(self) -> tuple[bytes, bytes]:
        letter, length = _HEADER.unpack(self._read(_HEADER.size))
        return letter, self._read(length)

    def send(self, letter: bytes, payload: bytes) -> None:
        if self.closed:
            leave(0)
        unsent = memoryview(_HEADER.pack(letter, len(payload)) + payload)
        with self.send_lock:
            try:
                while unsent:
                    unsent = unsent[os.write(self._output, unsent) :]
            except BrokenPipeError:
                leave(1)

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            for descriptor in self._descriptors:
                with suppress(OSError):
                    os.close(descriptor)

    def _read(self, length: int) -> bytes:
        if self.closed:
            leave(0)
        data = self._input.read(length)
        if len(data) < length:
            leave(0)
        return data


class Block:
    """A frame of a mapper's records. It keeps its payload, since a step may change the records that it is given."""

    def __init__(self, payload: bytes, piece: int, first_number: int, parses_json: bool) -> None:
        self.piece = piece
        self.first_number = first_number
        self._payload = payload
        self._parses_json = parses_json
        # If this is set, the records are not ready, and each must go through it. It may raise that record's fault.
        self.prepare: Callable[[Any], Any] | None = None
        self.records: list[Any] = _decode(payload)
        if parses_json:
            if (rows := _parse_rows(self.records)) is None:
                self.prepare = _parse_row
            else:
                self.records = rows

    def fresh_part(self, start: int, stop: int) -> Block:
        payload = self._payload[:1] + marshal.dumps(self._as_sent[start:stop], MARSHAL_VERSION)
        return Block(payload, self.piece, self.first_number + start, self._parses_json)

    def original(self, index: int) -> Any:
        """Returns a record as it was given, for a fault."""
        record = with_extensions(self._as_sent[index])
        if self._parses_json and type(record) is str:
            # A row that cannot be parsed, or written again, is given as its text.
            with suppress(ValueError, ArithmeticError, RecursionError):
                row = json.loads(record, parse_float=Decimal)
                to_json(row, depth=1)
                return row
        return record

    @cached_property
    def _as_sent(self) -> Any:
        return marshal.loads(memoryview(self._payload)[1:])


def _parse_rows(records: list[Any]) -> list[Any] | None:
    """Parses all the records at once, or returns `None` if they must be parsed one by one."""
    try:
        parsed: list[Any] = json.loads("[" + f",{_ROW_SEPARATOR},".join(records) + "]")
    except (TypeError, ValueError, RecursionError):
        return None
    separators = len(records) - 1
    if len(parsed) != 2 * separators + 1 or parsed[1::2].count(_ROW_SEPARATOR) != separators:
        return None
    return parsed[::2]


def _parse_row(record: Any) -> Any:
    if type(record) is not str:
        return record
    try:
        return json.loads(record)
    except (ValueError, RecursionError) as error:
        problem = str(error)
    raise ValueError(f"Python cannot parse this row as JSON: {problem}")


def _decode(payload: bytes) -> Any:
    data = marshal.loads(memoryview(payload)[1:])
    return with_extensions(data) if payload[0] & HAS_EXTENSIONS else data


class Input:
    """One task's frames, up to its `E`. A step's leftover thread can never read beyond that."""

    def __init__(self, receive: Receive, task: Task, parses_json: bool) -> None:
        self.frames_read = 0
        # These are the iterators over values that the reducer may be reading now.
        self.value_cursors: list[Iterator[Any]] = []
        self._receive = receive
        self._task = task
        self._parses_json = parses_json
        self._ended = False
        self._lock = threading.Lock()

    def blocks(self) -> Iterator[Block]:
        piece = number = 0
        while frame := self._next_frame():
            letter, payload = frame
            if letter == b"I":
                fields = json.loads(payload)
                piece, number, self._task.input_url = fields["index"], 0, fields["url"]
                continue
            block = Block(payload, piece, number, self._parses_json)
            number += len(block.records)
            if block.records:
                yield block

    def groups(self) -> Iterator[tuple[list[Any], list[Iterator[Any]]]]:
        """Yields runs of keys, with an iterator over the values of each."""
        frame = self.next_groups()
        while frame:
            keys, lists, goes_on = frame
            whole = len(keys) - goes_on
            if whole:
                self.value_cursors = list(map(iter, lists[:whole]))
                yield keys[:whole], self.value_cursors
            if goes_on:
                group = _LongGroup(self, lists[-1])
                yield keys[-1:], [chain.from_iterable(group)]
                frame = group.skip()
            else:
                frame = self.next_groups()

    def next_groups(self) -> _Groups | None:
        frame = self._next_frame()
        if frame is None:
            return None
        keys, lists, *repeats = _decode(frame[1])
        for index, length in repeats:
            lists[index] = repeat(lists[index][0], length)
        return keys, lists, bool(frame[1][0] & GROUP_GOES_ON)

    def skip(self) -> None:
        while self._next_frame():
            pass

    def _next_frame(self) -> tuple[bytes, bytes] | None:
        with self._lock:
            if self._ended:
                return None
            frame = self._receive()
            self.frames_read += 1
            self._ended = frame[0] == b"E"
            return None if self._ended else frame


class JsonInput(Input):
    """The input of a task with `parsesJson`, where a reducer's keys and values are JSON too."""

    def next_groups(self) -> _Groups | None:
        frame = super().next_groups()
        if frame is None:
            return None
        texts, values_of_keys, goes_on = frame
        lists = list(map(list, values_of_keys))
        keys = [tuple(key) if type(key) is list else key for key in _parse_rows(texts) or map(_parse_row, texts)]
        parsed: list[Any]
        if (rows := _parse_rows(list(chain.from_iterable(lists)))) is None:
            # A row that cannot be parsed must fail the call of its own key.
            parsed = [map(_parse_row, values) for values in lists]
        else:
            cursor = iter(rows)
            parsed = [list(islice(cursor, len(values))) for values in lists]
        return keys, parsed, goes_on


# The keys of a frame, their lists of values, and whether the last list goes on in the next frame.
_Groups = tuple[list[Any], list[Iterable[Any]], bool]


class _LongGroup:
    """An iterator over the parts of a group that spans frames."""

    def __init__(self, source: Input, first: Iterable[Any]) -> None:
        self._source = source
        self._first: Iterable[Any] | None = first
        self._goes_on = True
        self._skipped = False
        self._later_groups: _Groups | None = None

    def __iter__(self) -> _LongGroup:
        return self

    def __next__(self) -> Iterator[Any]:
        if self._skipped:
            raise RuntimeError("a key's values can be read only before the next key; keep list(values) instead")
        if self._first is not None:
            values, self._first = self._first, None
        elif self._goes_on:
            values = self._read_part()
        else:
            raise StopIteration
        cursor = iter(values)
        self._source.value_cursors = [cursor]
        return cursor

    def skip(self) -> _Groups | None:
        """Passes over the values that were not read, and returns the groups that follow them."""
        self._skipped = self._goes_on
        while self._goes_on:
            self._read_part()
        return self._later_groups

    def _read_part(self) -> Iterable[Any]:
        frame = self._source.next_groups()
        if frame is None:
            raise RuntimeError("the task's input ended inside a group")
        keys, lists, goes_on = frame
        if len(keys) > 1 or not goes_on:
            self._goes_on = False
            self._later_groups = keys[1:], lists[1:], goes_on
        return lists[0]
