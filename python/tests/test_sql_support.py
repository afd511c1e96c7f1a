"""Small tables that are cut into tasks, for the other tests of queries."""

import random
from collections import Counter
from contextlib import suppress
from pathlib import Path

import duckdb

from kmr._faults import InvalidStep
from kmr._sql import Queries

TASKS = 3
MEMORY = 256 << 20
COLUMNS = {
    "a": {"k": "int", "j": "int", "v": "int", "s": "varchar"},
    "b": {"k": "bigint", "j": "int", "w": "int"},
    "c": {"id": "int", "j": "int", "v": "int"},
}


def query(sql, tables, cut="none", files=(), values=(), is_reducer=True):
    options = {"cut": cut, "files": list(files), "values": list(values), "isReducer": is_reducer}
    return {"name": "the query", "sql": sql, "tables": tables, **options}


def run(queries, request, output="out.parquet", memory=MEMORY):
    assert queries.answer({"run": request, "output": output, "tempDir": "spill", "memory": memory}) is None
    return output


class CutTables:
    """Writes the tables `a`, `b` and `c` in the working directory, cut by their first `width` columns or at random."""

    def __init__(self, width, seed):
        self.width = width
        self.duckdb = duckdb.connect(config={"threads": 1, "enable_external_file_cache": False})
        self.hosts = [Queries() for _ in range(TASKS)]
        chance = random.Random(seed)
        places = {}
        for name, columns in COLUMNS.items():
            self.duckdb.execute(f"create table all_{name} ({', '.join(map(' '.join, columns.items()))}, task int)")
            rows = []
            for _ in range(14):
                row = [chance.choice(["null", "0", "1", "2", "3"]) for _ in columns]
                task = places.setdefault(tuple(row[:width]), len(places) % TASKS) if width else chance.randrange(TASKS)
                rows.append(f"({', '.join(row)}, {task})")
            self.duckdb.execute(f"insert into all_{name} values {', '.join(rows)}")
            self.duckdb.execute(f"create view {name} as select * exclude (task) from all_{name}")
            for task in range(TASKS):
                rows = f"select * exclude (task) from all_{name} where task = {task}"
                self.duckdb.execute(f"copy ({rows}) to '{name}{task}.parquet'")
        self.duckdb.execute("create view input as from a union all by name from b union all by name from c")
        Path("dim.csv").write_text("k,n\n0,1\n1,1\n1,2\n,3\n7,\n")
        self.duckdb.execute("create table dim as from 'dim.csv'")

    def request(self, sql):
        tables = [{"name": name, "by": list(columns)[: self.width]} for name, columns in COLUMNS.items()]
        return query(sql, tables, "groups" if self.width else "rows", ["dim.csv"])

    def whole(self, sql):
        return Counter(map(repr, self.duckdb.execute(sql).fetchall()))

    def check(self, sql):
        return self.hosts[0].answer({"check": [self.request(sql)]})[0]

    def cut(self, sql):
        """Returns the rows of all tasks, which get only the columns that the check asks for."""
        try:
            needed = self.check(sql)
        except InvalidStep:
            with suppress(InvalidStep):
                self._run(sql, 0, None)
                raise AssertionError("the check refused a query that can run") from None
            raise
        outputs = [self._run(sql, task, needed) for task in range(TASKS)]
        return self.whole(f"from read_parquet({outputs})")

    def _run(self, sql, task, needed):
        request = self.request(sql)
        for table in request["tables"]:
            wanted = {name.lower() for name in [*table["by"], *(needed or ())]}
            columns = [name for name in COLUMNS[table["name"]] if needed is None or name in wanted]
            table.update(columns=columns or ["j"], paths=[f"{table['name']}{task}.parquet"])
        try:
            return run(self.hosts[task], request, f"out{task}.parquet")
        except InvalidStep as error:
            assert "Binder Error" not in str(error), str(error)
            raise
