//! Jobs with no step keep the types and values that pyarrow and DuckDB wrote.

use serde_json::json;

use super::{columns::planned, csv, job, lines, output_of, parquet, python, to, with, write_parquet};
use crate::folder::{Folder, Outcome};

/// Takes a table with the columns `id` and `part` along each way that rows can go, to a folder for each.
fn copy_in_every_way(folder: &Folder, input: &str) {
    let output = |path: &str| json!({"path": path, "format": "Parquet"});
    let stages = json!([
        {"name": "copied", "input": parquet(input), "output": output("copied")},
        {
            "name": "shuffled", "input": parquet(input), "shuffle": {"by": ["id"]}, "reduce": {"tasks": 3},
            "output": output("shuffled"),
        },
        {"name": "result", "input": {"stage": "shuffled"}, "output": output("result")},
        {
            "name": "sorted", "input": {"stage": "copied"}, "shuffle": {"orderBy": ["id desc"]},
            "output": output("sorted"),
        },
        {"name": "cut", "input": parquet(input), "output": with(output("cut"), json!({"partitionBy": ["part"]}))},
    ]);
    job(folder, json!({"stages": stages})).succeeds();
}

const EVERY_TYPE_IN_PYARROW: &str = r#"
    import datetime as dt, uuid
    from decimal import Decimal
    import pyarrow as pa, pyarrow.parquet as pq

    point = pa.struct([("x", pa.float64()), ("a b", pa.list_(pa.string()))])
    columns = {
        "id": (pa.int64(), [1, 2, 3]),
        "part": (pa.string(), ["a", "b", "a"]),
        "boolean": (pa.bool_(), [True, False, None]),
        "string": (pa.string(), ["", 'é\n\t"😀', None]),
        "binary": (pa.binary(), [b"", b"\xff\0", None]),
        "fixed": (pa.binary(3), [b"abc", b"\0\0\0", None]),
        "uuid": (pa.uuid(), [uuid.UUID(int=7).bytes, b"\xff" * 16, None]),
        "json": (pa.json_(), ['{"a":[1]}', '"text"', None]),
        "null": (pa.null(), [None] * 3),
        "half": (pa.float16(), [1.5, -0.25, None]),
        "float": (pa.float32(), [0.1, float("-inf"), None]),
        "double": (pa.float64(), [5e-324, -0.0, float("nan")]),
        "date": (pa.date32(), [dt.date(1, 1, 1), dt.date(9999, 12, 31), None]),
        "time_ms": (pa.time32("ms"), [0, 86_399_999, None]),
        "time_us": (pa.time64("us"), [0, 86_399_999_999, None]),
        "time_ns": (pa.time64("ns"), [1000, 86_399_999_999_000, None]),
        "list": (pa.list_(pa.int32()), [[], [1, None], None]),
        "lists": (pa.list_(pa.list_(pa.string())), [[[], None, ["a", None]], [], None]),
        "struct": (point, [{"x": 1.5, "a b": []}, {"x": None, "a b": None}, None]),
        "structs": (pa.list_(point), [[None, {"x": 0.0, "a b": ["b"]}], [], None]),
        "map": (pa.map_(pa.string(), pa.decimal128(5, 2)), [[("b", Decimal("1.50")), ("a", None)], [], None]),
        "maps": (pa.map_(pa.int32(), pa.list_(pa.timestamp("ms", "UTC"))), [[(1, [5, None])], [(2, None)], None]),
    }
    for bits in 8, 16, 32, 64:
        columns[f"int{bits}"] = getattr(pa, f"int{bits}")(), [-(2 ** (bits - 1)), 2 ** (bits - 1) - 1, None]
        columns[f"uint{bits}"] = getattr(pa, f"uint{bits}")(), [0, 2**bits - 1, None]
    for digits in 1, 9, 10, 18, 19, 38, 39, 76:
        kind = (pa.decimal128 if digits <= 38 else pa.decimal256)(digits, 1)
        columns[f"decimal{digits}"] = kind, [Decimal(f"-{'9' * digits}e-1"), Decimal("0.1"), None]
    for unit in "ms", "us", "ns":
        for number, zone in enumerate([None, "UTC", "Europe/Paris", "+05:30"]):
            columns[f"at_{unit}_{number}"] = pa.timestamp(unit, zone), [-1, 1_769_817_600_001, None]
    for unit in "s", "ms", "us", "ns":
        columns[f"for_{unit}"] = pa.duration(unit), [-1, 90_001, None]

    table = pa.table({name: pa.array(values, kind) for name, (kind, values) in columns.items()})
    pq.write_table(table, "in.parquet", row_group_size=2)
    pq.write_table(table.slice(0, 0), "empty.parquet")
