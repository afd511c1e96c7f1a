"""Which queries are accepted, what a refusal says, and which columns are read."""

import os

import duckdb
import pytest
from test_sql_support import CutTables, query

from kmr._faults import InvalidStep
from kmr._sql import Queries
from kmr._sql_check import USUAL_AGGREGATES, USUAL_SCALARS

ROW_BY_ROW = [
    "from a",
    "select k, v * 2 as twice, s.upper() as loud from a where v > 0 order by v; -- The end; really.",
    "select k, unnest([v, j]) as x from a",
    "select k, x from a, unnest([v, j]) t(x)",
    "select k, list_sum([v, j])::int as x, list_transform([v], lambda x: x + 1) as y from a",
    "select k from a union all select w from b",
    "select * from a join dim using (k)",
    "select * from dim right join a using (k)",
    "select * from a anti join dim.csv using (k)",
    "select a.*, n from a left join read_csv('dim.csv', header = true) d on a.v = d.k",
    "select a.*, d.k as floor from a asof left join (select distinct k from dim) d on a.v >= d.k",
    "select v / (select max(n) from dim) as share from a where k not in (select n from dim where n = 1)",
    "select k, (select count(*) from dim where dim.k = a.k) as c from a",
    "select k, (select sum(n + v)::int from dim) as c from a",
    "select (select max(v) filter (where n > 1) from dim) as c from a",
    "select (select first(v order by n) from dim) as c from a",
    "with top as (select n, count(*) as c from dim group by n order by n limit 2) from a join top on v = n",
    "with recursive r(i) as (select 0 union all select i + 1 from r where i < 2) from a join r on v = i",
    "with unused as (select count(*) from a) from b",
    "with a as (select k + 1 as k from a) from a",
    "unpivot (select k, j, v from a) on j, v into name n value x",
    "select columns('k|v') + 1 from a",
    "select k, x from a, (values (1), (2)) t(x)",
    "select k, w, id from input",
    "select array_to_string([s, s], '-') as x, k from main.a",
]

BY_KEY = [
    "select * exclude (j) from a join b using (k)",
    "select k, count(*) as n, avg(v) as mean from a group by k having count(*) > 1 order by n desc",
    'select "K" as Customer, sum(v)::int as total from A group by customer',
    "select k, j, round(geomean(v + 1), 3) as g from a group by all",
    "select k, j, count(*) as n from a group by k, rollup (j)",
    "select distinct k, v from a",
    "select distinct on (k) k, v from a order by k, v",
    "from a qualify row_number() over (partition by k order by j, v, s) = 1",
    "select k, v, rank() over w as r from a window w as (partition by k order by v)",
    """with times as (select distinct k, v from a),
       gaps as (select *, v - lag(v) over (partition by k order by v) > 1 as is_new from times),
       numbered as (select *, count_if(is_new) over (partition by k order by v) as visit from gaps)
       select k, visit::int as visit, count(*) as n from numbered group by k, visit""",
    "select b.k, sum(v * w)::int as x from dim, a, b where dim.k = a.j and b.k = a.k and n > 0 group by b.k",
    "select k, n, count(*) as c from dim join a using (k) group by k, n",
    "select d.k, count(*) as c from a join read_csv('dim.csv') d on a.k = d.k group by d.k",
    "select id, count(*) as n from a join c on k = id group by id",
    "select k, count(*) as n from a full join b using (k) group by k",
    "select coalesce(k, id) as x, count(*) as n from a full join c on k = id group by x",
    "select a.k, w, c.v from a left join b on a.k = b.k left join c on b.k = c.id",
    "select k, v, w from a asof join (select distinct k, j, j as w from b) using (k, j)",
    "from a where not exists (select * from b where b.k = a.k and w > v)",
    "from a where k in (select id from c where v > 1) or v = 0",
    "from a o where v = (select max(v) from a where k = o.k)",
    "select k, x from a, lateral (select w as x from b where b.k = a.k order by w limit 1)",
    "select k from a except select id from c",
    "select k from a intersect select k from dim",
    "select k, count(*) as n from (from a union all by name from b) group by k",
    "select x, count(*) as n from (select * exclude (s) rename (k as x) from a) group by x",
    "select x, count(*) as n from a t(x) group by 1",
    "select k, x, count(*) as n from (select unnest([v, j]) as x, k from a) group by all",
    "select k, count(*) as n from (select * from a join c on k = id) group by k",
    "select v, n from a join (select id as k, count(*) as n from c group by k) using (k)",
    "select k from a o where exists (select id as k from c where k = o.k and v > 2)",
    "select k from a o where exists (select id as k from c where id = o.k group by k having count(*) > 3)",
    "select k, count(*) as n from (a join b using (k)) t group by k",
    "select k % 2 as k, count(*) as n from a group by k",
]

