"""Lets a step leave marks in its test's folder, which outlast the attempt."""

import os
from pathlib import Path

import kmr


def path(name):
    return Path(kmr.property("ROOT"), name)


def note(name, line=""):
    with path(name).open("a") as file:
        file.write(f"{line}\n")


def is_first(name):
    """Is true for only one call with this name, in any process."""
    try:
        path(name).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def task():
    return int(os.environ["mapreduce_task_partition"])
