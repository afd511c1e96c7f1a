"""The mapper of wordcount.yaml."""

from collections.abc import Iterator


def words(line: str) -> Iterator[tuple[str, int]]:
    for word in line.lower().split():
        yield word, 1