REFUSED_ROW_BY_ROW = [
    ("select count(*) from a", "count() with no GROUP BY"),
    ("select k, sum(v) from a group by k", "GROUP BY"),
    ("select distinct k from a", "DISTINCT"),
    ("select row_number() over () from a", "row_number()"),
    ("select 1 from a order by max(v)", "max()"),
    ("select 1 from a having true", "HAVING"),
    ("select geomean(v) from a", "geomean()"),
    ("select json_group_structure(s) from a", "json_group_structure()"),
    ("select v.wavg(j) from a", "wavg()"),
    ("select percentile_cont(0.5) within group (order by v) from a", "with no GROUP BY"),
    ("select (select sum(v)) from a", "outer query"),
    ("select (select max(a.v) from dim) from a", "outer query"),
    ("select (select max(v) from dim) from a", "outer query"),
    ("select (with t as (select sum(v)) from t) from a", "outer query"),
    ("select (select max(list_transform([v], lambda n: n)) from dim) from a", "outer query"),
    ("from a limit 1", "LIMIT"),
    ("from a limit 10%", "LIMIT"),
    ("from a offset 1", "OFFSET"),
    ("from a using sample 1", "sample"),
    ("from a tablesample 10%", "sample"),
    ("from a, (from dim where random() < 0.5)", "random()"),
    ("select stats(v) from a", "stats()"),
    ("select 1", "reads no input"),
    ("select k from a union all select 1", "reads no input"),
    ("select k from a union select k from b", "UNION without ALL"),
    ("select w from a join b using (k)", "join of inputs"),
    ("from dim left join a using (k)", "side table"),
    ("from a full join dim using (k)", "side table"),
    ("from dim semi join a using (k)", "side table"),
    ("from dim asof join a using (k)", "side table"),
    ("select v from a positional join dim", "POSITIONAL"),
    ("from dim where k in (select k from a)", "IN over an input"),
    ("from a where v > (select avg(v) from a group by k)", "GROUP BY"),
    ("from a pivot (sum(v) for j in (1, 2))", "PIVOT"),
    ("with recursive r as (select k from a union select k from r) from r", "recursive"),
    ("from query('select count(*) from a')", "query()"),
    ("from query_table('a')", "query_table()"),
    ("from histogram(a, v)", "histogram()"),
    ("summarize a", "SUMMARIZE"),
    ("from a, read_parquet('a0.parquet')", "job's `files`"),
    ("from a, 'a0.parquet'", "no table"),
    ("with x as (from a), a as (from dim) from x", "before the CTE"),
]

REFUSED_BY_KEY = [
    ("select j, count(*) from a group by j", "add `k` to the grouping"),
    ("select k % 2, count(*) from a group by all", "GROUP BY ALL"),
    ("select k, count(*) from a group by rollup (k)", "every grouping set"),
    ("select k, count(*) from (select v as k from a) group by k", "GROUP BY"),
    ("select k, count(*) from (select * replace (v as k) from a) group by k", "GROUP BY"),
    ("select k, count(*) from (select v as k, k from a) group by k", "GROUP BY"),
    ("select k, count(*) from (select unnest({'k': v}), k from a) group by k", "GROUP BY"),
    ("select k, count(*) from a t(j, k) group by k", "GROUP BY"),
    ("select k, count(*) from input group by k", "GROUP BY"),
    ("select a.k, count(*) from (select {'k': v} as a from a) t group by a.k", "GROUP BY"),
    ("select distinct id from (select id from a join c on k = id group by k, rollup (id))", "DISTINCT"),
    ("select distinct k::varchar collate nocase from a", "DISTINCT"),
    ("select distinct on (k) v as k from a", "DISTINCT ON"),
    ("select distinct on (k) columns('k') % 2 from a", "DISTINCT ON"),
    ("select sum(v) over (partition by j) from a", "add `k` to its PARTITION BY"),
    ("select b.k, count(*) from a left join b using (k) group by b.k", "GROUP BY"),
    ("select d.k, count(*) from a join (select k::float as k from dim) d on a.k = d.k group by d.k", "GROUP BY"),
    ("select v from a join b using (j)", "join them on equal `k`"),
    ("select v from a join b on a.k = b.k or v = w", "join of inputs"),
    ("select v from a left join b on true where a.k = b.k", "LEFT JOIN of inputs"),
    ("select v from a asof join b using (j, k)", "ASOF JOIN of inputs"),
    ("select w from a left join b using (k) join c on b.k is not distinct from id", "join of inputs"),
    ("from a where k not in (select k from b)", "NOT EXISTS"),
    ("select k in (select k from b) from a", "IN as a value"),
    ("from a where k > any (select k from b)", "subquery"),
    ("from a where exists (from b where k = k)", "subquery"),
    ("from a where exists (select 1 as k from c where id = k)", "subquery"),
    ("select k, v from a union select w, k from b", "UNION without ALL"),
    ("select k from dim except select k from a", "reads no input"),
    ("select k, count(*) from a group by k order by 2 limit 3", "one reducer"),
]


