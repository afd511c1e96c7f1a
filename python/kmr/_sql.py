"""Checks and runs queries in DuckDB, which can reach only the files of its task."""

from __future__ import annotations

import importlib.util
import json
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from kmr._faults import InvalidStep
from kmr._sql_check import PURE_TABLE_FUNCTIONS, Catalog, check_cut
from kmr._sql_columns import needed_columns, written_columns
from kmr._sql_scope import Node, Shape, fold, literal, quoted, table_path, walk

# The checker is tested with the parses of these series. Another may mean something else by the same tree.
_SERIES = ("1.4.", "1.5.", "2.0.")
_PIN = "duckdb==2.0.1" if sys.version_info >= (3, 11) else "duckdb==1.4.5"

_CONFIG: dict[str, Any] = {
    "threads": 1,
    "preserve_insertion_order": True,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "allow_persistent_secrets": False,
    "python_enable_replacements": False,
    # A later task may have other rows at the same path.
    "enable_external_file_cache": False,
}

# Types are guessed from the whole of a file, since a late row may not fit those of the first ones.
_READERS = {
    "parquet": "read_parquet({}, hive_partitioning = false)",
    "csv": "read_csv({}, hive_partitioning = false, sample_size = -1)",
    "tsv": "read_csv({}, hive_partitioning = false, sample_size = -1, delim = '\t')",
    "json": "read_json({}, hive_partitioning = false, sample_size = -1)",
    "jsonl": "read_json({}, hive_partitioning = false, sample_size = -1)",
    "ndjson": "read_json({}, hive_partitioning = false, sample_size = -1)",
}
_TABLE_FILE = re.compile(rf"(.+)\.({'|'.join(_READERS)})(?:\.gz|\.zst)?", re.IGNORECASE)

_QUERY_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "CTE_NODE", "RECURSIVE_CTE_NODE"}
_PARAMETER = re.compile(r"\$kmr_\d+")
_EXCERPT = re.compile(r"\s*\nLINE (\d+):.*", re.DOTALL)

# A row group stays in memory until it is full. DuckDB fills it with 2,048 rows at a time.
_GROUP_CELLS = 512 * 1024
_MOST_GROUP_ROWS = 32 * 1024
_LEAST_GROUP_ROWS = 2048

_MOST_DECIMAL_DIGITS = 38
_MOST_PYTHON_FRAMES = 5000


def requirements() -> list[str]:
    """Returns what must be installed before queries can run."""
    spec = importlib.util.find_spec("duckdb")
    if spec is None or spec.origin is None:
        return [_PIN]
    # Importing a version that cannot be used would keep the one that is then installed from being loaded.
    try:
        names = os.listdir(os.path.dirname(os.path.dirname(spec.origin)))
    except OSError:
        return [_PIN]
    versions = [found[1] for name in names if (found := re.fullmatch(r"duckdb-(\d.*)\.(?:dist|egg)-info", name))]
    return [] if versions and all(version.startswith(_SERIES) for version in versions) else [_PIN]


class _Parse(NamedTuple):
    text: str  # With no semicolon at its end, so that it can be a part of another statement.
    tree: Node
    parameters: set[str]
    table_paths: set[str]
    ctes: set[str]
    # Other table functions may name tables in strings, or change the state of the database.
    is_pure: bool


