"""Refuses a query unless the rows that it gives in all tasks together are its answer over the whole tables."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from kmr._faults import InvalidStep
from kmr._sql_scope import (
    Column,
    Equality,
    Node,
    Origin,
    Relation,
    Scope,
    Shape,
    aligned,
    are_alike,
    arguments,
    coalesced,
    common,
    conjuncts,
    constant,
    fold,
    rooted,
    settle,
    shared_parts,
    table_alias,
    table_path,
    walk,
)

_GENERATORS = {"unnest", "range", "generate_series"}
_FILE_READERS = {
    *("read_parquet", "parquet_scan", "read_csv", "read_csv_auto", "read_text", "read_blob"),
    *(f"read_{kind}{form}" for kind in ("json", "ndjson") for form in ("", "_auto", "_objects")),
}
# These give rows that depend only on their arguments and the job's files.
PURE_TABLE_FUNCTIONS = {*_GENERATORS, *_FILE_READERS, "repeat", "json_each", "json_tree", "pg_timezone_names"}

_EXPRESSIONS = {
    *("BETWEEN", "CASE", "CAST", "COLLATE", "COLUMN_REF", "COMPARISON", "CONJUNCTION", "CONSTANT", "FUNCTION"),
    *("LAMBDA", "OPERATOR", "PARAMETER", "POSITIONAL_REFERENCE", "STAR", "SUBQUERY", "TYPE", "WINDOW"),
}
_RANDOM = {"random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid"}
_OF_THE_TASK = {"stats", "vector_type", "current_query", "current_setting"}

# DuckDB takes longer to list its functions than to run a small query, so the usual ones are known here.
USUAL_AGGREGATES = {"count_star", "count", "sum", "min", "max", "avg", "any_value", "arg_min", "arg_max", "list"}
USUAL_SCALARS = {
    *("lower", "upper", "length", "trim", "concat", "substr", "substring", "replace", "contains", "starts_with"),
    *("round", "abs", "floor", "ceil", "trunc", "least", "greatest", "nullif", "hash", "md5", "string_split"),
    *("year", "month", "day", "hour", "date_trunc", "date_part", "date_diff", "strftime", "strptime", "epoch"),
    *("to_days", "to_hours", "to_minutes", "to_seconds", "list_value", "struct_pack", "row", *_GENERATORS),
}


class Catalog(NamedTuple):
    inputs: dict[str, Shape]
    describe: Callable[[Node], Shape | None]


def check_cut(tree: Node, query: Any, is_aggregate: Callable[[str], bool], catalog: Catalog | None) -> None:
    """With no catalog, this refuses only what the tables' columns could not make right."""
    if query["cut"] != "none":
        checker = _Checker(query, is_aggregate, catalog)
        if not checker.query(tree, {}, None).origins:
            raise checker.refusal("a query that reads no input", "would be repeated by every task")


@dataclass
class _Cte:
    """It is checked when it is first used, and `node` is `None` where its name would be ambiguous."""

    node: Node | None
    aliases: list[str]
    ctes: dict[str, _Cte]
    relation: Relation | None = None