@pytest.fixture(scope="module")
def cuts(tmp_path_factory):
    made = {}

    def tables(width):
        if width not in made:
            folder = tmp_path_factory.mktemp("tables")
            os.chdir(folder)
            made[width] = folder, CutTables(width, seed=1)
        os.chdir(made[width][0])
        return made[width][1]

    start = os.getcwd()
    yield tables
    os.chdir(start)


@pytest.mark.parametrize(("width", "sql"), [(0, sql) for sql in ROW_BY_ROW] + [(1, sql) for sql in BY_KEY])
def test_what_people_write_is_accepted_and_right(cuts, width, sql):
    assert cuts(width).cut(sql) == cuts(width).whole(sql)


@pytest.mark.parametrize(
    ("width", "sql", "words"),
    [(0, *case) for case in REFUSED_ROW_BY_ROW]
    + [(1, *case) for case in REFUSED_BY_KEY]
    + [
        (2, "select k, count(*) from a group by k", "`k`, `j`"),
        (2, "from a join b on a.k = b.j and a.j = b.k", "join"),
    ],
)
def test_a_refusal_names_the_construct(cuts, width, sql, words):
    with pytest.raises(InvalidStep, match=r"^the query: ") as refusal:
        cuts(width).cut(sql)
    assert words in str(refusal.value)


@pytest.fixture(scope="module")
def queries():
    return Queries()


def check(queries, sql, by=(), cut="none", **options):
    return queries.answer({"check": [query(sql, [{"name": None, "by": list(by)}], cut, ["dim.csv"], **options)]})[0]


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        ({"cut": "rows", "is_reducer": False}, "move it to a reducer with shuffle.by"),
        ({"cut": "rows"}, "set shuffle.by, or reduce.tasks: 1"),
        ({"cut": "groups", "by": ["day"]}, "group by `day`; move it to a later stage with no shuffle.by"),
    ],
)
def test_the_cure_suits_the_step(queries, options, cure):
    with pytest.raises(InvalidStep, match="`partial: true`") as refusal:
        check(queries, "select count(*) from input", **options)
    assert cure in str(refusal.value)


@pytest.mark.parametrize(
    ("sql", "needed"),
    [
        ("select count(*) from input", []),
        ("select K, s.f, t.upper() from input where v > 0 order by all", ["K", "f", "s", "t", "v"]),
        ("select * from (select k from input) join dim using (j)", ["j", "k"]),
        ("select dim.*, s.* from input, dim", ["dim", "s"]),
        ("from dim where exists (select * from input where v = n)", ["n", "v"]),
        ("from input", None),
        ("select k from (from input)", None),
        ("select i.* from input i", None),
        ("select max(columns('a.*')) from input", None),
        ("select #2 from input", None),
        ("select k from input natural join dim", None),
        ("select x from input t(x)", None),
        ("select to_json(i) from input i", None),
        ("select i.to_json() from input i", None),
        ("select n from input unpivot (x for n in (a, b))", None),
        ("select k from query_table('input')", None),
        ("summarize input", None),
    ],
)
def test_only_the_named_columns_are_needed(queries, sql, needed):
    assert check(queries, sql) == needed


def test_the_usual_functions_are_what_duckdb_says(queries):
    assert all(map(queries._is_aggregate, USUAL_AGGREGATES))
    assert not any(map(queries._is_aggregate, USUAL_SCALARS))


def test_a_macro_counts_as_an_aggregate_just_when_it_is_one(queries):
    database = duckdb.connect()
    macros = "select function_name, len(parameters) from duckdb_functions() where function_type = 'macro'"
    tried = 0
    for name, count in database.execute(macros).fetchall():
        call = f'"{name}"({", ".join(["x"] * count)})'
        for value in ("1", "'1'", "[1]"):
            try:
                plan = database.execute(f"describe select {call}, y from (select {value} as x, 1 as y)").fetchall()
            except duckdb.Error as error:
                if "GROUP BY" not in str(error):
                    continue
                plan = None
            assert queries._is_aggregate(name) == (plan is None), name
            tried += 1
            break
    assert tried > 80


@pytest.mark.parametrize("place", ["class", "from_table", "modifiers"])
def test_an_unknown_kind_of_node_is_refused(place):
    queries = Queries()
    sql = "select k from input order by k"
    tree = queries._parse(sql).tree
    if place == "class":
        tree["select_list"][0]["class"] = "NOVEL"
    else:
        (tree[place][0] if place == "modifiers" else tree[place])["type"] = "NOVEL"
    with pytest.raises(InvalidStep, match="NOVEL may depend"):
        check(queries, sql, cut="rows")


def test_a_long_query_is_checked(queries):
    assert check(queries, " union all ".join(["select k from input"] * 300), cut="rows") == ["k"]
