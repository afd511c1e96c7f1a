"""The columns at the two ends of a query: those that must be read for it, and the form in which its own are written."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from kmr._faults import InvalidStep
from kmr._sql_scope import Node, Shape, fold, literal, quoted, table_alias, walk

# Parquet holds the values of these types as they are.
_FAITHFUL = {
    *("boolean", "float", "double", "decimal", "varchar", "json", "blob", "uuid", "null", '"null"'),
    *("tinyint", "smallint", "integer", "bigint", "utinyint", "usmallint", "uinteger", "ubigint"),
    *("date", "time", "time_ns", "timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"),
    *("timestamp with time zone", "timestamptz_ns"),
}
_CASTS = {
    **dict.fromkeys(("hugeint", "uhugeint"), "BIGINT"),
    **dict.fromkeys(("enum", "bit", "bignum", "time with time zone"), "VARCHAR"),
}
# Parquet counts an interval's milliseconds in 32 bits, with no sign.
_MOST_INTERVAL_HOURS = 1192


def needed_columns(tree: Node, inputs: set[str]) -> list[str] | None:
    """Returns every name that may be a column of one of the inputs, or `None` if all their columns may be used."""
    nodes = list(walk(tree))
    aliases = {table_alias(node) for node in nodes if _is_input(node, inputs)}
    # EXISTS ignores what its subquery selects, unless the subquery goes on to use it.
    ignored = {
        id(item)
        for node in nodes
        if node.get("subquery_type") == "EXISTS" and _is_plain_select(select := node["subquery"]["node"])
        for item in select["select_list"]
        if _is_bare(item)
    }
    names: set[str] = set()
    for node in nodes:
        if _uses_all(node, inputs, aliases, ignored):
            return None
        used = _names(node)
        # A table's name alone is a struct of all its columns.
        if node.get("class") not in (None, "STAR") and used and fold(used[-1]) in aliases:
            return None
        names.update(used)
    return sorted(names)


def _is_input(node: Node, inputs: set[str]) -> bool:
    return node.get("type") == "BASE_TABLE" and fold(node["table_name"]) in inputs


def _is_plain_select(node: Node) -> bool:
    return node["type"] == "SELECT_NODE" and not node["modifiers"] and not node["group_expressions"]


def _reaches_input(source: Node, inputs: set[str]) -> bool:
    """A subquery's own `*` is judged where it stands, so this does not look into subqueries."""
    if source["type"] == "JOIN":
        return _reaches_input(source["left"], inputs) or _reaches_input(source["right"], inputs)
    return _is_input(source, inputs)


def _uses_all(node: Node, inputs: set[str], aliases: set[str], ignored: set[int]) -> bool:
    if _is_input(node, inputs):
        return bool(node["column_name_alias"])
    if node.get("type") == "PIVOT":
        return _reaches_input(node["source"], inputs)
    if node.get("type") == "JOIN":
        return (node["ref_type"] == "NATURAL" or bool(node["alias"])) and _reaches_input(node, inputs)
    if node.get("class") == "STAR":
        return fold(node["relation_name"]) in aliases and id(node) not in ignored
    if node.get("type") == "SELECT_NODE" and _reaches_input(node["from_table"], inputs):
        # ORDER BY ALL is a star in the parse, but one over the select list.
        orders = [order["expression"] for modifier in node["modifiers"] for order in modifier.get("orders", ())]
        skipped = ignored | {id(orders[0])} if len(orders) == 1 and _is_bare(orders[0]) else ignored
        return any(
            id(part) not in skipped and (part.get("class") == "POSITIONAL_REFERENCE" or part.get("relation_name") == "")
            for part in walk(list(node.values()), into_queries=False)
        )
    return False


def _is_bare(node: Node) -> bool:
    options = ("expr", "exclude_list", "qualified_exclude_list", "replace_list", "rename_list")
    return node["class"] == "STAR" and not any(node[option] for option in options)