class _Checker:
    def __init__(self, query: Any, is_aggregate: Callable[[str], bool], catalog: Catalog | None) -> None:
        self._query = query
        self._is_aggregate = is_aggregate
        self._catalog = catalog
        self._is_strict = catalog is not None
        self._tables = {fold(table["name"] or "input"): table for table in query["tables"]}
        keys = [table["by"] or [] for table in query["tables"]] if query["cut"] == "groups" else []
        self._by: list[str] = max(keys, key=len, default=[])

    def refusal(self, construct: str, problem: str = "", keyed_cure: str = "") -> InvalidStep:
        problem = problem or "needs rows that other tasks have"
        cures = ["move it to a later stage with no shuffle.by, which has one reducer"]
        if self._by and keyed_cure:
            cures.insert(0, keyed_cure.format(", ".join(f"`{name}`" for name in self._by)))
        elif not self._query["isReducer"]:
            cures = [f"move it to a reducer with {'shuffle.by' if keyed_cure else 'no shuffle.by'}"]
        elif not self._by:
            cures = ["set shuffle.by, or reduce.tasks: 1" if keyed_cure else "set reduce.tasks: 1"]
        cures.append("or set `partial: true` on the step if a later step finishes its rows")
        return InvalidStep(f"{construct} {problem}; {'; '.join(cures)}")

    def _unknown(self, kind: str) -> InvalidStep:
        return self.refusal(kind, "may depend on how the rows are cut, for all that kmr can tell")

    def _require_key(self, relation: Relation, columns: Iterable[Column], construct: str, cure: str) -> None:
        marks = rooted(mark for column in columns for mark in column.exact)
        for origin in relation.origins:
            if not self._by or any((origin, part) not in marks for part in range(len(self._by))):
                raise self.refusal(construct, keyed_cure=cure)

    def _require_joined(self, relation: Relation) -> None:
        if len(relation.origins) > 1:
            raise self.refusal("a join of inputs", keyed_cure="join them on equal {}")

    def _are_linked(self, equalities: list[Equality], one: Origin, other: Origin) -> bool:
        return bool(self._by) and len(shared_parts(equalities, one, other)) == len(self._by)

    def query(self, node: Node, ctes: dict[str, _Cte], outer: Scope | None) -> Relation:
        if node["type"] == "CTE_NODE":
            # Version 1.4 wraps a query in these, and repeats the definitions in the query itself.
            return self.query(node["child"], ctes, outer)
        entries = node["cte_map"]["map"]
        # Versions differ on whether a CTE can use a later one.
        ctes = {**ctes}
        for index, entry in enumerate(entries):
            later = {fold(other["key"]): _Cte(None, [], {}) for other in entries[index + 1 :]}
            body = entry["value"].get("query_node") or entry["value"]["query"]["node"]
            ctes[fold(entry["key"])] = _Cte(body, entry["value"]["aliases"], {**ctes, **later})
        if node["type"] == "SELECT_NODE":
            return self._select(node, ctes, outer)
        if node["type"] == "SET_OPERATION_NODE":
            relation = self._set_operation(node, ctes, outer)
        elif node["type"] == "RECURSIVE_CTE_NODE":
            relation = self.query(node["left"], ctes, outer)
            relation.columns = [Column(column.name) for column in relation.columns]
            itself = _Cte(node, node["aliases"], {}, Relation(relation.columns))
            if self.query(node["right"], {**ctes, fold(node["cte_name"]): itself}, outer).origins or relation.origins:
                raise self.refusal("a recursive CTE over an input")
        else:
            raise self._unknown(node["type"])
        scope = Scope(list(relation.columns), outer, self._is_strict, bool(relation.origins))
        self._inspect(node["modifiers"], relation, scope, ctes)
        self._modifiers(node, relation, scope)
        return relation

    def _set_operation(self, node: Node, ctes: dict[str, _Cte], outer: Scope | None) -> Relation:
        kind, origin = node["setop_type"], Origin()
        if kind not in ("UNION", "UNION_BY_NAME", "INTERSECT", "EXCEPT"):
            raise self._unknown(kind)
        children = node.get("children") or [node["left"], node["right"]]
        branches = [self.query(child, ctes, outer).renewed(origin) for child in children]
        rows = aligned(branches, kind == "UNION_BY_NAME", self._is_strict)
        cut = [bool(branch.origins) for branch in branches]
        if any(cut) and not all(cut):
            if kind.startswith("UNION") or not cut[0]:
                raise self.refusal(f"a branch of {kind.split('_')[0]} that reads no input", "would count in every task")
            # Every task can take the rows of a whole relation from its own.
            rows = [
                [c for c, is_cut in zip(row, cut) if is_cut or not are_alike(row[0], c, self._is_strict)]
                for row in rows
            ]
        relation = Relation([common(row) for row in rows], [origin] if any(cut) else [])
        if not (kind.startswith("UNION") and node["setop_all"]):
            construct = "UNION without ALL" if kind.startswith("UNION") else kind
            self._require_key(relation, relation.columns, construct, "select {} in the same place in each branch")
        return relation

    def _select(self, node: Node, ctes: dict[str, _Cte], outer: Scope | None) -> Relation:
        rows = self._source(node["from_table"], ctes, outer)
        if node.get("sample"):
            raise self.refusal("a sample", "would be drawn anew by every task")
        scope = Scope(rows.columns, outer, self._is_strict)
        scope.add_aliases(node["select_list"])
        rows.equalities += scope.equalities(node["where_clause"])
        settle(rows, len(self._by), self._is_strict)
        self._require_joined(rows)
        scope.is_cut = bool(rows.origins)
        self._inspect_condition(node["where_clause"], rows, scope, ctes)
        self._inspect(node["group_expressions"], rows, scope, ctes)

        outputs = replace(scope, is_select_list=True).project(node["select_list"])
        keys = [scope.target(item, outputs) for item in node["group_expressions"]]
        sets = node["group_sets"] or ([range(len(keys))] if keys else [])
        for members in sets:
            construct = "GROUP BY" if len(sets) == 1 else "ROLLUP, CUBE or GROUPING SETS"
            cure = "add {} to the grouping" if len(sets) == 1 else "put {} in every grouping set"
            self._require_key(rows, [keys[index] for index in members], construct, cure)
        if len(sets) > 1:
            optional = [key for index, key in enumerate(keys) if not all(index in members for members in sets)]
            scope.nulled = rooted(mark for key in optional for mark in key.loose)
            outputs = replace(scope, is_select_list=True).project(node["select_list"])

        result = Relation(outputs, rows.origins)
        late = replace(scope, is_late=True)
        aggregates = self._inspect(node["select_list"], rows, replace(scope, is_select_list=True), ctes)
        aggregates += self._inspect_condition(node["having"], rows, late, ctes)
        aggregates += self._inspect_condition(node["qualify"], rows, late, ctes)
        aggregates += self._inspect(node["modifiers"], rows, late, ctes)
        if node["aggregate_handling"] == "FORCE_AGGREGATES":
            self._require_key(rows, result.columns, "GROUP BY ALL", "select {} too")
        elif node["aggregate_handling"] != "STANDARD_HANDLING":
            raise self._unknown(node["aggregate_handling"])
        elif not sets and (aggregates or node["having"]):
            construct = f"{aggregates[0].replace('count_star', 'count')}()" if aggregates else "HAVING"
            self._require_key(rows, [], f"{construct} with no GROUP BY", "group by {}")
        self._modifiers(node, result, late)
        return result

    def _modifiers(self, node: Node, result: Relation, scope: Scope) -> None:
        for modifier in node["modifiers"]:
            if modifier["type"] == "DISTINCT_MODIFIER":
                targets = []
                for item in modifier["distinct_on_targets"]:
                    # A name here is first that of an output column.
                    names = [fold(name) for name in item.get("column_names", ())]
                    outputs = [column for column in result.columns if [column.name] == names]
                    targets.append(common([scope.target(item, result.columns), *outputs]))
                construct, cure = ("DISTINCT ON", "add {} to its list") if targets else ("DISTINCT", "select {} too")
                self._require_key(result, targets or result.columns, construct, cure)
            elif modifier["type"] in ("LIMIT_MODIFIER", "LIMIT_PERCENT_MODIFIER"):
                if result.origins:
                    raise self.refusal("LIMIT" if modifier.get("limit") else "OFFSET", "would apply in each task")
            elif modifier["type"] != "ORDER_MODIFIER":
                raise self._unknown(modifier["type"])

    def _inspect_condition(self, node: Node | None, rows: Relation, scope: Scope, ctes: dict[str, _Cte]) -> list[str]:
        """Under only AND and OR, a condition that is null has the same effect as one that is false."""
        filters = conjuncts(node)
        for part in filters:
            if part["class"] == "CONJUNCTION":
                filters += part["children"]
        return self._inspect(node, rows, scope, ctes, {id(part) for part in filters})

    def _inspect(
        self, root: object, rows: Relation, scope: Scope, ctes: dict[str, _Cte], filters: Iterable[int] = ()
    ) -> list[str]:
        """Checks the windows and subqueries in expressions, and returns the names of their aggregates."""
        aggregates = []
        for node in walk(root, into_queries=False):
            kind = node.get("class")
            if kind == "WINDOW":
                construct = f"the window of {node['function_name']}()"
                self._require_key(rows, map(scope.trace, node["partitions"]), construct, "add {} to its PARTITION BY")
            elif kind == "SUBQUERY":
                self._subquery(node, scope, ctes, id(node) in filters)
            elif kind == "FUNCTION" and not node["is_operator"]:
                name = fold(node["function_name"])
                if name in _OF_THE_TASK or (name in _RANDOM and not rows.origins):
                    raise self.refusal(f"{name}()", "would give each task another value here")
                if name in USUAL_AGGREGATES or (name not in USUAL_SCALARS and self._is_aggregate(name)):
                    if scope.is_outer_aggregate(node):
                        raise self.refusal(f"{name}() of a column of an outer query")
                    aggregates.append(name)
            elif kind is not None and kind not in _EXPRESSIONS:
                raise self._unknown(kind)
        return aggregates

    def _subquery(self, node: Node, scope: Scope, ctes: dict[str, _Cte], is_filter: bool) -> None:
        relation = self.query(node["subquery"]["node"], ctes, scope)
        if not relation.origins:
            return
        if node["subquery_type"] != "ANY" or node["comparison_type"] != "COMPARE_EQUAL":
            raise self.refusal("a subquery over an input", keyed_cure="match its {} to the outer row's in its WHERE")
        if not is_filter:
            problem = "depends on whether any task has a null" if self._by else ""
            raise self.refusal("NOT IN, or IN as a value, over an input", problem, "use EXISTS or NOT EXISTS on {}")
        is_row = node["child"].get("function_name") == "row"
        values = [scope.trace(value) for value in (arguments(node["child"]) if is_row else [node["child"]])]
        # Rows may be equal though some of their fields are null.
        equalities = [Equality(value, scope.at(n, relation.columns), is_row) for n, value in enumerate(values, 1)]
        origins = {origin for value in values for origin, _ in rooted(value.loose)}
        if not any(self._are_linked(equalities, relation.origins[0], origin) for origin in origins):
            raise self.refusal("IN over an input", keyed_cure="compare {} on both sides")

    def _source(self, node: Node, ctes: dict[str, _Cte], outer: Scope | None) -> Relation:
        kind, alias = node["type"], fold(node["alias"])
        if node.get("sample"):
            raise self.refusal("a sample", "would be drawn anew by every task")
        if kind == "JOIN" and not alias:
            return self._join(node, ctes, outer)
        scope = Scope([], outer, self._is_strict)
        if kind == "EMPTY":
            relation = Relation([])
        elif kind == "BASE_TABLE":
            relation, alias = self._table(node, ctes), table_alias(node)
        elif kind == "SUBQUERY":
            relation = self.query(node["subquery"]["node"], ctes, outer)
        elif kind == "EXPRESSION_LIST":
            self._inspect(node["values"], Relation([]), scope, ctes)
            relation = Relation([Column(f"col{index}") for index in range(len(node["values"][0]))])
        elif kind == "TABLE_FUNCTION":
            self._inspect(arguments(node["function"]), Relation([]), scope, ctes)
            relation, alias = self._table_function(node), alias or fold(node["function"]["function_name"])
        elif kind == "PIVOT":
            rows = self._source(node["source"], ctes, outer)
            self._require_joined(rows)
            if rows.origins and not node["unpivot_names"]:
                raise self.refusal("PIVOT", keyed_cure="group by {}, and use aggregates with FILTER")
            self._inspect([node["pivots"], node["aggregates"]], rows, Scope([Column(None)], None, True), ctes)
            relation = Relation([Column(None)], rows.origins)
        else:
            raise self._unknown("DESCRIBE or SUMMARIZE" if kind == "SHOW_REF" else kind)
        return relation.named(alias, node.get("column_name_alias", []), self._is_strict)

    def _columns(self, source: str | Node) -> list[Column]:
        shape = None
        if self._catalog is not None and isinstance(source, str):
            shape = self._catalog.inputs[source]
        elif self._catalog is not None and isinstance(source, dict):
            shape = self._catalog.describe({**source, "column_name_alias": []})
        return [Column(None)] if shape is None else [Column(fold(name), kind) for name, kind in shape]

    def _table(self, node: Node, ctes: dict[str, _Cte]) -> Relation:
        name, path = fold(node["table_name"]), table_path(node)
        if name in ctes and (path == node["table_name"] or fold(path) == f"recurring.{name}"):
            cte = ctes[name]
            if cte.node is None:
                raise InvalidStep(f"`{name}` is used before the CTE of that name; rename the CTE, or move it up")
            cte.relation = cte.relation or self.query(cte.node, cte.ctes, None)
            return cte.relation.named(name, cte.aliases, self._is_strict)
        is_file = path in self._query["files"] and fold(path) not in (*self._tables, "input")
        if is_file or name not in (*self._tables, "input"):
            return Relation(self._columns(node))
        origin = Origin()
        branches = []
        for table in [self._tables[name]] if name in self._tables else self._tables.values():
            columns = self._columns(table["name"] or "input")
            by = [fold(key) for key in table["by"] or []] if self._by else []
            columns += [] if self._is_strict else map(Column, dict.fromkeys(by))
            for column in columns:
                column.exact = column.loose = frozenset((origin, n) for n, key in enumerate(by) if key == column.name)
            branches.append(Relation(columns, [origin]))
        if len(branches) == 1:
            return branches[0]
        return Relation([common(row) for row in aligned(branches, True, self._is_strict)], [origin])

    def _table_function(self, node: Node) -> Relation:
        name, given = fold(node["function"]["function_name"]), arguments(node["function"])
        if name not in PURE_TABLE_FUNCTIONS:
            raise self._unknown(f"{name}()")
        if name in _FILE_READERS:
            for item in arguments(given[0]) if given and given[0].get("function_name") == "list_value" else given[:1]:
                path = constant(item) if item["class"] != "PARAMETER" else self._value(item["identifier"])
                if not isinstance(path, str) or os.path.normpath(path).split("/")[0] not in self._query["files"]:
                    raise InvalidStep(f"{name}() can read only one of the job's `files`, by its name in quotes")
            return Relation(self._columns(node))
        if name not in _GENERATORS or (name == "unnest" and len(given) != 1):
            return Relation([Column(None)])
        has_ordinality = node.get("with_ordinality") == "WITH_ORDINALITY"
        return Relation([Column(name), Column("ordinality")] if has_ordinality else [Column(name)])

    def _value(self, parameter: str) -> object:
        return self._query["values"][int(parameter.rpartition("_")[2]) - 1]

    def _join(self, node: Node, ctes: dict[str, _Cte], outer: Scope | None) -> Relation:
        kind, manner = node["join_type"], node["ref_type"]
        left = self._source(node["left"], ctes, outer)
        # Any subquery or function in FROM may use the columns to its left.
        right = self._source(node["right"], ctes, Scope(left.columns, outer, self._is_strict, bool(left.origins)))
        joined = Relation(left.columns + right.columns, left.origins + right.origins)
        if joined.origins and manner not in ("REGULAR", "CROSS", "NATURAL", "ASOF"):
            raise self.refusal(f"a {manner} JOIN")
        if kind not in ("INNER", "LEFT", "RIGHT", "FULL", "OUTER", "SEMI", "ANTI"):
            raise self._unknown(f"a {kind} JOIN")
        pairs = self._using(node, left, right)
        joined.columns = left.columns + right.columns
        scope = Scope(joined.columns, outer, self._is_strict, bool(joined.origins))
        # The last column of an ASOF JOIN's USING is an inequality.
        equalities = (pairs[:-1] if manner == "ASOF" else pairs) + scope.equalities(node["condition"])
        is_inner = kind == "INNER" and manner in ("REGULAR", "CROSS", "NATURAL")
        if is_inner:
            joined.equalities = left.equalities + right.equalities + equalities
            settle(joined, len(self._by), self._is_strict)
        self._inspect_condition(node["condition"], joined, scope, ctes)
        if not is_inner:
            self._require_matches("ASOF" if kind == "INNER" else kind, manner, left, right, equalities)
            joined.origins = joined.origins[:1]
        if kind in ("SEMI", "ANTI"):
            joined.columns = [column for column in joined.columns if column not in right.columns]
            return joined
        is_full = kind in ("FULL", "OUTER")
        for side, is_nullable in ((left, kind == "RIGHT" or is_full), (right, kind == "LEFT" or is_full)):
            for column in side.columns if is_nullable else ():
                column.half = (joined, side is left, column.exact) if is_full else None
                column.exact = frozenset()
        for pair in pairs:
            value = coalesced([pair.left, pair.right]) if is_full else pair.right if kind == "RIGHT" else pair.left
            joined.columns.insert(joined.columns.index(pair.left), value.output(pair.left.name))
            pair.left.is_hidden = pair.right.is_hidden = True
        if manner == "NATURAL" and self._is_strict and any(column.name is None for column in joined.columns):
            joined.columns = [Column(None, table=column.table) for column in joined.columns]
        return joined

    def _using(self, node: Node, left: Relation, right: Relation) -> list[Equality]:
        scopes = [Scope(side.columns, None, self._is_strict) for side in (left, right)]
        names = [fold(name) for name in node["using_columns"]]
        if node["ref_type"] == "NATURAL":
            known = dict.fromkeys(column.name for column in left.columns + right.columns if column.name)
            names = [name for name in known if all(scope.candidates([name]) for scope in scopes)]
        pairs = []
        for name in dict.fromkeys(names):
            found = [scope.trace({"class": "COLUMN_REF", "column_names": [name]}) for scope in scopes]
            for column, side in zip(found, (left, right)):
                if column not in side.columns:
                    column.name = name
                    side.columns.append(column)
            pairs.append(Equality(found[0], found[1]))
        return pairs

    def _require_matches(self, kind: str, manner: str, left: Relation, right: Relation, on: list[Equality]) -> None:
        """A join that is not inner must see all the matches of each row that it keeps, and see that row only once."""
        self._require_joined(left)
        self._require_joined(right)
        construct = f"{'an' if kind[0] == 'A' else 'a'} {kind.replace('OUTER', 'FULL')} JOIN"
        if left.origins and right.origins:
            if not self._are_linked(on, left.origins[0], right.origins[0]):
                raise self.refusal(f"{construct} of inputs", keyed_cure="join them on equal {}")
            right.origins[0].merged_into = left.origins[0]
        elif (left.origins and kind in ("RIGHT", "FULL", "OUTER")) or (
            right.origins and (kind != "RIGHT" or manner == "ASOF")
        ):
            raise self.refusal(f"{construct} that keeps the rows of a side table", "would keep them in every task")
