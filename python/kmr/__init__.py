"""Counters, properties and files for steps in Python."""

from __future__ import annotations

import operator
import threading
from pathlib import Path
from typing import SupportsIndex, TypeVar, overload

from kmr import _context

__all__ = ["count", "input_url", "output_dir", "property"]

_Default = TypeVar("_Default")


def count(group: str, name: str, amount: SupportsIndex = 1) -> None:
    """Adds to one of the job's counters. Any thread may call it. Outside a task it counts nothing."""
    if not isinstance(group, str) or not isinstance(name, str):
        raise TypeError(f"a counter's group and name must be str, not {type(group).__name__} and {type(name).__name__}")
    try:
        whole = operator.index(amount)
    except TypeError:
        raise TypeError(f"a counter's amount must be an int, not {type(amount).__name__}") from None
    if not _context.LEAST_COUNT <= whole <= _context.MOST_COUNT:
        raise OverflowError("a counter's amount must fit in 64 bits")
    task = _context.task
    if task is not None:
        task.count(group, name, whole)


@overload
def property(name: str) -> str | None: ...
@overload
def property(name: str, default: _Default) -> str | _Default: ...
def property(name: str, default: object = None) -> object:
    """Returns one of the job's properties, or the default. It also works while the step is being loaded."""
    return _context.properties.get(name, default)


def input_url() -> str | None:
    """Returns the file of the current record, or `None` if the record is not from a file."""
    task = _context.task
    if task is None:
        return None
    if task.reading_thread not in (None, threading.get_ident()):
        raise RuntimeError("with wholeTask, call input_url() in the thread that takes the records, and pass it on")
    return task.input_url


def output_dir() -> Path:
    """Returns the folder whose files are committed with this task's output."""
    task = _context.task
    if task is None or task.output_dir is None:
        raise RuntimeError("there is no output folder here; only a task has one, in a job or in kmr.testing.run")
    folder = Path(task.output_dir)
    folder.mkdir(parents=True, exist_ok=True)
    return folder
