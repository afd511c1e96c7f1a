"""The steps of dedup.yaml, in order. None holds more than one document, however many copies a text has."""

import hashlib
import itertools
import os
import struct
from collections.abc import Iterator
from typing import Any

import kmr

Row = dict[str, Any]
# A document is named by its negated length and its digest, so the lowest name is that of the longest text.
Name = tuple[int, bytes]

# Texts that share 90% of their shingles nearly always meet in a band. With 69% half do, and with 40% one in 100 does.
SHINGLE_WORDS = 5
BANDS = 14
BAND_HASHES = 8
HASHES = struct.Struct(f"<{BANDS * BAND_HASHES}I")

# A duplicate's tag sorts before its document's.
DUPLICATE = 0
DOCUMENT = 1


def encode(text: str) -> bytes:
    # JSON can hold half of a surrogate pair, which plain UTF-8 refuses.
    return text.encode(errors="surrogatepass")


def by_name(row: Row) -> Iterator[tuple[Name, Row]]:
    text = row["text"]
    yield (-len(text), hashlib.blake2b(encode(text), digest_size=16).digest()), row


def first_copy(name: Name, rows: Iterator[Row]) -> Iterator[tuple[Name, Row]]:
    yield name, next(rows)
    kmr.count("Dedup", "ExactDuplicates", sum(1 for _ in rows))


def minhash(text: str) -> list[int]:
    """Returns the lowest value that each hash function gives to any run of SHINGLE_WORDS words."""
    words = text.lower().split()
    lowest = [2**32] * (BANDS * BAND_HASHES)
    for start in range(max(1, len(words) - SHINGLE_WORDS + 1)):
        shingle = encode(" ".join(words[start : start + SHINGLE_WORDS]))
        # One long digest stands for all the functions. Unlike hash(), it is the same in every Python.
        hashes = HASHES.unpack(hashlib.shake_128(shingle).digest(HASHES.size))
        lowest = [new if new < old else old for old, new in zip(lowest, hashes)]
    return lowest


def bands(name: Name, row: Row) -> Iterator[tuple[tuple[bytes, Name], Name]]:
    signature = minhash(row["text"])
    for band in range(BANDS):
        bucket = struct.pack(f"<B{BAND_HASHES}I", band, *signature[band * BAND_HASHES : (band + 1) * BAND_HASHES])
        yield (bucket, name), name


def link_bucket(key: tuple[bytes, Name], names: Iterator[Name]) -> Iterator[tuple[Name, Name]]:
    lowest = next(names)
    for name in names:
        yield name, lowest


def both_ways(one: Name, other: Name) -> Iterator[tuple[tuple[Name, Name], Name]]:
    yield (one, other), other
    yield (other, one), one


def relink(key: tuple[Name, Name], neighbours: Iterator[Name]) -> Iterator[tuple[Name, Name]]:
    """Moves a document's links to the lowest name in sight, until each component is a star around its lowest.

    Odd rounds move the links to higher names, and even rounds those to lower names. These steps are known as
    large-star and small-star. They never add a link, and a chain of 1,000 documents takes about 20 rounds.
    """
    name = key[0]
    lowest = min(key)
    moves_higher = int(os.environ["KMR_ROUND"]) % 2 == 1
    if lowest < name and not moves_higher:
        yield name, lowest
    # The neighbours come in order, so this drops repeated links.
    for neighbour, _ in itertools.groupby(neighbours):
        if neighbour == lowest:
            continue
        if (neighbour > name) == moves_higher:
            yield neighbour, lowest
        if lowest < name:
            # In a star, only the centre has a second neighbour.
            kmr.count("Dedup", "Unsettled")


def tag_duplicate(name: Name, centre: Name) -> Iterator[tuple[tuple[Name, int], None]]:
    yield (name, DUPLICATE), None


def tag_document(name: Name, row: Row) -> Iterator[tuple[tuple[Name, int], Row]]:
    yield (name, DOCUMENT), row


def unless_duplicate(key: tuple[Name, int], rows: Iterator[Row]) -> Iterator[Row]:
    if key[1] == DUPLICATE:
        kmr.count("Dedup", "NearDuplicates")
    else:
        yield from rows