class Queries:
    def __init__(self) -> None:
        import duckdb

        if not duckdb.__version__.startswith(_SERIES):
            raise InvalidStep(f"kmr cannot check queries with DuckDB {duckdb.__version__}; use {_PIN}")
        # A long chain of UNION ALL is a deep tree.
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _MOST_PYTHON_FRAMES))
        self._duckdb = duckdb
        self._is_version_1 = duckdb.__version__.startswith("1.")
        self._database: Any = None
        self._sandbox: tuple[object, ...] | None = None
        self._allowed: set[str] = set()
        self._side_tables: set[str] = set()
        self._parses: dict[str, _Parse] = {}
        self._accepted: set[str] = set()
        self._aggregates: set[str] | None = None

    def answer(self, request: Any) -> object:
        if "check" in request:
            return [self._check(query) for query in request["check"]]
        with self._blaming(request["run"]):
            self._run(request["run"], request["output"], request["tempDir"], request["memory"])
        return None

    def progress(self) -> object:
        """DuckDB's own measure stands still through a sort or a large join, so this is the processor time used."""
        return int(time.process_time() * 10)

    @contextmanager
    def _blaming(self, query: Any) -> Iterator[None]:
        """Makes an error of the query or its data permanent, and leaves those of the machine to be tried again."""
        duckdb = self._duckdb
        try:
            yield
        except RecursionError:
            raise InvalidStep(f"{query['name']}: it nests too deeply") from None
        except (InvalidStep, duckdb.Error) as error:
            message = _PARAMETER.sub("$(...)", _EXCERPT.sub(r" (line \1)", str(error))).strip()
            message = f"{query['name']}: {message}"
            if isinstance(error, duckdb.OutOfMemoryException):
                # DuckDB goes on to suggest settings, which a query cannot change.
                raise MemoryError(f"{message.splitlines()[0]}; give the step more memory or more tasks") from None
            if isinstance(error, duckdb.IOException) and not re.search("No files found|GZIP|Unknown frame", message):
                raise OSError(message) from None
            if isinstance(error, (duckdb.InternalException, duckdb.FatalException, duckdb.InterruptException)):
                self._close()
                raise RuntimeError(message) from None
            raise InvalidStep(message) from None

    def _execute(self, statement: str, values: object = None) -> list[Any]:
        if self._database is None:
            self._database = self._duckdb.connect(config=_CONFIG)
            self._database.execute("set enable_progress_bar = false")
        return list(self._database.execute(statement, values or None).fetchall())

    def _close(self) -> None:
        if self._database is not None:
            self._database.close()
        self._database = self._sandbox = None
        self._side_tables.clear()

    def _check(self, query: Any) -> list[str] | None:
        with self._blaming(query):
            parse = self._parse(query["sql"])
            _bound_values(parse, query)
            _files_by_table(parse, query)
            check_cut(parse.tree, query, self._is_aggregate, None)
            return needed_columns(parse.tree, _input_names(query)) if parse.is_pure else None

    def _serialize(self, sql: str) -> Any:
        return json.loads(self._execute(f"select json_serialize_sql({literal(sql)})")[0][0])

    def _parse(self, sql: str) -> _Parse:
        if sql in self._parses:
            return self._parses[sql]
        if "\0" in sql:
            raise InvalidStep("it holds a null character")
        result = self._serialize(sql)
        if result.get("error_type") == "parser":
            # Version 1 counts the position in characters, and version 2 in bytes.
            position = int(result.get("position", len(sql.encode())))
            before = sql[:position].encode() if self._is_version_1 else sql.encode()[:position]
            line = before.count(b"\n") + 1
            raise InvalidStep(f"Parser Error: {result['error_message']} (line {line})")
        if result.get("error") and "Only SELECT" not in result["error_message"]:
            raise InvalidStep(result["error_message"])
        statements = result.get("statements", [])
        nodes = list(walk(statements))
        kinds = {node["type"] for node in nodes if "cte_map" in node}
        if len(statements) != 1 or not kinds <= _QUERY_NODES:
            pivot = ", and a PIVOT must list its values with IN" if "pivot" in fold(sql) else ""
            raise InvalidStep(f"it must be one SELECT statement{pivot}")
        functions = {fold(node["function"]["function_name"]) for node in nodes if node.get("type") == "TABLE_FUNCTION"}
        text = self._without_semicolon(sql, statements[0]["node"])
        has_summary = any(node.get("type") == "SHOW_REF" for node in nodes)
        parse = self._parses[sql] = _Parse(
            # Version 1 takes SUMMARIZE as a part of another statement only in FROM.
            text=f"from ({text}\n)" if has_summary else text,
            tree=statements[0]["node"],
            parameters={node["identifier"] for node in nodes if node.get("class") == "PARAMETER"},
            table_paths={table_path(node) for node in nodes if node.get("type") == "BASE_TABLE"},
            ctes={fold(cte["key"]) for node in nodes if "cte_map" in node for cte in node["cte_map"]["map"]},
            is_pure=functions <= PURE_TABLE_FUNCTIONS and not has_summary,
        )
        return parse

    def _without_semicolon(self, sql: str, tree: Node) -> str:
        # Only the parser knows which semicolons are in strings and comments.
        for semicolon in re.finditer(r";(?=\s*(?:;|--|/\*|\Z))", sql):
            start = sql[: semicolon.start()]
            if [statement["node"] for statement in self._serialize(start).get("statements", [])] == [tree]:
                return start
        return sql

    def _is_aggregate(self, name: str) -> bool:
        if self._aggregates is None:
            rows = self._execute(
                "select distinct lower(function_name), macro_definition from duckdb_functions()"
                " where function_type in ('aggregate', 'macro')"
            )
            found = {function for function, body in rows if body is None}
            # An aggregate in a macro's own subquery does not reach the rows of its caller.
            calls = [
                (function, set(re.findall(r'(\w+)"?\(', fold(body))))
                for function, body in rows
                if body is not None and not body.startswith("(SELECT ")
            ]
            while more := {function for function, called in calls if called & found} - found:
                found |= more
            self._aggregates = found
        return name in self._aggregates

    def _run(self, query: Any, output: str, temp_dir: str, memory: int) -> None:
        parse = self._parse(query["sql"])
        values = _bound_values(parse, query)
        files = _files_by_table(parse, query)
        _check_columns(parse, query)
        output = os.path.abspath(output)
        self._confine(query, output, os.path.abspath(temp_dir), memory)
        try:
            shapes = self._make_inputs(query, parse)
            for name, file in files.items():
                self._make_side_table(name, file)
            # Binding comes before the rule, so that a misspelt name gets DuckDB's message.
            shape = self._describe(parse.text, values)
            # The same query comes for task after task, and only the paths of its tables change.
            key = json.dumps([{**query, "tables": [table["by"] for table in query["tables"]]}, shapes])
            if key not in self._accepted:
                self._refuse_wide_decimals(query, shapes)
                check_cut(parse.tree, query, self._is_aggregate, Catalog(shapes, partial(self._describe_source, query)))
                self._accepted.add(key)
            self._write(parse, values, shape, output)
        finally:
            if not parse.is_pure:
                self._close()

    def _confine(self, query: Any, output: str, temp_dir: str, memory: int) -> None:
        paths = {output, *(os.path.abspath(path) for table in query["tables"] for path in table["paths"])}
        sandbox = (temp_dir, memory, query["files"], _input_names(query), [*map(os.path.realpath, query["files"])])
        if self._sandbox == sandbox and paths <= self._allowed:
            return
        # A sandbox cannot be changed, so other paths need another database.
        if self._sandbox is not None:
            self._close()
        files = [spelling for name in query["files"] for spelling in (name, os.path.abspath(name))]
        self._sandbox, self._allowed = (), paths
        self._execute(
            "set TimeZone = 'UTC'; set Calendar = 'gregorian';"
            f"set memory_limit = '{int(memory)}B';"
            f"set temp_directory = {literal(temp_dir)};"
            f"set allowed_paths = {_list([*paths, *files])};"
            f"set allowed_directories = {_list([file for file in files if os.path.isdir(file)])};"
            "set enable_external_access = false; set lock_configuration = true"
        )
        self._sandbox = sandbox

    def _make_inputs(self, query: Any, parse: _Parse) -> dict[str, Shape]:
        """Makes a view of each table, which also hides the scan's file names and row numbers."""
        named = {fold(spelling) for path in parse.table_paths for spelling in (path, _last_part(path))}
        has_union = all(fold(table["name"] or "input") != "input" for table in query["tables"])
        needs_all = not parse.is_pure or (has_union and "input" in named)
        shapes = {}
        for table in query["tables"]:
            name = table["name"] or "input"
            if not needs_all and fold(name) not in named:
                continue
            paths = _list([os.path.abspath(path) for path in table["paths"]])
            columns = ", ".join(map(quoted, table["columns"])) or "*"
            scan = _READERS["parquet"].format(paths)
            self._execute(f"create or replace view {quoted(name)} as select {columns} from {scan}")
            shapes[name] = self._describe(f"from {quoted(name)}")
        if needs_all and has_union:
            union = " union all by name ".join(f"from {quoted(name)}" for name in shapes)
            self._execute(f"create or replace view input as {union}")
        return shapes

    def _make_side_table(self, name: str, file: str) -> None:
        if name in self._side_tables:
            return
        found = _TABLE_FILE.fullmatch(file)
        assert found is not None
        extension = fold(found[2])
        # A view of text would guess its types again each time that it is bound.
        kind = "view" if extension == "parquet" else "table"
        self._execute(f"create {kind} {quoted(name)} as from {_READERS[extension].format(literal(file))}")
        self._side_tables.add(name)

    def _refuse_wide_decimals(self, query: Any, shapes: dict[str, Shape]) -> None:
        """DuckDB would read these as DOUBLE, with no warning."""
        for table in query["tables"]:
            if any("DOUBLE" in kind for _, kind in shapes.get(table["name"] or "input", ())):
                schema = f"parquet_schema({literal(os.path.abspath(table['paths'][0]))})"
                for (name,) in self._execute(f"select name from {schema} where precision > {_MOST_DECIMAL_DIGITS}"):
                    raise InvalidStep(
                        f"`{name}` is a decimal of over {_MOST_DECIMAL_DIGITS} digits, which DuckDB would round; "
                        "give it another type in input.schema"
                    )

    def _describe(self, select: str, values: object = None) -> Shape:
        return [(row[0], row[1]) for row in self._execute(f"describe {select}\n", values)]

    def _describe_source(self, query: Any, source: Node) -> Shape | None:
        """Returns the columns of a side table or a file that a part of the parse reads."""
        if (name := source.get("table_name")) and fold(name) in self._side_tables and name == table_path(source):
            return self._describe(f"from {quoted(name)}")
        statement = self._serialize("from t")
        statement["statements"][0]["node"]["from_table"] = source
        # It cannot be bound alone if it uses a column of another table.
        with suppress(self._duckdb.ProgrammingError):
            text = self._execute(f"select json_deserialize_sql({literal(json.dumps(statement))})")[0][0]
            return self._describe(text, _bound_values(self._parse(text), query))
        return None

    def _write(self, parse: _Parse, values: dict[str, str], shape: Shape, output: str) -> None:
        # The query starts on the first line of each statement, so that DuckDB's line numbers are the user's.
        replacements = written_columns(shape, self._database.dtype)
        select = f"select * replace ({replacements}) from ({parse.text}\n)" if replacements else parse.text
        cells = sum(1 + kind.count(", ") for _, kind in shape)
        # Version 1 cannot also end a row group by its size, so it needs room for long strings.
        most_rows = _MOST_GROUP_ROWS // 4 if self._is_version_1 else _MOST_GROUP_ROWS
        rows = max(_LEAST_GROUP_ROWS, min(most_rows, _GROUP_CELLS // cells))
        options = f"format parquet, compression uncompressed, dictionary_size_limit 0, row_group_size {rows}"
        if not self._is_version_1:
            options += ", row_group_size_bytes '16MiB'"
        try:
            self._execute(f"copy ({select}\n) to {literal(output)} ({options}, use_tmp_file false)", values)
        except self._duckdb.ConversionException as error:
            if replacements and re.search(r"INT128 with value .* INT64", str(error)):
                cure = "whole numbers are written as BIGINT, so cast a larger one to DECIMAL(38,0)"
                raise InvalidStep(f"{str(error).splitlines()[0]}; {cure}") from None
            raise


def _list(strings: list[str]) -> str:
    return f"[{', '.join(map(literal, strings))}]"


def _last_part(path: str) -> str:
    return fold(path.rpartition(".")[2])


def _input_names(query: Any) -> set[str]:
    return {"input", *(fold(table["name"] or "input") for table in query["tables"])}


def _bound_values(parse: _Parse, query: Any) -> dict[str, str]:
    values = {f"kmr_{number}": value for number, value in enumerate(query["values"], 1)}
    if not parse.parameters <= values.keys():
        raise InvalidStep("it has a parameter such as ? or $name, which nothing binds; write $(name) for the job's")
    return {name: values[name] for name in parse.parameters}


def _check_columns(parse: _Parse, query: Any) -> None:
    """Refuses a field of JSON that has no type, since DuckDB would compare it as text, and a column with no name."""
    for table in query["tables"]:
        if "" in table["columns"]:
            raise InvalidStep("a column of its input has no name; leave it out with input.columns")
        if untyped := {fold(name) for name in table.get("untyped", ())}:
            named = {fold(name) for node in walk([parse.tree]) for name in node.get("column_names", ())}
            if used := untyped & named:
                raise InvalidStep(f"the field `{min(used)}` has no type; give it one, or Json, in input.schema")


def _files_by_table(parse: _Parse, query: Any) -> dict[str, str]:
    """Returns the job's files that the query may name by their stems, and refuses a name that is no table."""
    inputs = _input_names(query)
    stems: dict[str, list[str]] = {}
    for file in query["files"]:
        if (found := _TABLE_FILE.fullmatch(file)) and fold(found[1]) not in inputs:
            stems.setdefault(fold(found[1]), []).append(file)
    named = set() if parse.is_pure else {stem for stem in stems if stem in fold(parse.text)}
    for path in sorted(parse.table_paths):
        if fold(path) not in stems and os.path.normpath(path).split("/")[0] in query["files"]:
            continue
        name = fold(path) if fold(path) in {*stems, *inputs, *parse.ctes} else _last_part(path)
        if name in stems:
            named.add(name)
        elif name not in inputs and name not in parse.ctes:
            raise InvalidStep(f"there is no table `{path}`; it can read {', '.join(sorted({*inputs, *stems}))}")
    for name in named:
        if len(stems[name]) > 1:
            raise InvalidStep(f"`{name}` could be {' or '.join(stems[name])}; name the file, as in '{stems[name][0]}'")
    return {name: stems[name][0] for name in sorted(named)}
