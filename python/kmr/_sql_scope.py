"""Resolves the names in DuckDB's parse of a query, and traces which columns still hold the shuffle's key.

Each task has a share of the rows of a *cut* relation, and all of a *whole* one. A row of a cut relation has a key,
which chose its task. Each mention of a cut table is an `Origin`, whose rows have keys of their own until a join equates
them with another's.
"""

from __future__ import annotations

import string
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

Node = dict[str, Any]
Shape = list[tuple[str, str]]  # The names and types of columns.

_LOWER_CASE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_INTEGERS = {sign + size for sign in ("", "U") for size in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")}
_LIST_FUNCTIONS = {"list_value", "range", "generate_series", "string_split", "str_split", "split", "regexp_extract_all"}


def fold(name: str) -> str:
    """DuckDB ignores the case of ASCII letters only."""
    return name.translate(_LOWER_CASE)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def walk(root: object, into_queries: bool = True) -> Iterator[Node]:
    """Yields every object in a part of a parse, so that no field that a later version adds can hide anything."""
    stack = [root]
    while stack:
        item = stack.pop()
        if isinstance(item, list):
            stack.extend(reversed(item))
        elif isinstance(item, dict) and (into_queries or "cte_map" not in item):
            yield item
            stack.extend(value for value in reversed(item.values()) if value and isinstance(value, (dict, list)))


def arguments(call: Node) -> list[Node]:
    return [item["expression"] for item in call.get("arguments", ())] or list(call.get("children", ()))


def constant(node: Node) -> object:
    """Returns the value of a string or a whole number that is written out."""
    if node["class"] != "CONSTANT":
        return None
    if "literal" not in node:
        return node["value"].get("value") if node["value"]["type"]["id"] in ("VARCHAR", "INTEGER") else None
    kind, text = node["literal"]["kind"], node["literal"].get("text", "")
    return int(text) if kind == "INTEGER" and text.isdecimal() else text if kind == "STRING" else None


def conjuncts(condition: Node | None) -> list[Node]:
    if condition is not None and condition["type"] == "CONJUNCTION_AND":
        return [part for child in condition["children"] for part in conjuncts(child)]
    return [] if condition is None else [condition]


def table_path(table: Node) -> str:
    parts = [table.get("catalog_name"), table.get("schema_name"), table["table_name"]]
    return ".".join(part for part in parts if part)


def table_alias(table: Node) -> str:
    return fold(table["alias"] or table["table_name"])


class Origin:
    def __init__(self) -> None:
        self.merged_into: Origin | None = None

    def root(self) -> Origin:
        return self if self.merged_into is None else self.merged_into.root()


# A mark says that a column equals one part of the key of an origin's row.
Marks = frozenset[tuple[Origin, int]]


def rooted(marks: Iterable[tuple[Origin, int]]) -> Marks:
    return frozenset((origin.root(), part) for origin, part in marks)


@dataclass(eq=False)
class Column:
    # `None` stands for any number of columns that are not known, and "" for one whose name no query would use.
    name: str | None = ""
    type: str | None = None
    table: str | None = None
    exact: Marks = frozenset()
    # These hold unless the column is null, as after an outer join. They include the exact ones.
    loose: Marks = frozenset()
    # Either side of a FULL JOIN may be null, but not both. This has the join, the side and its exact marks before.
    half: tuple[object, bool, Marks] | None = None
    # USING has put another column in its place, so only its table's name reaches it.
    is_hidden: bool = False

    def output(self, name: str | None) -> Column:
        return Column(name, self.type, None, self.exact, self.loose)


@dataclass
class Relation:
    columns: list[Column]
    # A whole relation has none. There are several while a join waits for the WHERE clause to equate their keys.
    origins: list[Origin] = field(default_factory=list)
    equalities: list[Equality] = field(default_factory=list)

    def renewed(self, origin: Origin) -> Relation:
        """Returns a copy whose rows' keys belong to the given origin."""

        def move(marks: Marks) -> Marks:
            return frozenset((origin if old in self.origins else old, part) for old, part in rooted(marks))

        columns = [replace(column, exact=move(column.exact), loose=move(column.loose)) for column in self.columns]
        return Relation(columns, [origin] if self.origins else [])

    def named(self, table: str, aliases: list[str], is_strict: bool) -> Relation:
        """Returns the relation as a FROM clause sees it."""
        relation = self.renewed(Origin())
        seen: set[str | None] = set()
        is_sure = True
        for index, column in enumerate(relation.columns):
            column.table = table
            if column.name is None:
                is_sure = False
                continue
            if index < len(aliases) and is_sure:
                column.name = fold(aliases[index])
            elif not is_sure and is_strict:
                # An unknown column may have taken its name.
                column.name, column.exact, column.loose = None, frozenset(), frozenset()
            while column.name and column.name in seen:
                column.name, column.exact, column.loose = f"{column.name}_1", frozenset(), frozenset()
            seen.add(column.name)
        if not is_strict and not is_sure:
            # Any of the columns may be the one that an alias names.
            marks = frozenset(mark for column in relation.columns for mark in column.loose)
            relation.columns += [Column(name, None, table, marks, marks) for name in {*map(fold, aliases)} - seen]
        return relation


@dataclass
class Equality:
    left: Column
    right: Column
    matches_nulls: bool = False

    def marks(self, column: Column) -> Marks:
        return rooted(column.exact if self.matches_nulls else column.loose)


def are_alike(left: Column, right: Column, is_strict: bool) -> bool:
    """Says whether the two compare with no cast that could make different keys equal, as '1' and '01' are to 1."""
    if left.type is None or right.type is None:
        return not is_strict
    return left.type == right.type or {left.type, right.type} <= _INTEGERS


def shared_parts(equalities: Iterable[Equality], one: Origin, other: Origin) -> set[int]:
    """Returns the parts of the key that the rows of two origins are known to have in common."""
    return {
        part
        for equality in equalities
        for left, right in ((equality.left, equality.right), (equality.right, equality.left))
        for origin, part in equality.marks(left)
        if origin is one and (other, part) in equality.marks(right)
    }


def settle(relation: Relation, width: int, is_strict: bool) -> None:
    """Draws what follows from the equalities, which every row of the relation meets."""
    own = set(relation.columns)
    has_changed = width > 0
    while has_changed:
        has_changed = False
        for equality in relation.equalities:
            for column, other in ((equality.left, equality.right), (equality.right, equality.left)):
                marks = equality.marks(column)
                if are_alike(column, other, is_strict):
                    marks |= equality.marks(other)
                if column in own and not marks <= rooted(column.exact):
                    column.exact, column.loose = column.exact | marks, column.loose | marks
                    has_changed = True
        met = [origin for e in relation.equalities for origin, _ in e.marks(e.left) | e.marks(e.right)]
        for origin in list(relation.origins):
            for partner in dict.fromkeys(map(Origin.root, met)):
                if partner is not origin and len(shared_parts(relation.equalities, origin, partner)) == width:
                    # If the partner is of an outer query, this task has all the rows that its row can match.
                    origin.merged_into = partner
                    relation.origins.remove(origin)
                    has_changed = True
                    break


def common(columns: list[Column]) -> Column:
    """Returns what is true of a value that may be from any of the columns."""
    types = {column.type for column in columns}
    exact = frozenset.intersection(*(rooted(column.exact) for column in columns))
    loose = frozenset.intersection(*(rooted(column.loose) for column in columns))
    return Column(columns[0].name, types.pop() if len(types) == 1 else None, None, exact, loose)


def coalesced(columns: list[Column]) -> Column:
    result = common(columns)
    filled = {mark for column in columns for mark in rooted(column.exact)}
    halves = [column.half for column in columns if column.half is not None]
    for join, side, marks in halves:
        for other_join, other_side, other_marks in halves:
            if join is other_join and side != other_side:
                filled |= rooted(marks) & rooted(other_marks)
    result.exact = result.loose & filled
    return result


def aligned(branches: list[Relation], by_name: bool, is_strict: bool) -> list[list[Column]]:
    """Returns, for each column of a set operation, the columns of the branches that give its values."""
    every = [column for branch in branches for column in branch.columns]
    is_open = any(column.name is None for column in every)
    marks = frozenset(() if is_strict else (mark for column in every for mark in column.loose))
    if not by_name:
        rows = []
        for row in zip(*(branch.columns for branch in branches)):
            if any(column.name is None for column in row):
                break
            rows.append(list(row))
        rest = [[Column(column.name, None, None, marks, marks)] for column in branches[0].columns[len(rows) :]]
        return rows + rest if is_open else rows

    def member(branch: Relation, name: str | None) -> Column:
        if found := [column for column in branch.columns if name and column.name == name]:
            return found[0]
        if not name or (is_strict and any(column.name is None for column in branch.columns)):
            return Column(name)
        # A branch that lacks the column gives null, which is true to any loose mark.
        return Column(name, loose=frozenset(mark for column in every for mark in column.loose))

    # Columns with no names of their own may or may not be matched, so the places after them are not known.
    names = dict.fromkeys(column.name or None for column in every)
    return [[member(branch, name) for branch in branches] for name in names]


@dataclass
class Scope:
    """The names that an expression can use.

    A strict scope marks a column only if that is certain. A lenient one lacks the tables' columns, and marks
    whatever they might allow.
    """

    columns: list[Column]
    outer: Scope | None
    is_strict: bool
    is_cut: bool = False
    aliases: dict[str, Node | None] = field(default_factory=dict)
    # In the select list, an alias that is defined further on does not hide a column of an outer query.
    is_select_list: bool = False
    # After the select list, DuckDB prefers an alias in some places and a column in others.
    is_late: bool = False
    # A COLUMNS expression may give a computed value any name.
    has_unknown_aliases: bool = False
    # Some grouping set makes the columns with these marks null.
    nulled: Marks | None = None

    def trace(self, node: Node) -> Column:
        if node["class"] == "COLUMN_REF":
            return self.masked(self._find([fold(name) for name in node["column_names"]]))
        if node["type"] == "OPERATOR_COALESCE":
            return coalesced([self.trace(child) for child in node["children"]])
        return Column()

    def target(self, node: Node, outputs: list[Column]) -> Column:
        """Traces an item of GROUP BY or DISTINCT ON, where a number is a place in the select list."""
        place = constant(node)
        return self.at(place, outputs) if isinstance(place, int) else self.trace(node)

    def at(self, place: int, outputs: list[Column]) -> Column:
        if all(column.name is not None for column in outputs[:place]):
            return outputs[place - 1] if 0 < place <= len(outputs) else Column()
        marks = frozenset(() if self.is_strict else (mark for column in outputs for mark in column.loose))
        return Column(exact=marks, loose=marks)

    def masked(self, column: Column) -> Column:
        return column if self.nulled is None else replace(column, exact=rooted(column.exact) - self.nulled, half=None)

    def equalities(self, condition: Node | None) -> list[Equality]:
        return [
            Equality(self.trace(part["left"]), self.trace(part["right"]), part["type"] != "COMPARE_EQUAL")
            for part in conjuncts(condition)
            if part["type"] in ("COMPARE_EQUAL", "COMPARE_NOT_DISTINCT_FROM")
        ]

    def candidates(self, names: list[str]) -> list[Column]:
        """Returns the columns of this scope that a name may start from, with those that are not known."""
        if in_table := [
            c for c in self.columns if len(names) > 1 and c.table == names[0] and c.name in (names[1], None)
        ]:
            return in_table
        return [column for column in self.columns if column.name in (names[0], None) and not column.is_hidden]

    def may_have(self, names: list[str]) -> bool:
        """Says whether the name may belong to this scope or to one around it, if that is cut."""
        return (self.is_cut and self._has(names)) or (self.outer is not None and self.outer.may_have(names))

    def _has(self, names: list[str]) -> bool:
        return bool(self.candidates(names)) or names[0] in self.aliases or any(c.table in names for c in self.columns)

    def is_outer_aggregate(self, call: Node) -> bool:
        """An aggregate that uses only the columns of an outer query aggregates that query's rows."""
        lambdas = [node for node in walk(call) if node.get("class") == "LAMBDA"]
        shadowed = [name for node in lambdas for name in _column_names(node["lhs"])]
        for name in _column_names(call, into_queries=False):
            is_own = any(c.name or not self.is_strict or c.table == name[0] for c in self.candidates(name))
            if is_own and (name not in shadowed or self.outer is None):
                return False
        names = _column_names(call)
        if self.outer is not None:
            return any(map(self.outer.may_have, names))
        # A CTE is checked with no outer scope, though it may have one.
        return bool(names) and not any(self._has(name) for name in names)

    def _find(self, names: list[str]) -> Column:
        candidates = self.candidates(names)
        is_qualified = len(names) == 2 and any(column.table == names[0] for column in candidates)
        has_alias = names[0] in self.aliases and not is_qualified
        if known := [column for column in candidates if column.name is not None]:
            # DuckDB refuses a name that two columns have, so one that is known is the one.
            if len(names) > 1 and not (is_qualified and known[0].name == names[1]):
                return Column()
            if self.is_late and self.has_unknown_aliases and not is_qualified:
                return Column()
            column = known[0] if len(known) == 1 or not self.is_strict else common(known)
            return common([column, self._alias(names)]) if self.is_late and has_alias else column
        if self.is_strict and (candidates or self.has_unknown_aliases or any(c.table in names for c in self.columns)):
            return Column()
        if has_alias:
            is_unsure = self.is_select_list and self.is_strict and self.outer and self.outer.may_have(names)
            return Column() if is_unsure else self._alias(names)
        found = Column() if self.outer is None or is_qualified else self.outer.masked(self.outer._find(names))
        if candidates and not found.loose and len(names) == 1 + is_qualified:
            # The guess is kept, so that what a join shows of it is there for later clauses.
            marks = frozenset(mark for column in candidates for mark in column.exact)
            found = Column(names[-1], None, candidates[0].table if len(candidates) == 1 else "", marks, marks)
            self.columns.append(found)
        return found

    def _alias(self, names: list[str]) -> Column:
        node = self.aliases[names[0]]
        others = {name: other for name, other in self.aliases.items() if name != names[0]}
        if node is None or len(names) > 1:
            return Column()
        return replace(self, aliases=others, is_late=False, is_select_list=True).trace(node)

    def add_aliases(self, select_list: list[Node]) -> None:
        for item in select_list:
            pairs: list[tuple[str, Node | None]] = [(item["alias"], item)] if item["alias"] else []
            if item["class"] == "STAR":
                pairs += [(entry["key"], entry["value"]) for entry in item["replace_list"]]
                pairs += [(entry["value"], None) for entry in item["rename_list"]]
            if (item["alias"] or item["class"] != "STAR") and _has_star(item):
                self.has_unknown_aliases = True
            for name, node in pairs:
                self.aliases[fold(name)] = None if fold(name) in self.aliases else node

    def project(self, select_list: list[Node]) -> list[Column]:
        columns = []
        for item in select_list:
            if item["class"] == "STAR" and not item["expr"] and not item["alias"]:
                columns += self._expand(item)
            elif _has_star(item) or self._may_be_several(item):
                columns.append(Column(None))
            else:
                name = item["alias"] or (item["column_names"][-1] if item["class"] == "COLUMN_REF" else "")
                columns.append(self.trace(item).output(fold(name)))
        return columns

    def _may_be_several(self, item: Node) -> bool:
        """UNNEST makes a column of each field of a struct."""
        if item["class"] != "FUNCTION" or fold(item["function_name"]) not in ("unnest", "unlist"):
            return False
        given = arguments(item)
        if len(given) != 1:
            return True
        kind = self.trace(given[0]).type or ""
        return not kind.endswith("]") and fold(given[0].get("function_name", "")) not in _LIST_FUNCTIONS

    def _expand(self, star: Node) -> list[Column]:
        table = fold(star["relation_name"])
        columns = [c for c in self.columns if (c.table in (table, "") if table else not c.is_hidden)]
        names = [column.name for column in columns]
        excluded = [{"column": name} for name in star["exclude_list"]] + star["qualified_exclude_list"]
        replaced = {fold(entry["key"]): entry["value"] for entry in star["replace_list"]}
        keys = excluded + [entry["key"] for entry in star["rename_list"]]
        is_subtle = any(key.get("table") for key in keys) and any(column.is_hidden for column in self.columns)
        if not columns or is_subtle or (self.is_strict and any(names.count(name) > 1 for name in replaced)):
            return [Column(None)]

        def is_meant(key: Node, column: Column) -> bool:
            return fold(key["column"]) == column.name and fold(key.get("table", "")) in ("", column.table)

        result = []
        for column in columns:
            if not any(is_meant(key, column) for key in excluded):
                renames = [fold(entry["value"]) for entry in star["rename_list"] if is_meant(entry["key"], column)]
                value = self.trace(replaced[column.name]) if column.name in replaced else self.masked(column)
                result.append(value.output(renames[0] if renames else column.name))
        if not self.is_strict:
            result += [self.trace(node).output(name) for name, node in replaced.items() if name not in names]
        return result


def _column_names(root: Node, into_queries: bool = True) -> list[list[str]]:
    return [[*map(fold, node["column_names"])] for node in walk(root, into_queries) if "column_names" in node]


def _has_star(item: Node) -> bool:
    return any(node.get("class") == "STAR" for node in walk(item, into_queries=False))
