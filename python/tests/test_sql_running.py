"""Tables, parameters, types, errors, memory and the sandbox."""

import gzip
import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from test_sql_support import query, run
from worker import Worker

from kmr import _sql
from kmr._faults import InvalidStep


class Task:
    def __init__(self):
        self.queries = _sql.Queries()
        self.duckdb = duckdb.connect(config={"enable_external_file_cache": False})
        self.tables = [self.table(None, "select range as k, date '2026-01-01' + range::int as day from range(3)")]

    def table(self, name, *selects, folder="."):
        paths = [f"{folder}/{len(os.listdir())}-{index}.parquet" for index in range(len(selects))]
        for select, path in zip(selects, paths):
            self.duckdb.execute(f"copy ({select}) to '{path}' (row_group_size 8192)")
        columns = [row[0] for row in self.duckdb.execute(f"describe {selects[0]}").fetchall()]
        return {"name": name, "by": [], "columns": columns, "paths": paths}

    def rows(self, sql, memory=256 << 20, read="*", **options):
        run(self.queries, query(sql, self.tables, **options), memory=memory)
        return self.duckdb.execute(f"select {read} from 'out.parquet'").fetchall()

    def refusal(self, sql, **options):
        with pytest.raises(InvalidStep, match=r"^the query: ") as refusal:
            self.rows(sql, **options)
        return str(refusal.value)


