"""The state behind the public functions: the job's properties, and the current task with its counters."""

from __future__ import annotations

import json
import threading
from collections.abc import Mapping
from typing import Callable

from kmr._values import valid_unicode

# Sends one frame, given its letter and its payload.
Send = Callable[[bytes, bytes], None]

LEAST_COUNT = -(2**63)
MOST_COUNT = 2**63 - 1
_MOST_UNSENT_COUNTERS = 1000


class Task:
    """With `may_reject`, counts wait in `undecided` until their call is kept or dropped."""

    def __init__(self, send: Send, output_dir: str | None, may_reject: bool) -> None:
        self.input_url: str | None = None
        # With `wholeTask`, any other thread may be working on a record of an earlier file.
        self.reading_thread: int | None = None
        self.output_dir = output_dir
        self.times_counted = 0
        self.undecided: dict[tuple[str, str], int] = {}
        self._unsent: dict[tuple[str, str], int] = {}
        self._counts = self.undecided if may_reject else self._unsent
        self._send = send
        self._open = True
        # A finalizer or a signal handler may count while its thread holds the lock.
        self._lock = threading.RLock()

    def count(self, group: str, name: str, amount: int) -> None:
        if not self._open:
            return
        counter = group, name
        with self._lock:
            self._counts[counter] = self._counts.get(counter, 0) + amount
            self.times_counted += 1
            if len(self._unsent) >= _MOST_UNSENT_COUNTERS:
                self._send_counts()

    def keep_counts(self) -> None:
        with self._lock:
            while self.undecided:
                counter, amount = self.undecided.popitem()
                self._unsent[counter] = self._unsent.get(counter, 0) + amount
                if len(self._unsent) >= _MOST_UNSENT_COUNTERS:
                    self._send_counts()

    def drop_counts(self) -> None:
        with self._lock:
            self.undecided.clear()

    def finish(self) -> None:
        with self._lock:
            self.keep_counts()
            self._send_counts()
            self.close()

    def close(self) -> None:
        """Ignores all later counts. It takes no lock, because a forked child may have inherited a held one."""
        self._open = False

    def _send_counts(self) -> None:
        counts = self._unsent.copy()
        self._unsent.clear()
        if counts and self._open:
            rows = [
                (valid_unicode(group), valid_unicode(name), max(LEAST_COUNT, min(amount, MOST_COUNT)))
                for (group, name), amount in counts.items()
            ]
            self._send(b"C", json.dumps(rows).encode())


properties: Mapping[str, str] = {}
task: Task | None = None
