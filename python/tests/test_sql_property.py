"""A query that is accepted gives DuckDB's answer over the whole tables, however their rows are cut.

`KMR_SQL_SEED` and `KMR_SQL_QUERIES` give a longer search.
"""

import os
import random
from collections import Counter

import duckdb
import pytest
from test_sql_support import CutTables

from kmr._faults import InvalidStep

SEED = int(os.environ.get("KMR_SQL_SEED", "1"))
QUERIES = int(os.environ.get("KMR_SQL_QUERIES", "150"))

TABLES = {"a": ["k", "j", "v"], "b": ["k", "j", "w"], "c": ["id", "j", "v"]}
SIDE_TABLES = {"dim": ["k", "n"], "(from dim)": ["k", "n"], "'dim.csv'": ["k", "n"], "range(3)": ["range"]}
JOINS = ["join"] * 4 + ["left join"] * 2 + ["right join", "full join", "full join", "semi join", "anti join"]


class Generator:
    """Writes queries of whole numbers that have one right answer. Most are near the line between right and wrong."""

    def __init__(self, seed, width):
        self.random = random.Random(seed)
        self.width = max(width, 1)
        self.has_key = width > 0
        self.names = self.tables = 0
        self.ctes = {}

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, items):
        return self.random.choice(items)

    def name(self):
        self.names += 1
        return f"t{self.names}"

    def key(self, columns):
        """Returns what is likely to be the key."""
        parts = [("k", "id"), ("j",)][: self.width]
        likely = [[c for c in columns if c.rpartition(".")[2] in names] for names in parts]
        return [self.pick(found if found and self.chance(0.9) else columns) for found in likely]

    def matching(self, left, right):
        operator = self.pick(["="] * 6 + ["is not distinct from"] * 3 + ["<="])
        terms = [f"{one} {operator} {other}" for one, other in zip(self.key(left), self.key(right))]
        if self.chance(0.2):
            terms.append(f"{self.pick(left + right)} <> 1")
        return self.pick([" and "] * 9 + [" or "]).join(terms)

    def table(self, depth, outer):
        alias = self.name()
        # With no key, little is accepted unless all tables but the first are side tables.
        is_side = self.chance(0.15 if self.has_key or not self.tables else 0.8)
        if depth and self.chance(0.35):
            text, names = self.query(depth - 1, outer if self.chance(0.4) else [])
            text = f"({text})"
        else:
            self.tables += 1
            inputs = self.ctes if self.ctes and self.chance(0.6) else TABLES
            text, names = self.pick(list((SIDE_TABLES if is_side else inputs).items()))
        if text == "c" and self.chance(0.2):
            text, names = "input", ["k", "j", "v", "w", "id"]
        renames = ""
        if self.chance(0.06):
            names = self.random.sample(names, len(names))
            renames = f"({', '.join(names)})"
        return f"{text} {alias}{renames}", [f"{alias}.{name}" for name in names]

    def source(self, depth, outer):
        text, columns = self.table(depth, outer)
        conditions = []
        for _ in range(self.pick([0, 0, 0, 1, 1, 2])):
            right, others = self.table(depth, columns)
            join = self.pick(JOINS)
            if self.chance(0.15):
                text += f" cross join {right}"
                conditions.append(self.matching(columns, others))
            elif self.chance(0.35):
                using = ["k", "j"][: self.width] if self.chance(0.9) else ["j"]
                text += (
                    f" natural {join} {right}" if self.chance(0.1) else f" {join} {right} using ({', '.join(using)})"
                )
                columns = columns + using * 2
            else:
                text += f" {join} {right} on {self.matching(columns, others)}"
            if join not in ("semi join", "anti join"):
                columns = columns + others
        names = Counter(column.rpartition(".")[2] for column in columns)
        return text, columns + [name for name, count in names.items() if count == 1], conditions

    def condition(self, depth, columns):
        if not depth or self.chance(0.3):
            return f"{self.pick(columns)} {self.pick(['> 0', 'is null', 'is not null', '<> 2'])}"
        if self.chance(0.5):
            return f"{self.pick(['', 'not '])}exists ({self.query(depth - 1, columns)[0]})"
        table, others = self.table(depth - 1, [])
        test = f"({', '.join(self.key(columns))}) {self.pick(['in', 'in', 'not in'])}"
        test += f" (select {', '.join(self.key(others))} from {table} where {self.pick(others)} <> 1)"
        return self.pick([test, test, f"({test} or {self.pick(columns)} = 1)", f"({test}) is null"])

    def value(self, depth, columns):
        kind = self.random.random()
        if kind < 0.15:
            return f"coalesce({self.key(columns)[0]}, {self.key(columns)[0]})"
        if kind < 0.3:
            return f"{self.key(columns)[0]} % 2"
        if kind < 0.45:
            return f"count(*) over (partition by {', '.join(self.key(columns))})"
        if kind < 0.6 and depth:
            table, others = self.table(depth - 1, [])
            where = f" where {self.matching(others, columns)}" if self.chance(0.8) else ""
            return f"(select max({self.pick(others if self.chance(0.9) else columns)}) from {table}{where})"
        return self.pick(columns)

    def select(self, depth, outer):
        source, columns, conditions = self.source(depth, outer)
        if outer and self.chance(0.85):
            conditions.append(self.matching(columns, outer))
        if self.chance(0.35):
            conditions.append(self.condition(depth, columns))
        rest = f" from {source}" + (" where " + " and ".join(f"({c})" for c in conditions) if conditions else "")
        key = self.key(columns)
        names = ["k", "j", "v"] if self.chance(0.85) else self.random.sample(["k", "j", "v"], 3)
        kind = self.random.random()
        if kind < 0.15:
            return self.star(columns, rest)
        values = [*key, self.pick(columns)][:2]
        if self.chance(0.2):
            values[0] = self.value(0, columns)
        if kind < (0.5 if self.has_key else 0.25):
            values.append(self.pick(["count(*)", f"sum({self.pick(columns)})", f"wavg({key[0]}, 1)::int"]))
            one, other = values[:2]
            groups = ["all", "1, 2", f"{one}, {other}", f"{names[0]}, {names[1]}", f"{one}, rollup ({other})"]
            groups += [f"cube ({one}, {other})", f"grouping sets (({one}), ({one}, {other}))", f"2, rollup ({one})"]
            if self.chance(0.1):
                values[:2] = ["1", "2"]
            else:
                rest += f" group by {self.pick(groups)}"
        else:
            values.append(self.value(depth, columns))
        if self.chance(0.12):
            rest += f" qualify count(*) over (partition by {', '.join(self.pick([key, names[: self.width]]))}) > 1"
        distinct = self.pick([""] * 8 + ["distinct ", f"distinct on ({self.pick([', '.join(key), 'k, j', '1, 2'])}) "])
        if "on" in distinct or self.chance(0.05):
            rest += " order by 1, 2, 3" + (" limit 2" if self.chance(0.3) else "")
        return f"select {distinct}{', '.join(map('{} as {}'.format, values, names))}{rest}", names

    def star(self, columns, rest):
        table = self.pick([column for column in columns if "." in column]).partition(".")[0]
        is_all = self.chance(0.4)
        names = [c.rpartition(".")[2] for c in columns if is_all or c.startswith(f"{table}.")]
        names = list(dict.fromkeys(names))
        one, other = self.pick(names), self.pick(names)
        option = self.pick(["", "", "exclude", "replace", "rename"]) if one != other else ""
        if option == "exclude":
            names.remove(one)
        details = {"": "", "exclude": f"({one})", "replace": f"({self.pick(columns)} as {one})"}
        detail = details.get(option, f"({one} as {other}, {other} as {one})")
        return (
            f"select {self.pick(['', '', 'distinct'])} {'*' if is_all else f'{table}.*'} {option} {detail}{rest}",
            names,
        )

    def query(self, depth, outer):
        if depth and self.chance(0.15):
            name, (body, names) = self.name(), self.query(depth - 1, [])
            self.ctes[name] = names
            text, names = self.select(depth - 1, outer)
            del self.ctes[name]
            return f"with {name} as {self.pick(['', 'materialized'])} ({body}) {text}", names
        if depth and self.chance(0.2):
            operators = ["union all", "union all", "union", "union all by name", "union by name", "except", "intersect"]
            (left, names), (right, _) = self.select(depth - 1, outer), self.select(depth - 1, outer)
            return f"({left}) {self.pick([*operators, 'except all'])} ({right})", names
        return self.select(depth, outer)


@pytest.mark.parametrize(
    ("width", "least_share"), [(0, 0.12), (1, 0.25), (2, 0.18)], ids=["rows", "one key", "two keys"]
)
def test_a_query_is_refused_or_agrees_with_duckdb(tmp_path, monkeypatch, width, least_share):
    monkeypatch.chdir(tmp_path)
    tables = CutTables(width, SEED)
    valid = accepted = 0
    wrong = []
    for number in range(QUERIES):
        sql, _ = Generator(f"{SEED} {width} {number}", width).query(1 + (number % 3 == 0), [])
        try:
            expected = tables.whole(sql)
        except duckdb.Error:
            continue
        valid += 1
        try:
            actual = tables.cut(sql)
        except InvalidStep:
            continue
        except AssertionError as error:
            wrong.append(f"{error}: {sql}")
            continue
        accepted += 1
        if actual != expected:
            wrong.append(sql)
    print(f"{accepted} of {valid} valid queries were accepted")
    assert not wrong, "\n".join(sorted(wrong, key=len)[:5])
    assert valid > QUERIES / 2
    assert accepted > least_share * valid
