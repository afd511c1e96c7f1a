"""Turns users' values into those that travel, and back, and writes values as JSON."""

from __future__ import annotations

import binascii
import json
import math
import sys
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, Callable

ATOMS: frozenset[type] = frozenset({type(None), bool, int, float, str, bytes})
MOST_DEPTH = 100
MARSHAL_VERSION = 2

# The place of each is the number of its extension.
_EXTENSION_PARSERS: tuple[Callable[[str], object], ...] = (
    Decimal,
    date.fromisoformat,
    time.fromisoformat,
    datetime.fromisoformat,
)

_RECORDS = "a step may yield a pair (key, value), a line (str or bytes) or a row (dict)"
_KEYS = "a key is None, a bool, int, float, str or bytes, or a tuple of those; for a date or time, use isoformat()"
_VALUES = "convert it to None, a bool, number, str, bytes, tuple, list, dict, Decimal, date, time or datetime"
_TOO_DEEP = f"cannot send a value that is nested over {MOST_DEPTH} deep, or that holds itself; flatten it"

_are_atoms = ATOMS.issuperset


class Unsendable(TypeError):
    """A step gave something that cannot be sent."""


def plain_record(record: object) -> Any:
    """Returns the record in exact built-in types. The result may share flat containers with the record."""
    if isinstance(record, tuple):
        if len(record) != 2:
            raise Unsendable(f"cannot send a tuple of length {len(record)} as a record; {_RECORDS}")
        return plain_key(record[0]), _plain_value(record[1], 0)
    if isinstance(record, (str, bytes, dict)):
        return _plain_value(record, 0)
    raise Unsendable(f"cannot send a record of type {type_name(record)}; {_cure(record) or _RECORDS}")


def is_table(value: object) -> bool:
    """Tells a data frame, a series or a mapping from a collection of records."""
    return hasattr(type(value), "keys") or hasattr(type(value), "columns")


def _cure(value: object) -> str | None:
    if hasattr(type(value), "__dataclass_fields__"):
        return "convert it with dataclasses.asdict()"
    if is_table(value):
        return 'give its rows as dicts, as with dict(mapping), to_dict("records") in pandas or to_pylist() in Arrow'
    return None


def plain_key(key: Any, depth: int = 0) -> Any:
    if type(key) in ATOMS:
        return key
    if isinstance(key, tuple):
        if depth >= MOST_DEPTH:
            raise Unsendable(_TOO_DEEP)
        if _are_atoms(map(type, key)):
            return tuple(key)
        return tuple([plain_key(item, depth + 1) for item in key])
    plain = _as_builtin(key)
    if type(plain) not in ATOMS:
        raise Unsendable(f"cannot send a key of type {type_name(key)}; {_KEYS}")
    return plain


def _plain_value(value: Any, depth: int) -> Any:
    if type(value) in ATOMS:
        return value
    if isinstance(value, (list, tuple, dict)):
        if depth >= MOST_DEPTH:
            raise Unsendable(_TOO_DEEP)
        depth += 1
        if isinstance(value, dict):
            if type(value) is dict and _are_atoms(map(type, value.values())) and _are_atoms(map(type, value)):
                return value
            return {
                key if type(key) is str else plain_key(key, depth): (
                    item if type(item) in ATOMS else _plain_value(item, depth)
                )
                for key, item in value.items()
            }
        items = value if type(value) in (list, tuple) else list(value)
        if not _are_atoms(map(type, items)):
            items = [item if type(item) in ATOMS else _plain_value(item, depth) for item in items]
        return tuple(items) if isinstance(value, tuple) else items
    if isinstance(value, Decimal):
        return ..., 0, Decimal.__str__(value)
    if isinstance(value, datetime):
        # The missing time of pandas is a datetime that differs from itself, and would read as the year 1.
        if value == value:
            return ..., 3, datetime.isoformat(value)
    elif isinstance(value, date):
        return ..., 1, date.isoformat(value)
    elif isinstance(value, time):
        return ..., 2, time.isoformat(value)
    plain = _as_builtin(value)
    if plain is value:
        raise Unsendable(f"cannot send a value of type {type_name(value)}; {_cure(value) or _VALUES}")
    return _plain_value(plain, depth)


def _as_builtin(value: Any) -> Any:
    """Converts a subclass of an atom, or a value of NumPy's, and returns anything else as it is."""
    # The base's own methods are used because a subclass, such as an enum, may print as something else.
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int.__int__(value)
    if isinstance(value, float):
        return float.__float__(value)
    if isinstance(value, bytes):
        return bytes(memoryview(value))
    numpy = sys.modules.get("numpy")
    numpy_types: Any = getattr(numpy, "generic", ()), getattr(numpy, "ndarray", ())
    if isinstance(value, numpy_types):
        # The widest floats are their own `tolist`, and times may turn into bare numbers.
        if value.dtype.kind == "f" and value.dtype.itemsize > 8:
            return value.astype(float).tolist()
        if value.dtype.kind in "biufOSTU":
            return value.tolist()
    return value


def with_extensions(value: Any) -> Any:
    """Returns a copy of a value that has travelled, with its decimals, dates and times rebuilt."""
    kind = type(value)
    if kind is dict:
        return {key: item if type(item) in ATOMS else with_extensions(item) for key, item in value.items()}
    if kind is tuple and value and value[0] is ...:
        return _EXTENSION_PARSERS[value[1]](value[2])
    if kind is tuple or kind is list:
        return kind([item if type(item) in ATOMS else with_extensions(item) for item in value])
    return value


def to_json(value: Any, depth: int = 0) -> str:
    """Writes strict JSON in valid Unicode. The `json` module cannot write a decimal as a number."""
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, int):
        # Python limits the digits of an int that it prints, but not those of a decimal.
        return str(Decimal(value))
    if isinstance(value, float):
        return repr(value) if math.isfinite(value) else f'"{json.dumps(value)}"'
    if isinstance(value, Decimal):
        return str(value) if value.is_finite() else '"NaN"' if value.is_nan() else f'"{value}"'
    if isinstance(value, str):
        return json.dumps(valid_unicode(value), ensure_ascii=False)
    if isinstance(value, bytes):
        return f'"{binascii.b2a_base64(value, newline=False).decode()}"'
    if isinstance(value, (date, time)):
        return f'"{value.isoformat()}"'
    # A fault and a pair each add a level around a value.
    if depth >= MOST_DEPTH + 2:
        raise RecursionError(_TOO_DEEP)
    if isinstance(value, dict):
        fields = [f"{_json_name(key)}:{to_json(item, depth + 1)}" for key, item in value.items()]
        return "{" + ",".join(fields) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ",".join([to_json(item, depth + 1) for item in value]) + "]"
    # A key from Arrow may be of yet another type, such as a UUID.
    return to_json(str(value))


def _json_name(key: object) -> str:
    text = to_json(key)
    return text if text.startswith('"') else to_json(text)


def valid_unicode(text: str) -> str:
    return text.encode("utf-8", "backslashreplace").decode()


def type_name(value: object) -> str:
    kind = type(value)
    return kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"
