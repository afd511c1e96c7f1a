"""The steps that kmr runs. The other sides import `words`, or have the same logic."""

from collections.abc import Iterator


def words(line: str) -> Iterator[tuple[str, int]]:
    for word in line.split():
        yield word, 1


def total(word: str, counts: Iterator[int]) -> Iterator[tuple[str, int]]:
    yield word, sum(counts)


def copy(line: str) -> Iterator[str]:
    yield line