"#;

/// NaN is unequal to itself and 0 is equal to -0, so floats are compared as text.
const SAME_IN_PYARROW: &str = r#"
    import pyarrow as pa, pyarrow.parquet as pq

    def assert_same(path, wanted):
        table = pq.read_table(path).sort_by("id")
        if path == "cut":
            table = table.drop_columns("part").add_column(1, "part", table["part"].cast(pa.string()))
        assert table.column_names == wanted.column_names, (path, table.column_names)
        differences = []
        for name in wanted.column_names:
            got, expected = table[name], wanted[name]
            is_same = repr(got.to_pylist()) == repr(expected.to_pylist()) if name == "double" else got == expected
            if got.type != expected.type or not is_same:
                differences.append((name, got.type, expected.type, str(got), str(expected)))
        assert not differences, (path, differences)
"#;

#[test]
fn pyarrow_reads_back_what_it_wrote_after_a_shuffle_a_result_partitions_and_an_arrow_step() {
    let folder = Folder::new();
    python(&folder, EVERY_TYPE_IN_PYARROW);
    copy_in_every_way(&folder, "in.parquet");
    let map = json!({"python": "job.py:same", "protocol": "Arrow"});
    let spec = json!({"input": parquet("in.parquet"), "map": map, "output": to("Parquet")});
    job(folder.write("job.py", "def same(batch):\n    return batch\n"), spec).succeeds();
    let check = r#"
    for path in "copied", "shuffled", "result", "sorted", "cut", "out":
        assert_same(path, pq.read_table("in.parquet"))
    "#;
    python(&folder, &format!("{SAME_IN_PYARROW}{check}"));
}

#[test]
fn an_empty_table_keeps_its_columns() {
    let folder = Folder::new();
    python(&folder, EVERY_TYPE_IN_PYARROW);
    copy_in_every_way(&folder, "empty.parquet");
    let check = r#"
    for path in "copied", "shuffled", "result", "sorted":
        assert_same(path, pq.read_table("empty.parquet"))
    "#;
    python(&folder, &format!("{SAME_IN_PYARROW}{check}"));
    assert_eq!(output_of(folder.write("in", "a,b\n"), json!({"input": csv("in", &[]), "output": to("Csv")})), "a,b\n");
}

#[test]
fn every_type_comes_back_from_csv_and_json_lines_with_the_schema_that_plan_prints() {
    let folder = Folder::new();
    python(&folder, EVERY_TYPE_IN_PYARROW);
    let columns = planned(&folder, parquet("in.parquet"));
    let columns = Vec::from_iter(columns.iter().map(String::as_str));
    for format in ["Csv", "JsonLines"] {
        job(&folder, json!({"input": parquet("in.parquet"), "output": to(format)})).succeeds();
        let input = with(csv("out", &columns), to(format));
        job(&folder, json!({"input": input, "output": {"path": format, "format": "Parquet"}})).succeeds();
    }
    let check = r#"
    assert_same("JsonLines", pq.read_table("in.parquet"))
    assert_same("Csv", pq.read_table("in.parquet"))
    "#;
    python(&folder, &format!("{SAME_IN_PYARROW}{check}"));
}

