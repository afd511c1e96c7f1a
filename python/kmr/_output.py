"""Checks what a step yields, and sends it in frames."""

from __future__ import annotations

import marshal
import os
from collections.abc import Iterable
from itertools import repeat
from typing import Any, BinaryIO

from kmr._context import Send
from kmr._values import ATOMS, MARSHAL_VERSION, plain_record

_FRAME_BYTES = 64 * 1024
# Keys in a column are measured this many at a time, so the host may hold as many long ones before it notices.
_STEP = 256
# Each length is sent as one byte.
_LONGEST_IN_COLUMN = 255
# A pair in the columns counts as this much. A frame's objects then stay in the cache, or take 8Mi at the very most.
_PAIR_BYTES = 20
_NO_VALUE = object()


class Output:
    """The output of one task.

    A record is marshalled as it is yielded, which copies it and gives its exact size. Version 2 has no references
    between values, so a list is only a header and its items' bytes. The commonest pairs, a string with a number or
    another string, cannot change. They wait in two columns, which come after `pending` and are marshalled in bulk.
    """

    def __init__(self, send: Send, may_reject: bool = False) -> None:
        self.pending: list[bytes] = []
        self._keys: list[str] = []
        # These are the lengths of the keys that have been measured.
        self._lengths = bytearray()
        # This is empty for as long as every value is 1.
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
        self._room = _FRAME_BYTES
        self._flushes = 0

    def take(self, calls: Iterable[Iterable[Any]]) -> None:
        """Takes the records of each call. It is one loop, since a call for each record would cost more than most steps.

        Nested loops are faster than `chain`, since Python inlines generators.
        """
        atoms, are_atoms, dumps, version = ATOMS, ATOMS.issuperset, marshal.dumps, MARSHAL_VERSION
        # Older Pythons read locals much faster than built-in names.
        type_of, length, tuple_type = type, len, tuple
        pending, keys, values = self.pending, self._keys, self._values
        column_key_type = None if self._may_reject else str
        implied_value = _NO_VALUE if values else 1
        least_integer, most_integer = -(2**63), 2**63
        until_measuring = 1
        for records in calls:
            for record in records:
                if type_of(record) is tuple_type:
                    try:
                        key, value = record
                    except ValueError:
                        key, value = plain_record(record)
                    if type_of(key) is column_key_type:
                        if value is implied_value:
                            keys.append(key)
                            until_measuring -= 1
                            if not until_measuring:
                                until_measuring = self._measure_columns()
                            continue
                        kind = type_of(value)
                        if (
                            (kind is int and least_integer <= value <= most_integer)
                            or kind is float
                            or (kind is str and length(value) <= _LONGEST_IN_COLUMN)
                        ):
                            if implied_value is not _NO_VALUE:
                                values += repeat(implied_value, length(keys))
                                implied_value = _NO_VALUE
                            keys.append(key)
                            values.append(value)
                            until_measuring -= 1
                            if not until_measuring:
                                until_measuring = self._measure_columns()
                            continue
                    if not (
                        (type_of(key) in atoms or (type(key) is tuple and are_atoms(map(type, key))))
                        and (type_of(value) in atoms or (type(value) in (tuple, list) and are_atoms(map(type, value))))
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

    def finish(self) -> None:
        self.keep()
        self._flush()

    def progress(self) -> object:
        """Returns something that changes with each yield. Any thread may call it."""
        return self._flushes, len(self.pending), len(self._keys)

    def _measure_columns(self) -> int:
        """Returns how many more pairs the columns may take before they are measured again."""
        are_short = self._measure_keys()
        if self._room <= 0:
            self._flush()
        return _STEP if are_short else 1

    def _measure_keys(self) -> bool:
        """Returns whether all the keys can stay in their column."""
        try:
            lengths = bytes(map(len, self._keys[len(self._lengths) :]))
        except ValueError:
            self._marshal_columns()
            return False
        self._lengths += lengths
        self._room -= len(lengths) * _PAIR_BYTES
        return True

    def _marshal_columns(self) -> None:
        for pair in zip(self._keys, self._values or repeat(1)):
            self.pending.append(marshal.dumps(pair, MARSHAL_VERSION))
            self._room -= len(self.pending[-1])
            if self._room <= 0:
                self._send_pending()
        self._clear_columns()

    def _clear_columns(self) -> None:
        self._keys.clear()
        self._lengths.clear()
        self._values.clear()

    def _flush(self) -> None:
        if self._may_reject:
            self._send_or_hold()
            return
        self._measure_keys()
        self._send_pending()
        if self._keys:
            self._send(b"T", marshal.dumps(("".join(self._keys), self._lengths, self._values), MARSHAL_VERSION))
            self._clear_columns()

    def _send_pending(self) -> None:
        self._send_records(self.pending)
        self._start_frame()

    def _start_frame(self) -> None:
        self.pending.clear()
        self._room = _FRAME_BYTES
        self._flushes += 1

    def _send_or_hold(self) -> None:
        kept, undecided = self.pending[: self.kept], self.pending[self.kept :]
        self._start_frame()
        self.kept = 0
        self._send_records(kept)
        if sum(map(len, undecided)) < _FRAME_BYTES // 2:
            self.pending += undecided
            return
        self.is_holding = True
        payload = _as_list(undecided)
        if not self.may_retry:
            self._send(b"H", payload)
            return
        self._spool = self._spool or _unnamed_file()
        self._spool.write(len(payload).to_bytes(8, "little") + payload)
        self._spool.flush()

    def _send_records(self, records: list[bytes]) -> None:
        if records:
            self._send(b"R", _as_list(records))


def _as_list(items: list[bytes]) -> bytes:
    return b"[" + len(items).to_bytes(4, "little") + b"".join(items)


def _unnamed_file() -> BinaryIO:
    # The `tempfile` module would slow the start of every host.
    path = os.path.join(os.environ.get("TMPDIR") or "/tmp", f"kmr-held-{os.urandom(8).hex()}")
    file = open(path, "x+b")  # noqa: SIM115
    os.unlink(path)
    return file
