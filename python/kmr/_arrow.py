"""Runs a task of a step with `protocol: Arrow`. Only the host of such a step imports this, and with it pyarrow."""

from __future__ import annotations

import json
import re
import struct
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby, repeat
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute  # pyarrow would import this at its first cast, when the job's files are on the path.

from kmr._context import Send, Task
from kmr._faults import Failure, key_fields
from kmr._frames import Input, Receive
from kmr._steps import Step
from kmr._values import Unsendable, is_table, type_name

_FRAME_BYTES = 4 * 1024 * 1024
# Smaller batches are joined, until they take four times as much.
_SMALL_BYTES = 256 * 1024
# Nothing says how large a dictionary's column will be when it is decoded, so that starts with a few rows.
_FIRST_DECODED_ROWS = 256
_MOST_DECODED_ROWS = 64 * 1024

# Without options, pyarrow would take the format's version from the environment.
_WRITE_OPTIONS = pa.ipc.IpcWriteOptions(compression=None, use_threads=False)
_WITHOUT_VIEWS = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
_TABLES = (
    "a step with protocol: Arrow gives a RecordBatch, a Table, a RecordBatchReader or a data frame that has "
    "__arrow_c_stream__; make one with pyarrow.table() or pyarrow.RecordBatch.from_pylist()"
)


class ArrowRunner:
    """Runs one task."""

    def __init__(self, step: Step, task: Task, by: list[str], receive: Receive, send: Send) -> None:
        self._step = step
        self._task = task
        self._by = by
        self._source = _BatchInput(receive, task, parses_json=False)
        self._output = _BatchOutput(send)
        self._taken = 0
        # These say where a mapper is, and are empty until it has taken a row.
        self._place: dict[str, Any] = {}
        self._group: int | None = None
        self._abandoned = False
        self._input_error: Exception | None = None

    def run(self) -> None:
        """Raises `Failure` if the step fails."""
        if self._step.whole_task:
            self._call(self._whole_input())
        elif self._step.is_mapper:
            for batch in self._batches():
                self._call(batch)
        else:
            self._call_for_each_group()
        self._source.skip()
        self._output.finish()
        self._task.finish()

    def progress(self) -> object:
        """Returns something that changes whenever the step reads, yields or counts. Any thread may call it."""
        return self._source.frames_read, self._taken, self._output.taken, self._task.times_counted

    def abandon(self) -> None:
        """Makes sure that a forked child does not go on to call the step with its parent's batches."""
        self._abandoned = True
        self._task.close()

    def _call_for_each_group(self) -> None:
        for (group, key), slices in groupby(self._guarded(self._slices()), key=itemgetter(0, 1)):
            self._group = group
            self._call(key, self._batches_of(group, slices))
        self._group = None

    def _call(self, *arguments: Any) -> None:
        try:
            result = self._step.function(*arguments)
            for table in result if _holds_tables(result) else (result,):
                self._output.take(table)
        except BaseException as error:
            if self._input_error is None:
                raise Failure(error, self._place if self._group is None else key_fields(arguments[0])) from None
        # The input ends at its first error, so the step must not be able to swallow that.
        if self._input_error is not None:
            raise Failure(self._input_error, {})
        if self._abandoned:
            raise SystemExit(0)

    def _guarded(self, items: Iterator[Any]) -> Iterator[Any]:
        try:
            yield from items
        except Exception as error:
            self._input_error = error
            raise

    def _whole_input(self) -> Iterator[pa.RecordBatch]:
        self._task.reading_thread = threading.get_ident()
        yield from self._guarded(self._batches())

    def _batches(self) -> Iterator[pa.RecordBatch]:
        """Yields the batches that have rows or, if there are none, an empty one for the sake of its columns."""
        empty = None
        for frame in self._source.frames():
            if frame.batch.num_rows:
                self._task.input_url = frame.url
                self._taken += 1
                if self._step.is_mapper:
                    self._place = {"input": frame.piece, "number": frame.first_number}
                yield frame.batch
            elif empty is None:
                empty = frame
        if empty is not None and not self._taken:
            self._task.input_url = empty.url
            yield empty.batch

    def _slices(self) -> Iterator[tuple[int, Any, pa.RecordBatch]]:
        """Yields each run of one group's rows in a frame, after the group's number and key."""
        group, key = 0, None
        for frame in self._source.frames():
            batch = frame.batch
            starts = frame.starts if self._by else ()
            ends = [*starts, batch.num_rows]
            if ends[0]:
                yield group, key, batch.slice(0, ends[0])
            for start, end, key in zip(starts, ends[1:], _keys(batch, self._by, starts)):
                group += 1
                yield group, key, batch.slice(start, end - start)

    def _batches_of(self, group: int, slices: Iterator[Any]) -> Iterator[pa.RecordBatch]:
        self._check_is_current(group)
        for _, _, batch in slices:
            self._taken += 1
            yield batch
            self._check_is_current(group)

    def _check_is_current(self, group: int) -> None:
        if group != self._group:
            raise RuntimeError("a key's batches can be read only before the next key; keep list(batches) instead")