#[test]
fn duckdb_reads_back_what_it_wrote_after_a_shuffle_a_result_partitions_and_a_query() {
    let folder = Folder::new();
    python(
        &folder,
        r#"
        import duckdb
        duckdb.sql("""copy (
            select 1 as id, 'a' as part, true as yes, (-128)::tinyint as tiny, 18446744073709551615::ubigint as large,
                'nan'::double as nan, 0.1::float as small, 1.5::decimal(4, 1) as d4, -1.25::decimal(9, 2) as d9,
                1.125::decimal(18, 3) as d18, '-9999999999999999999999999999.9999999999'::decimal(38, 10) as d38,
                date '12026-01-31' as far, time '03:04:05.678901' as clock,
                timestamp '1969-12-31 23:59:59.999999' as naive,
                timestamptz '2026-01-31 12:00:00+02' as zoned, timestamp_ns '2026-01-31 00:00:00.123456789' as nanos,
                interval '14 months 3 days 1.5 seconds' as span, uuid '3f2b8c1e-7a44-4d09-9b1c-5e6f70812a3d' as tag,
                unhex('FF00') as bytes, '{"a": [1, null]}'::json as document, []::int[] as nothing,
                [[1, null], [], null] as lists, {'x': 1.5, 'tags': ['a'], 'deep': {'day': date '2026-01-31'}} as point,
                map {'b': [1], 'a': null} as pairs, [uuid '3f2b8c1e-7a44-4d09-9b1c-5e6f70812a3d'] as tags,
                {'span': interval 1 day, 'document': '[1]'::json} as wrapped
            union all by name select 2 as id, 'b' as part
        ) to 'in.parquet'""")
        "#,
    );
    copy_in_every_way(&folder, "in.parquet");
    let map = json!({"sql": "select * from input"});
    job(&folder, json!({"input": parquet("in.parquet"), "map": map, "output": to("Parquet")})).succeeds();
    python(
        &folder,
        r#"
        import duckdb
        def read(path):
            table = duckdb.sql(f"from read_parquet('{path}') order by id")
            values = zip(*table.select("columns(*)::varchar").fetchall())
            return dict(zip(table.columns, zip(map(str, table.types), values)))
        wanted = read("in.parquet")
        for path in "copied", "shuffled", "result", "sorted", "cut", "out":
            got = read(f"{path}/**/*.parquet")
            assert got == wanted, (path, set(got.items()) ^ set(wanted.items()))
        "#,
    );
}

#[test]
fn dictionaries_views_and_large_types_become_plain() {
    let folder = Folder::new();
    python(
        &folder,
        r#"
        import pyarrow as pa, pyarrow.parquet as pq
        pq.write_table(pa.table({
            "coded": pa.array(["a"]).dictionary_encode(),
            "large": pa.array(["b"], pa.large_string()),
            "view": pa.array(["c"], pa.string_view()),
            "many": pa.array([[1]], pa.large_list(pa.int8())),
            "narrow": pa.array([1], pa.decimal32(5, 2)),
        }), "in")
        "#,
    );
    let wanted = ["coded String", "large String", "view String", "many List<Int8>", "narrow Decimal(5, 2)"];
    assert_eq!(planned(&folder, parquet("in")), wanted);
    let written = output_of(&folder, json!({"input": parquet("in"), "output": to("Csv")}));
    assert_eq!(written, "coded,large,view,many,narrow\na,b,c,[1],1.00\n");
}

#[test]
fn small_files_are_compacted_into_one_row_group_with_statistics() {
    let folder = Folder::new();
    let text = lines("id,name,amount", 200, |id| format!("{id},n{id:03},{}", if id % 4 == 0 { "" } else { "-1.25" }));
    write_parquet(&folder, "whole", &["id Int32", "amount Decimal(12, 2)"], &text);
    let output = json!({"path": "small", "format": "Parquet", "maxRowsPerFile": 10});
    job(&folder, json!({"input": parquet("whole"), "output": output})).succeeds();
    assert_eq!(folder.parts("small").len(), 20);

    job(&folder, json!({"input": parquet("small"), "output": to("Parquet")})).succeeds();
    assert_eq!(folder.names("out"), ["_SUCCESS", "part-00000.parquet"]);
    let found = python(
        &folder,
        r#"
        import pyarrow.parquet as pq
        file = pq.ParquetFile("out/part-00000.parquet")
        print(file.num_row_groups, file.metadata.num_rows)
        for number, kind in enumerate(file.schema_arrow.types):
            statistics = file.metadata.row_group(0).column(number).statistics
            print(kind, statistics.min, statistics.max, statistics.null_count)
        "#,
    );
    assert_eq!(found, "1 200\nint32 0 199 0\nstring n000 n199 0\ndecimal128(12, 2) -1.25 -1.25 50\n");
}
