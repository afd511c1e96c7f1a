"""A fake worker, which speaks the protocol to a real host process."""

import io
import json
import marshal
import os
import select
import shutil
import signal
import struct
import subprocess
import sys
import textwrap
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import Optional

SOURCE = Path(__file__).parent.parent
SHIPPED = ["__init__", "_context", "_frames", "_values", "_steps", "_faults", "_output", "_host", "_arrow"]
PATIENCE_SECONDS = 30


def ship(folder):
    """Writes the files that the real worker carries, and no others."""
    (folder / "kmr").mkdir()
    for name in SHIPPED:
        shutil.copy(SOURCE / "kmr" / f"{name}.py", folder / "kmr")
    for path in (SOURCE / "kmr").glob("_sql*.py"):
        shutil.copy(path, folder / "kmr")
    return Path(shutil.copy(SOURCE / "kmr_host.py", folder))


def piece(index=0, url=None):
    return b"I", json.dumps({"index": index, "url": url}).encode()


def records(*items, flags=0):
    return b"R", bytes([flags]) + marshal.dumps(list(items), 2)


def groups(*items, flags=0):
    return b"G", bytes([flags]) + marshal.dumps(([key for key, _ in items], [values for _, values in items]), 2)


def strict_json(payload):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    value = json.loads(payload.decode(), parse_constant=refuse)
    # A lone surrogate cannot be encoded.
    json.dumps(value, ensure_ascii=False).encode()
    return value


@dataclass
class Answer:
    letters: str = ""
    records: list = field(default_factory=list)
    streams: list = field(default_factory=list)
    values: list = field(default_factory=list)
    rejected: list = field(default_factory=list)
    counters: Counter = field(default_factory=Counter)
    largest_frame: int = 0
    is_done: bool = False
    fault: Optional[dict] = None


class Worker:
    def __init__(self, entry, folder, files, env=None, python=sys.executable):
        self.folder = folder / "work"
        self.folder.mkdir(parents=True)
        for name, text in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())
        self._log = folder / "log"
        host_input, to_host = os.pipe()
        from_host, host_output = os.pipe()
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [python, entry, str(host_input), str(host_output)],
                cwd=self.folder,
                env={"PATH": os.environ["PATH"], "TMPDIR": str(folder), **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=(host_input, host_output),
                start_new_session=True,
            )
        os.close(host_input)
        os.close(host_output)
        self.input = os.fdopen(to_host, "wb")
        self._output = from_host

    def log(self):
        return self._log.read_text()

    def load(self, target="job.py:step", role="mapper", **options):
        defaults = {"others": [], "packages": [], "properties": {}, "batchSize": None, "wholeTask": False}
        self.send((b"L", json.dumps({"target": target, "role": role, "rejects": None, **defaults, **options}).encode()))
        self.loaded = self.answer()
        return self

    def ask(self, letter, request):
        self.send((letter, json.dumps(request).encode()))
        return self.answer()

    def start(self, **options):
        defaults = {"env": {}, "outputDir": str(self.folder / "out"), "parsesJson": False, "foldBytes": 0}
        self.send((b"S", json.dumps({**defaults, **options}).encode()))

    def task(self, *frames, **options):
        assert self.loaded.fault is None, self.loaded.fault
        self.start(**options)
        writer = threading.Thread(target=self.send, args=(*frames, (b"E", b"")), daemon=True)
        writer.start()
        answer = self.answer()
        writer.join()
        return answer

    def send(self, *frames):
        with suppress(BrokenPipeError):
            for letter, payload in frames:
                self.input.write(letter + struct.pack("<I", len(payload)) + payload)
            self.input.flush()

    def has_sent(self, within_seconds):
        return bool(select.select([self._output], [], [], within_seconds)[0])

    def receive(self):
        letter, length = struct.unpack("<cI", self._read(5))
        return letter.decode(), self._read(length)

    def answer(self):
        answer, held = Answer(), []
        while True:
            letter, payload = self.receive()
            answer.letters += letter.strip("P")
            answer.largest_frame = max(answer.largest_frame, len(payload))
            if letter == "R":
                assert not held
                answer.records += marshal.loads(payload)
            elif letter == "T":
                joined, lengths, values = marshal.loads(payload)
                answer.records += zip(map(io.StringIO(joined, newline="").read, lengths), values or repeat(1))
            elif letter == "B":
                answer.streams.append(payload)
            elif letter == "A":
                answer.values.append(strict_json(payload))
            elif letter == "H":
                held += marshal.loads(payload)
            elif letter == "K":
                answer.records += held
                held = []
            elif letter == "X":
                answer.rejected.append(strict_json(payload))
                held = []
            elif letter == "C":
                for group, name, amount in strict_json(payload):
                    answer.counters[group, name] += amount
            elif letter == "D":
                assert not held
                answer.is_done = True
                return answer
            elif letter == "F":
                answer.fault = strict_json(payload)
                assert self.process.wait(PATIENCE_SECONDS) == 1
                return answer
            else:
                assert letter == "P"

    def stop(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        with suppress(BrokenPipeError):
            self.input.close()
        os.close(self._output)

    def _read(self, length):
        data = b""
        while len(data) < length:
            assert self.has_sent(PATIENCE_SECONDS), "the host is silent"
            part = os.read(self._output, length - len(data))
            assert part, f"the host has exited: {self.log()}"
            data += part
        return data