@pytest.fixture
def task(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return Task()


def link(name, content):
    target = Path(f"../blob-{len(os.listdir())}")
    target.write_bytes(content)
    Path(name).symlink_to(target)
    return name


def test_tables_are_read_in_order_by_any_name(task):
    os.mkdir("k=9")
    odd = task.table('it\'s "odd"', "select 2 as k", "select 1 as k", folder="k=9")
    task.tables = [odd, task.table("other", 'select 3 as k, 4 as "a ""b"')]
    assert task.rows('from "it\'s ""odd"""') == [(2,), (1,)]
    assert task.rows("from input") == [(2, None), (1, None), (3, 4)]
    task.tables[1]["name"] = "input"
    assert task.rows("from input") == [(3, 4)]


def test_a_later_task_sees_its_own_rows(task):
    path = task.tables[0]["paths"][0]
    for number in range(3):
        task.duckdb.execute(f"copy (select {number} as k, 0 as day) to '{path}'")
        assert task.rows("select k from input") == [(number,)]
    task.tables = [task.table(None, "select 7 as k")]
    assert task.rows("select k from input") == [(7,)]
    assert "Permission" in task.refusal(f"from read_parquet('{path}')")


def test_the_jobs_files_are_tables(task):
    files = [
        link("Rates.csv", b"k,n\n1,5\n"),
        link("tabs.tsv.gz", gzip.compress(b"k\tn\n1\t5\n")),
        link("lines.jsonl", b'{"k": 1, "n": 5}\n'),
        link("it's.v2.json", b'[{"k": 1, "n": 5}]'),
        link("same.parquet", Path(task.tables[0]["paths"][0]).read_bytes()),
        link("same.csv", b"k\n1\n"),
        link("input.csv", b"k\n8\n"),
        link("broken.parquet", b"no table"),
    ]
    for table in ("rates", "tabs", "lines", '"it\'s.v2"', "'Rates.csv'", "read_csv('Rates.csv', header = true)"):
        assert task.rows(f"select k, n from input join {table} using (k)", files=files, cut="rows") == [(1, 5)]
    assert task.rows("select count(*) from 'same.parquet'", files=files) == [(3,)]
    assert task.rows("from query_table('lines')", files=files) == [(1, 5)]
    assert "same.parquet or same.csv" in task.refusal("from same", files=files)
    assert "it can read broken, input" in task.refusal("from rate", files=files)
    assert "broken.parquet" in task.refusal("from broken", files=files)


def test_a_damaged_file_of_the_job_fails_once(task):
    files = [link("a.csv.gz", b"not packed" * 9), link("b.csv.zst", b"not packed" * 9), link("c.json", b"{]")]
    for table in "abc":
        task.refusal(f"from {table}", files=files)


def test_values_are_bound_as_strings(task):
    values = ["2026-01-02", "0", "'); drop view input; --", "unused"]
    sql = "select k, $kmr_3 as text from input where day = $kmr_1 and k > $kmr_2 -- $kmr_4"
    assert task.rows(sql, values=values) == [(1, values[2])]
    assert task.rows("select sum(k + $kmr_2::int) as n from input limit $kmr_1", values=["1", "2"]) == [(9,)]
    assert "`$(...)` needs a name" in task.refusal("select $kmr_1", values=values)
    assert "kmr_" not in task.refusal("select k + $kmr_1 as n from input", values=values)
    assert "write $(name)" in task.refusal("select $day")


def test_only_one_select_runs(task):
    assert task.rows("/* ; */ select ';' as a -- ;\n ; /* ; */ ; -- ;") == [(";",)]
    assert task.rows("select 'é;--' as a;\n") == [("é;--",)]
    for sql in (
        "",
        "select 1; select 2",
        "create table t (a int)",
        "set threads = 2",
        "copy input to 'x'",
        "install x",
    ):
        assert "one SELECT" in task.refusal(sql)
    assert len(task.rows("summarize input;")) == 2
    assert "with IN" in task.refusal("pivot input on k using count(*)")
    task.refusal("select 1) to 'x' --")
    task.refusal("with gone as (delete from input returning *) from gone")


def test_a_bad_query_fails_with_duckdbs_message(task):
    assert task.refusal("select 'éééééééééé'\nfrom input a b c\n\n\n\n\n\n\n\n\n").endswith('near "b" (line 2)')
    assert task.refusal("select k,\nmissing from input").endswith("(line 2)")
    assert "Conversion Error" in task.refusal("select ('x' || k)::int as n from input")
    assert "too few" in task.refusal("select error('too few') as n from input")
    for name in ("filename", "file_row_number", "rowid"):
        assert "Binder Error" in task.refusal(f"select {name} from input")


def test_types_lose_nothing(task):
    cases = [
        ("sum(9007199254740993)", "BIGINT", "9007199254740993"),
        ("[{'a b': 1::uhugeint, 'j': '1'::json}]", 'STRUCT("a b" BIGINT, j JSON)[]', "[{'a b': 1, 'j': 1}]"),
        ("map {1::hugeint: [2::hugeint]::hugeint[1]}", "MAP(BIGINT, BIGINT[])", "{1=[2]}"),
        ("(2::hugeint << 64)::decimal(38, 0)", "DECIMAL(38,0)", "36893488147419103232"),
        ("'a'::enum('a', 'b')", "VARCHAR", "a"),
        ("'0101'::bit", "VARCHAR", "0101"),
        ("12::bignum", "VARCHAR", "12"),
        ("'01:02:03+04'::timetz", "VARCHAR", "01:02:03+04"),
        ("'2026-01-01 00:00:00.123456789'::timestamp_ns", "TIMESTAMP_NS", "2026-01-01 00:00:00.123456789"),
        ("'2026-01-01 00:00:00+02'::timestamptz::varchar", "VARCHAR", "2025-12-31 22:00:00+00"),
        ("[interval '14 months 3 days 1.5 seconds']", "INTERVAL[]", "['1 year 2 months 3 days 00:00:01.5']"),
        ("{'a': null, 'b': 1::hugeint}.b", "BIGINT", "1"),
    ]
    for value, kind, text in cases:
        assert task.rows(f"select {value} as x", read="typeof(x), x::varchar") == [(kind, text)]
    assert task.rows("select {'a': null, 'b': 1::hugeint} as x, null as y") == [({"a": None, "b": 1}, None)]
    assert task.rows("select k::hugeint as n from input order by k desc") == [(2,), (1,), (0,)]


def test_what_parquet_cannot_hold_is_refused_with_the_cure(task):
    for value, cure in [
        ("[2::hugeint << 64]", "DECIMAL(38,0)"),
        ("union_value(a := 1)", "cast it to JSON"),
        ("[1::variant]", "cast it to JSON"),
        ("(1, 2)", "name its fields"),
        ("interval 1 microsecond", "epoch()"),
        ("interval '-1' day", "epoch()"),
        ("{'a': map {1: [interval 2000 hour]}}", "epoch()"),
        ("1 as X, 2", "two columns named `x`"),
    ]:
        assert cure in task.refusal(f"select {value} as x")


def test_a_decimal_that_duckdb_would_round_is_refused(task):
    pq.write_table(pa.table({"k": pa.array([[1]], pa.list_(pa.decimal256(50, 2)))}), "wide.parquet")
    task.tables[0].update(columns=["k"], paths=["wide.parquet"])
    assert "over 38 digits" in task.refusal("from input")


def test_no_rows_still_have_columns(task):
    assert task.rows("select k, sum(k) as n from input where k < 0 group by k") == []
    described = task.duckdb.execute("describe from 'out.parquet'").fetchall()
    assert [row[:2] for row in described] == [("k", "BIGINT"), ("n", "BIGINT")]


def test_row_groups_shrink_as_rows_widen(task):
    columns = ", ".join(f"range::tinyint as c{number}" for number in range(1000))
    task.rows(f"select {columns} from (select range % 9 as range from range(5000))", read="count(*)")
    groups = "select max(row_group_num_rows), min(compression) from parquet_metadata('out.parquet')"
    assert task.duckdb.execute(groups).fetchall() == [(2048, "UNCOMPRESSED")]


def test_a_large_sort_spills_and_gives_the_same_bytes(task):
    task.tables = [task.table(None, "select range as k, repeat(hash(range)::varchar, 8) as s from range(400000)")]
    results, progress, spilled, done = set(), set(), [], threading.Event()

    def watch():
        while not done.wait(0.01):
            progress.add(task.queries.progress())
            spilled.extend(Path("spill").glob("*"))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        for _ in range(2):
            assert task.rows("from input order by s", memory=64 << 20, read="count(*)") == [(400000,)]
            results.add(hash(Path("out.parquet").read_bytes()))
    finally:
        done.set()
        watcher.join()
    assert spilled
    assert len(results) == 1
    assert len(progress) > 1


def test_the_machines_faults_may_be_tried_again(task):
    with pytest.raises(MemoryError, match=r"^the query: Out of Memory"):
        task.rows("select list(range) as l from range(50000000)", memory=16 << 20)
    with pytest.raises(OSError, match=r"^the query: IO Error"):
        run(task.queries, query("from input", task.tables), output="gone/out.parquet")


def test_no_other_file_can_be_reached(task):
    Path("../secret.csv").write_text("a\n1\n")
    Path("beside.csv").write_text("a\n1\n")
    files = [link("dim.csv", b"k\n1\n")]
    for path in ("../secret.csv", os.path.abspath("../secret.csv"), "beside.csv", "spill/../beside.csv", "../*"):
        for reader in ("read_csv", "read_text", "glob"):
            assert "Permission" in task.refusal(f"from {reader}('{path}')", files=files)
    assert "Permission" in task.refusal("from query('from ''beside.csv''')")
    # Only some versions call this an error.
    with suppress(InvalidStep):
        task.rows("from enable_logging(storage = 'file', storage_path = '../log')")
    assert not os.path.exists("../log")


def test_no_server_can_be_reached(task):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        task.refusal(f"from read_csv('http://127.0.0.1:{server.getsockname()[1]}/a.csv')")
        with pytest.raises(BlockingIOError):
            server.accept()


def test_the_settings_are_locked_and_python_is_hidden(task):
    names = (
        "lock_configuration",
        "enable_external_access",
        "autoload_known_extensions",
        "autoinstall_known_extensions",
    )
    settings = ", ".join(f"current_setting('{name}')" for name in (*names, "python_enable_replacements", "threads"))
    assert task.rows(f"select {settings}") == [(True, False, False, False, False, 1)]
    assert "does not exist" in task.refusal("from query_table('statement')")


def python(source, path):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([*path, str(Path(_sql.__file__).parent.parent)])}
    return subprocess.run([sys.executable, "-c", source], env=environment, check=True, capture_output=True).stdout