def _holds_tables(result: object) -> bool:
    """Tells a generator or a list from what must go to the output whole, to be sent or refused by its own name."""
    if hasattr(result, "__arrow_c_stream__") or is_table(result):
        return False
    return isinstance(result, Iterable) and not isinstance(result, (str, bytes, pa.Array, pa.ChunkedArray))


def _keys(batch: pa.RecordBatch, by: list[str], starts: tuple[int, ...]) -> Iterable[Any]:
    if not starts:
        return repeat(None)
    # `pyarrow.array` would import pandas, if that is installed.
    packed = pa.py_buffer(struct.pack(f"={len(starts)}I", *starts))
    indexes = pa.Array.from_buffers(pa.uint32(), len(starts), [None, packed])
    columns: list[list[Any]] = []
    for name in by:
        values = batch.column(name).take(indexes)
        try:
            columns.append(values.to_pylist())
        except (ValueError, OverflowError) as error:
            cure = "give the column another type, or set wholeTask: true"
            raise Unsendable(f"cannot make a Python key of the column {name}; {cure} ({error})") from None
    return columns[0] if len(by) == 1 else zip(*columns)


class _Frame(NamedTuple):
    batch: pa.RecordBatch
    starts: tuple[int, ...]
    piece: int
    url: str | None
    first_number: int


class _BatchInput(Input):
    def frames(self) -> Iterator[_Frame]:
        piece, url, number = 0, None, 0
        while frame := self._next_frame():
            letter, payload = frame
            if letter == b"I":
                fields = json.loads(payload)
                piece, url, number = fields["index"], fields["url"], 0
                continue
            count = int.from_bytes(payload[:4], "little")
            stream = memoryview(payload)[4 + 4 * count :]
            # Arrow's libraries need aligned buffers, and the indexes leave the stream at any multiple of four.
            aligned = pa.allocate_buffer(len(stream))
            memoryview(aligned).cast("B")[:] = stream
            batch = pa.ipc.open_stream(aligned).read_next_batch()
            yield _Frame(batch, struct.unpack_from(f"<{count}I", payload, 4), piece, url, number)
            number += batch.num_rows


class _BatchOutput:
    """Sends what a step gives, in frames of a good size.

    A small batch is written to a stream as it is yielded, and is joined with the others later. To keep the batch itself
    would keep all that it is a slice of, and would let the step change the NumPy arrays behind it.
    """

    def __init__(self, send: Send) -> None:
        self.taken = 0
        self._send = send
        self._has_rows = False
        self._empty_schema: pa.Schema | None = None
        self._decoder: _Decoder | None = None
        self._waiting: _Stream | None = None

    def take(self, table: Any) -> None:
        self.taken += 1
        if isinstance(table, pa.RecordBatch):
            self._take_batch(table)
        elif table is not None:
            schema, batches = _read(table)
            if self._empty_schema is None:
                self._empty_schema = schema
            for batch in batches:
                self.taken += 1
                self._take_batch(batch)

    def finish(self) -> None:
        if not self._has_rows and (schema := self._empty_schema) is not None:
            self._write(pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema))
        self._flush()

    def _take_batch(self, batch: pa.RecordBatch) -> None:
        schema = batch.schema
        if not batch.num_rows:
            if self._empty_schema is None:
                self._empty_schema = schema
            return
        self._has_rows = True
        if self._decoder is None or not schema.equals(self._decoder.schema):
            self._decoder = _Decoder(schema)
        for part in self._decoder.decode(batch):
            # The first measure is quicker, but counts all that a slice leaves out.
            if part.get_total_buffer_size() < _SMALL_BYTES or (size := _size(part)) < _SMALL_BYTES:
                self._write(part)
                continue
            self._flush()
            for piece in _cut(part, size):
                self._send(b"B", _encode(piece))

    def _write(self, batch: pa.RecordBatch) -> None:
        if self._waiting is None or not batch.schema.equals(self._waiting.schema):
            self._flush()
            self._waiting = _Stream(batch.schema)
        if self._waiting.write(batch) >= 4 * _SMALL_BYTES:
            self._flush()

    def _flush(self) -> None:
        stream, self._waiting = self._waiting, None
        if stream is None:
            return
        batches = list(pa.ipc.open_stream(stream.close()))
        if len(batches) > 1:
            # Not every version of pyarrow can join every type.
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                batches = pa.Table.from_batches(batches).combine_chunks().to_batches()
        for batch in batches:
            self._send(b"B", _encode(batch))


class _Stream:
    """An IPC stream in memory."""

    def __init__(self, schema: pa.Schema) -> None:
        self.schema = schema
        self._sink = pa.BufferOutputStream()
        self._writer = pa.ipc.new_stream(self._sink, schema, options=_WRITE_OPTIONS)

    def write(self, batch: pa.RecordBatch) -> int:
        """Returns the stream's size so far."""
        self._writer.write_batch(batch)
        return int(self._sink.tell())

    def close(self) -> pa.Buffer:
        self._writer.close()
        return self._sink.getvalue()