def _names(node: Node) -> list[str]:
    if node.get("class") == "COLUMN_REF":
        return list(node["column_names"])
    if node.get("class") == "STAR":
        # This may be a struct, and not a table.
        return [node["relation_name"]] if node["relation_name"] else []
    if node.get("class") in ("FUNCTION", "WINDOW"):
        # In `name.upper()` the column is parsed as the function's schema.
        path = node.get("qualified_name", {}).get("path", [])[:-1] or [node.get("catalog"), node.get("schema")]
        return [part for part in path if part]
    return list(node.get("using_columns", ()))


def written_columns(shape: Shape, parse_type: Callable[[str], Any]) -> str:
    """Returns a REPLACE list for the columns that Parquet would change, and refuses those that it cannot hold."""
    seen = set()
    replacements = []
    for name, text in shape:
        if fold(name) in seen:
            raise InvalidStep(f"it gives two columns named `{name}`; rename one with AS, or join with USING")
        seen.add(fold(name))
        if "$kmr_" in name:
            raise InvalidStep(f"its column `{name}` needs a name; give it one with AS")
        if fold(text).partition("(")[0] in _FAITHFUL:
            continue
        try:
            kind = parse_type(text)
        except Exception:
            # Before version 2, DuckDB cannot parse its own name for a struct whose fields have no names.
            raise _unwritable(name, text) from None
        value = quoted(name)
        if (written := _written_type(name, kind)) is not None:
            value = f"cast({value} as {written})"
        if (is_lossy := _has_lossy_interval(quoted(name), kind, 0)) is not None:
            message = (
                f"`{name}` has an interval that is negative, finer than a millisecond or over "
                f"{_MOST_INTERVAL_HOURS} hours, which Parquet cannot hold; use epoch(), or cast it to VARCHAR"
            )
            value = f"case when {is_lossy} then error({literal(message)}) else {value} end"
        if value != quoted(name):
            replacements.append(f"{value} as {quoted(name)}")
    return ", ".join(replacements)


def _unwritable(name: str, kind: object) -> InvalidStep:
    is_tuple = str(kind).startswith(("STRUCT", "TUPLE"))
    cure = "name its fields, as in {'a': 1, 'b': 2}" if is_tuple else "cast it to JSON or VARCHAR"
    return InvalidStep(f"its column `{name}` holds the type {kind}, which kmr's tables lack; {cure}")


def _members(kind: Any) -> list[tuple[str, Any]]:
    if kind.id in ("list", "array"):
        return list(kind.children[:1])
    return list(kind.children) if kind.id in ("struct", "map") else []


def _written_type(name: str, kind: Any) -> str | None:
    """Returns the type to cast to, if there is a need."""
    if kind.id in _CASTS:
        return _CASTS[kind.id]
    if kind.id in _FAITHFUL or kind.id == "interval":
        return None
    members = _members(kind)
    if not members or not all(field for field, _ in members):
        raise _unwritable(name, kind)
    casts = [_written_type(name, member) for _, member in members]
    if not any(casts):
        return None
    types = [cast or str(member) for cast, (_, member) in zip(casts, members)]
    if kind.id == "struct":
        return f"STRUCT({', '.join(f'{quoted(field)} {text}' for (field, _), text in zip(members, types))})"
    return f"MAP({', '.join(types)})" if kind.id == "map" else f"{types[0]}[]"


def _has_lossy_interval(value: str, kind: Any, depth: int) -> str | None:
    """Returns a condition on the value, if its type has intervals."""
    if kind.id == "interval":
        parts = ", ".join(f"{part}({value})" for part in ("year", "month", "day", "hour", "minute", "microsecond"))
        return f"(least({parts}) < 0 or hour({value}) > {_MOST_INTERVAL_HOURS} or microsecond({value}) % 1000 <> 0)"
    conditions = []
    for field, member in _members(kind):
        item = f"struct_extract({value}, {literal(field)})" if kind.id == "struct" else f"kmr_item_{depth}"
        condition = _has_lossy_interval(item, member, depth + 1)
        if condition is not None and kind.id != "struct":
            items = f"map_{field}s({value})" if kind.id == "map" else value
            condition = f"list_bool_or(list_transform({items}, lambda {item}: {condition}))"
        if condition is not None:
            conditions.append(condition)
    return f"({' or '.join(conditions)})" if conditions else None