def test_nothing_slow_is_imported(task):
    request = query("select sum(k) as n from input where k > $kmr_1", task.tables, values=["0"])
    source = f"""if True:
        import sys, kmr._sql
        assert kmr._sql.requirements() == [] and "duckdb" not in sys.modules
        queries = kmr._sql.Queries()
        queries.answer({{"check": [{request}]}})
        queries.answer({{"run": {request}, "output": "o", "tempDir": "t", "memory": 1 << 28}})
        print(sorted({{"numpy", "pandas", "pyarrow"}} & set(sys.modules)))"""
    assert python(source, []) == b"[]\n"


@pytest.mark.parametrize("version", ["1.3.2", "2.1.0"])
def test_an_untested_duckdb_is_replaced(tmp_path, version):
    (tmp_path / "duckdb").mkdir()
    (tmp_path / "duckdb" / "__init__.py").write_text("raise SystemExit(1)")
    (tmp_path / f"duckdb-{version}.dist-info").mkdir()
    pin = "2.0.1" if sys.version_info >= (3, 11) else "1.4.5"
    assert python("import kmr._sql; print(*kmr._sql.requirements())", [str(tmp_path)]) == f"duckdb=={pin}\n".encode()


def test_a_host_answers_queries(task, entry, tmp_path):
    worker = Worker(entry, tmp_path / "host", {})
    try:
        assert worker.ask(b"W", {"module": "duckdb", "packages": []}).values == [[]]
        assert worker.ask(b"L", {"protocol": "Sql", "packages": []}).letters == "D"
        task.tables[0]["paths"] = [*map(os.path.abspath, task.tables[0]["paths"])]
        request = query("select k from input where k = 1", task.tables, cut="rows")
        assert worker.ask(b"Q", {"check": [request]}).values == [[["k"]]]
        places = {"output": os.path.abspath("out.parquet"), "tempDir": os.path.abspath("spill"), "memory": 1 << 28}
        assert worker.ask(b"Q", {"run": request, **places}).letters == "AD"
        assert task.duckdb.execute("from 'out.parquet'").fetchall() == [(1,)]
        fault = worker.ask(b"Q", {"run": {**request, "sql": "select kk from input"}, **places}).fault
        assert fault["permanent"]
        assert fault["error"].startswith("the query: Binder Error")
    finally:
        worker.stop()