def _encode(batch: pa.RecordBatch) -> bytes:
    stream = _Stream(batch.schema)
    stream.write(batch)
    return bytes(memoryview(stream.close()))


def _read(table: Any) -> tuple[pa.Schema, Iterable[pa.RecordBatch]]:
    if isinstance(table, pa.Table):
        return table.schema, table.to_batches()
    if isinstance(table, pa.RecordBatchReader):
        return table.schema, table
    if not hasattr(table, "__arrow_c_stream__"):
        raise Unsendable(f"cannot send a value of type {type_name(table)}; {_TABLES}")
    try:
        # pyarrow 14 can only read such a stream whole.
        can_stream = hasattr(pa.RecordBatchReader, "from_stream")
        reader = pa.RecordBatchReader.from_stream(table) if can_stream else pa.table(table).to_reader()
    except pa.ArrowInvalid as error:
        raise Unsendable(f"cannot send this {type_name(table)} as a table: {error}") from None
    schema = reader.schema
    if b"pandas" not in (schema.metadata or {}):
        return schema, reader
    # The row numbers of pandas become a column in only some batches, such as those where a filter has left a gap.
    kept = [index for index, field in enumerate(schema) if not _is_row_number(field)]
    return pa.schema([schema.field(index) for index in kept]), (batch.select(kept) for batch in reader)


def _is_row_number(field: pa.Field) -> bool:
    return bool(_UNNAMED_INDEX.fullmatch(field.name) and pa.types.is_integer(field.type))


def _size(batch: pa.RecordBatch) -> int:
    return int(pa.ipc.get_record_batch_size(batch))


def _cut(batch: pa.RecordBatch, size: int) -> Iterator[pa.RecordBatch]:
    if size > _FRAME_BYTES and batch.num_rows > 1:
        rows = -(-batch.num_rows // (size // _FRAME_BYTES + 1))
        parts: Iterable[pa.RecordBatch] = [batch.slice(start, rows) for start in range(0, batch.num_rows, rows)]
        sizes = list(map(_size, parts))
        if sum(sizes) >= size * 1.5:
            # A slice of a list view is written with all its values, but a copy has only those that it spans.
            sizes = [_size(_copy(part)) for part in parts]
            parts = map(_copy, parts)
        # If the parts still share their buffers, each would be as large as the whole.
        if sum(sizes) < size * 1.5:
            for part, part_size in zip(parts, sizes):
                yield from _cut(part, part_size)
            return
    yield batch


def _copy(batch: pa.RecordBatch) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.concat_arrays([column]) for column in batch.columns], schema=batch.schema)


class _Decoder:
    """Turns views and dictionaries into plain columns, since a slice of one is written with all that it refers to."""

    def __init__(self, schema: pa.Schema) -> None:
        self.schema = schema
        self._rows = _FIRST_DECODED_ROWS
        # pyarrow cannot decode a dictionary of views in one cast.
        self._casts: list[pa.Schema] = []
        for decodes in (False, True):
            plain = pa.schema([_plain_field(field, decodes) for field in schema])
            if not plain.equals(schema):
                self._casts.append(plain)
            schema = plain

    def decode(self, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        while self._casts and batch.num_rows:
            part = batch.slice(0, self._rows)
            try:
                for schema in self._casts:
                    columns = [column.cast(kind) for column, kind in zip(part.columns, schema.types)]
                    part = pa.RecordBatch.from_arrays(columns, schema=schema)
            except pa.ArrowNotImplementedError:
                # The worker can still read the batch as it is.
                self._casts = []
                break
            batch = batch.slice(part.num_rows)
            fitting = part.num_rows * _FRAME_BYTES // _size(part)
            self._rows = max(1, min(fitting, 8 * max(part.num_rows, _FIRST_DECODED_ROWS), _MOST_DECODED_ROWS))
            yield part
        if batch.num_rows:
            yield batch


def _plain_field(field: pa.Field, decodes: bool) -> pa.Field:
    return field.with_type(_plain_type(field.type, decodes))


def _plain_type(kind: pa.DataType, decodes: bool) -> pa.DataType:
    """Returns the type without views and, with `decodes`, without dictionaries."""
    if pa.types.is_dictionary(kind):
        values = _plain_type(kind.value_type, decodes)
        return values if decodes else pa.dictionary(kind.index_type, values, kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct([_plain_field(field, decodes) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_plain_field(kind.key_field, decodes), _plain_field(kind.item_field, decodes), kind.keys_sorted)
    if pa.types.is_list(kind):
        return pa.list_(_plain_field(kind.value_field, decodes))
    if pa.types.is_large_list(kind):
        return pa.large_list(_plain_field(kind.value_field, decodes))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(_plain_field(kind.value_field, decodes), kind.list_size)
    return _WITHOUT_VIEWS.get(str(kind), kind)
