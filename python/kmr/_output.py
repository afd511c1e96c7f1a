"""Checks what a step yields, adds up its integers, and sends it in frames."""

from __future__ import annotations

import marshal
import os
import sys
from collections.abc import Iterable, Iterator
from itertools import islice, repeat
from typing import Any, BinaryIO

from kmr._context import Send
from kmr._values import ATOMS, plain_key, plain_record

MARSHAL_VERSION = 2
_FRAME_BYTES = 64 * 1024
# This many short pairs fill a frame.
_CHUNK_RECORDS = 2048
# Together these bound a frame of columns.
_LONGEST_IN_COLUMNS = 256
_MOST_IN_COLUMNS = 1024
# A sum takes this much beside its key: a place in a dict that may be growing, and an int.
_SUM_BYTES = 100


class Output:
    """The output of one task.

    Each record is marshalled as it is yielded, which copies it and gives its exact size. Version 2 has no references
    between values, so a list is only a header and its items' bytes. The commonest pairs, a short string with a number
    or another, cannot change. They wait in two columns, which come after `pending` and are marshalled in bulk.
    """

    def __init__(self, send: Send, fold_bytes: int = 0, may_reject: bool = False) -> None:
        self.pending: list[bytes] = []
        self._keys: list[str] = []
        self._values: list[Any] = []
        # With `may_reject`, the pending records after this many are from a call that may yet be rejected.
        self.kept = 0
        # Some of that call's records have left `pending`.
        self.is_holding = False
        # The current call may fail with nothing rejected. The worker drops what it holds only at a rejection, so such
        # a call's records wait in a file of the host's.
        self.may_retry = False
        self._spool: BinaryIO | None = None
        self._send = send
        self._may_reject = may_reject
        self._sums = _Sums(fold_bytes) if fold_bytes > 0 else None
        self._room = _FRAME_BYTES
        self._sent = 0
        self._held = 0

    def take(self, calls: Iterable[Iterable[Any]]) -> None:
        """Takes the records of each call. Nested loops are faster than `chain`, since Python inlines generators."""
        # A sum cannot be taken back, so records that may be rejected are folded only when they are sent.
        if self._sums is not None and not self._may_reject:
            calls = [self._sums.fold(calls)]
        atoms, are_atoms, dumps, version = ATOMS, ATOMS.issuperset, marshal.dumps, MARSHAL_VERSION
        pending, keys, values = self.pending, self._keys, self._values
        longest = 0 if self._may_reject else _LONGEST_IN_COLUMNS
        most_keys = _MOST_IN_COLUMNS
        # Older Pythons read locals much faster than built-in names.
        type_of, length, tuple_type, str_type, int_type = type, len, tuple, str, int
        for records in calls:
            for record in records:
                # Flat records are checked here, since a call for each would cost more than most steps do.
                if type_of(record) is tuple_type:
                    try:
                        key, value = record
                    except ValueError:
                        key, value = plain_record(record)
                    if (
                        type_of(key) is str_type
                        and length(key) < longest
                        and (
                            type_of(value) is int_type
                            or type_of(value) is float
                            or (type_of(value) is str_type and length(value) < longest)
                        )
                    ):
                        keys.append(key)
                        values.append(value)
                        if length(keys) == most_keys:
                            self._flush()
                        continue
                    if not (
                        (type(key) in atoms or (type(key) is tuple and are_atoms(map(type, key))))
                        and (type(value) in atoms or (type(value) in (tuple, list) and are_atoms(map(type, value))))
                    ):
                        record = plain_record(record)
                elif type(record) is dict:
                    if not (are_atoms(map(type, record.values())) and are_atoms(map(type, record))):
                        record = plain_record(record)
                elif type(record) is not str and type(record) is not bytes:
                    record = plain_record(record)
                if keys:
                    self._marshal_columns()
                encoded = dumps(record, version)
                pending.append(encoded)
                self._room -= length(encoded)
                if self._room <= 0:
                    self._flush()

    def keep(self) -> None:
        """Says that the current call has succeeded."""
        self.kept = len(self.pending)
        if not self.is_holding:
            return
        self.is_holding = False
        spool, self._spool = self._spool, None
        if spool is not None:
            with spool:
                spool.seek(0)
                while length := spool.read(8):
                    self._send(b"H", spool.read(int.from_bytes(length, "little")))
        self._send(b"K", b"")

    def drop(self) -> None:
        """Forgets the current call's records."""
        del self.pending[self.kept :]
        self.is_holding = False
        if self._spool is not None:
            self._spool.close()
            self._spool = None

    def finish(self) -> int:
        """Sends all that is left, and returns how many fewer pairs were sent than yielded."""
        self.keep()
        self._flush()
        if self._sums is None:
            return 0
        self._send_checked(self._sums.drain())
        return self._sums.folded

    def progress(self) -> object:
        """Returns something that changes with each yield. Any thread may call it."""
        return self._sent, self._held, len(self.pending), len(self._keys), self._sums and self._sums.progress()

    def _marshal_columns(self) -> None:
        for encoded in map(marshal.dumps, zip(self._keys, self._values), repeat(MARSHAL_VERSION)):
            self.pending.append(encoded)
            self._room -= len(encoded)
        self._keys.clear()
        self._values.clear()

    def _send_columns(self) -> None:
        keys = "\0".join(self._keys)
        if keys.count("\0") == len(self._keys) - 1:
            self._sent += len(self._keys)
            self._send(b"T", marshal.dumps((keys, self._values), MARSHAL_VERSION))
        else:
            self._send_checked(zip(self._keys, self._values))
        self._keys.clear()
        self._values.clear()

    def _flush(self) -> None:
        self._room = _FRAME_BYTES
        if not self._may_reject:
            self._send_records(self.pending)
            self.pending.clear()
            self._send_columns()
            return
        kept, undecided = self.pending[: self.kept], self.pending[self.kept :]
        self.pending.clear()
        self.kept = 0
        if self._sums is None:
            self._send_records(kept)
        else:
            self._send_checked(self._sums.fold([marshal.loads(_as_list(kept))]))
        if sum(map(len, undecided)) < _FRAME_BYTES // 2:
            self.pending += undecided
            return
        if self._sums is not None:
            # Held records are not folded, and must not overtake an earlier spelling of their keys.
            self._send_checked(self._sums.drain())
        self.is_holding = True
        self._held += len(undecided)
        payload = _as_list(undecided)
        if not self.may_retry:
            self._send(b"H", payload)
            return
        self._spool = self._spool or _unnamed_file()
        self._spool.write(len(payload).to_bytes(8, "little") + payload)
        self._spool.flush()

    def _send_checked(self, records: Iterator[Any]) -> None:
        while chunk := list(islice(records, _CHUNK_RECORDS)):
            self._send_chunk(chunk)

    def _send_chunk(self, records: list[Any]) -> None:
        payload = marshal.dumps(records, MARSHAL_VERSION)
        if len(payload) > 2 * _FRAME_BYTES and len(records) > 1:
            count = max(1, len(records) * _FRAME_BYTES // len(payload))
            del payload
            for start in range(0, len(records), count):
                self._send_chunk(records[start : start + count])
            return
        self._sent += len(records)
        self._send(b"R", payload)

    def _send_records(self, records: list[bytes]) -> None:
        if records:
            self._sent += len(records)
            self._send(b"R", _as_list(records))


def _as_list(items: list[bytes]) -> bytes:
    return b"[" + len(items).to_bytes(4, "little") + b"".join(items)


def _unnamed_file() -> BinaryIO:
    # The `tempfile` module would slow the start of every host.
    path = os.path.join(os.environ.get("TMPDIR") or "/tmp", f"kmr-held-{os.urandom(8).hex()}")
    file = open(path, "x+b")  # noqa: SIM115
    os.unlink(path)
    return file


class _Sums:
    """The sum of each key's integers, in bounded memory."""

    def __init__(self, most_bytes: int) -> None:
        self._sums: dict[Any, int] = {}
        self._most_bytes = self._room = most_bytes
        # How many fewer pairs have been drained than were added.
        self.folded = 0
        # How far the sums are above the number of pairs in them. Counting each pair would slow the usual case of 1.
        self._excess = 0

    def progress(self) -> object:
        return self.folded, self._excess, sum(self._sums.values())

    def fold(self, calls: Iterable[Iterable[Any]]) -> Iterator[Any]:
        """Yields the records that cannot be added up, and the sums whenever they must go."""
        sums = self._sums
        one = 1
        for records in calls:
            for record in records:
                try:
                    key, value = record
                    if value is one:
                        sums[key] += 1
                        continue
                    if type(value) is int:
                        sums[key] += value
                        self._excess += value - 1
                        continue
                    # The reducer sees the first of 1, 1.0 and True, so a sum must reach the worker before this pair.
                    follows_sum = type(key) is not str and key in sums
                except KeyError:
                    if isinstance(record, tuple):
                        self._start_sum(key, value)
                        if self._room < 0:
                            yield from self.drain()
                        continue
                    follows_sum = False
                except (TypeError, ValueError):
                    # The output says what is wrong with this record, unless it is a line or a row.
                    follows_sum = False
                if follows_sum:
                    yield from self.drain()
                yield record

    def _start_sum(self, key: Any, value: int) -> None:
        if type(key) is str:
            self._room -= key.__sizeof__() + _SUM_BYTES
        else:
            key = plain_key(key)
            self._room -= _size(key) + _SUM_BYTES
        self._sums[key] = self._sums.get(key, 0) + value
        self._excess += value - 1

    def drain(self) -> Iterator[tuple[Any, int]]:
        self.folded += sum(self._sums.values()) - self._excess - len(self._sums)
        self._excess = 0
        yield from self._sums.items()
        self._sums.clear()
        self._room = self._most_bytes


def _size(key: object) -> int:
    return sys.getsizeof(key) + (sum(map(_size, key)) if isinstance(key, tuple) else 0)
