//! Tables and queries. `cargo test` has all that needs no cluster.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use crate::harness::{Background, Fault, Run, Test, manifest, mc, merged, pyarrow, resources, setting};

/// Serves the pinned DuckDB. Returns the server, and the variables that send pip to it.
fn duckdb_index() -> (Background, Value) {
    let host = setting("E2E_HOST_ADDRESS");
    let mut python = Command::new("python3");
    python.args(["-u", "-m", "http.server", "0", "--bind", &host, "--directory", &setting("E2E_WHEELS")]);
    let mut server = Background(python.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let mut greeting = String::new();
    BufReader::new(server.0.stdout.as_mut().unwrap()).read_line(&mut greeting).unwrap();
    let url = greeting.split(['(', ')']).nth(1).unwrap_or_else(|| panic!("no URL in {greeting:?}"));
    (server, json!([{"name": "PIP_INDEX_URL", "value": url}, {"name": "PIP_TRUSTED_HOST", "value": host}]))
}

fn download(test: &Test, name: &str, folder: &Path) {
    mc().args(["mirror", &test.bucket.path(name)]).arg(folder.join(name)).run();
}

/// The last 10 customers of the orders are unknown.
const JOIN_DATA: &str = r#"
import decimal, pyarrow as pa, pyarrow.parquet as pq
countries = ["DE", "a/b é", None]
orders = [{"id": n, "customer": n % 110, "amount": decimal.Decimal(n) / 100} for n in range(20_000)]
"#;

const WRITE_JOIN: &str = r#"
schema = pa.schema({"id": pa.int64(), "customer": pa.int32(), "amount": pa.decimal128(12, 2)})
for half in 0, 1:
    pq.write_table(pa.Table.from_pylist(orders[half::2], schema), f"orders-{half}.parquet")
rows = [f'{n},"Name, {n}",{countries[n % 3] or ""}\n' for n in range(100)]
rows[50:50] = ["seven,Not a number,DE\n", "7,Too,many,fields\n"]
with open("customers.csv", "w", encoding="utf-8") as file:
    file.writelines(["number,name,country\n", *rows])
"#;

const CHECK_JOIN: &str = r#"
import pyarrow.dataset as ds
table = ds.dataset("out", partitioning="hive").to_table().sort_by("id")
expected = [
    {"id": row["id"], "amount": row["amount"], "name": f"Name, {customer}", "country": countries[customer % 3]}
    for row in orders if (customer := row["customer"]) < 100 and row["amount"] >= 1
]
print(*table.schema.types, table.num_rows, table.to_pylist() == expected or table.slice(0, 5).to_pylist())
"#;

#[test]
fn a_query_joins_parquet_with_csv_in_a_duckdb_that_kmr_installs() {
    let test = Test::start();
    let folder = tempfile::tempdir().unwrap();
    pyarrow(folder.path(), &format!("{JOIN_DATA}{WRITE_JOIN}"));
    test.bucket.upload(folder.path(), "in");
    let (_index, env) = duckdb_index();
    let step = json!({"resources": resources("512Mi"), "env": env, "parallelism": 1});
    let orders = json!({
        "name": "orders", "paths": [test.bucket.url("in/*.parquet")], "format": "Parquet", "maxFilesPerSplit": 1,
        "map": {"sql": "select id, customer, amount from input where amount >= $(least)"},
    });
    let customers = json!({
        "name": "customers", "paths": [test.bucket.url("in/customers.csv")], "format": "Csv",
        "schema": [{"name": "number", "type": "Int64"}], "maxBadRecords": 2, "by": ["number"],
    });
    let join = "select id, amount, name, country from orders join customers on customer = number";
    let spec = json!({
        "parameters": {"least": "1"},
        "inputs": [orders, customers],
        "map": step,
        "shuffle": {"by": ["customer"]},
        // A pod with other resources cannot have been a mapper.
        "reduce": merged(step.clone(), json!({"sql": join, "tasks": 2, "resources": resources("384Mi")})),
        "output": {"path": test.bucket.url("out"), "format": "Parquet", "partitionBy": ["country"]},
    });
    let job = test.submit("job", spec);
    job.succeeds();
    job.assert_no_attempt_failed();
    assert!(!job.pods("map").is_empty() && !job.pods("reduce").is_empty());

    download(&test, "out", folder.path());
    let found = pyarrow(folder.path(), &format!("{JOIN_DATA}{CHECK_JOIN}"));
    assert_eq!(found, "int64 decimal128(12, 2) string string 18090 True\n");
    let files = fs::read_dir(folder.path().join("out/_rejected")).unwrap();
    let rejected = String::from_iter(files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()));
    let lines = rejected.lines().map(|row| serde_json::from_str::<Value>(row).unwrap()["line"].clone());
    assert_eq!(Vec::from_iter(lines), [52, 53], "{rejected}");
    assert_eq!(test.bucket.json("out/_SUCCESS")["counters"]["Task"]["REJECTED_RECORDS"], 2);
}

/// Rows of about 130 bytes, most with low scores, and two partitions of an older table.
const WRITE_SORT: &str = r#"
import os, pyarrow as pa, pyarrow.parquet as pq
ids = range(1_200_000)
table = pa.table({
    "id": ids, "score": [(n * 7919 % 1009) ** 3 for n in ids], "day": [n % 50 for n in ids],
    "note": [f"{n:0100}" for n in ids],
})
for name in "in", "days/day=1", "days/day=2":
    os.makedirs(name)
pq.write_table(table, "in/rows.parquet", row_group_size=50_000)
for day in 1, 2:
    pq.write_table(table.drop_columns("day").slice(0, 1), f"days/day={day}/old.parquet")
"#;

const CHECK_SORT: &str = r#"
import glob, pyarrow as pa, pyarrow.compute as pc, pyarrow.parquet as pq
expected = pq.read_table("in").sort_by([("score", "descending"), ("id", "ascending")])
parts = [pq.read_table(name) for name in sorted(glob.glob("sorted/part-*"))]
sizes = [part.num_rows for part in parts]
print(len(parts), max(sizes) < 1.25 * min(sizes) or sizes, pa.concat_tables(parts).equals(expected))
day = expected.filter(pc.field("day") == 1).drop_columns("day")
print(pq.read_table("days/day=1", partitioning=None).sort_by("id").equals(day.sort_by("id")))
"#;

#[test]
fn a_table_is_sorted_into_even_parts_in_128_mi_despite_a_lost_app_master() {
    let test = Test::start();
    let [folder, results] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    pyarrow(folder.path(), WRITE_SORT);
    for name in ["in", "days"] {
        test.bucket.upload(&folder.path().join(name), name);
    }
    let sort = json!({
        "name": "sort",
        "input": {"paths": [test.bucket.url("in")], "format": "Parquet"},
        "shuffle": {"orderBy": ["score desc", "id"], "partitioner": "TotalOrder"},
        "reduce": {"tasks": 3},
        "output": {"path": test.bucket.url("sorted"), "format": "Parquet"},
    });
    let days = json!({
        "path": test.bucket.url("days"), "format": "Parquet",
        "partitionBy": ["day"], "partitions": {"day": ["1"]}, "outside": "Drop",
    });
    // A held attempt would look like a straggler.
    let step = json!({"resources": resources("128Mi"), "parallelism": 1, "speculative": false});
    let stages = json!([sort, {"name": "day", "input": {"stage": "sort"}, "output": days}]);
    let last_part = test
        .proxy
        .inject(Fault::Hold, |request| request.method == "PUT" && request.path.contains("/sorted/part-00002"));
    let job = test.submit("job", json!({"map": step, "reduce": step, "stages": stages}));
    job.wait_until("the last reducer to write", |_| last_part.holding() > 0);
    test.delete_pod(&job.app_master().name);
    last_part.lift();
    job.succeeds();
    job.assert_no_attempt_failed();
    assert_eq!(job.lost_app_masters(), (0, 1));
    let counters = &test.bucket.json("sorted/_SUCCESS")["counters"]["Task"];
    assert!(counters["SPILLED_RECORDS"].as_u64() > Some(0), "{counters}");

    fs::rename(folder.path().join("in"), results.path().join("in")).unwrap();
    for name in ["sorted", "days"] {
        download(&test, name, results.path());
    }
    assert_eq!(pyarrow(results.path(), CHECK_SORT), "3 True True\nTrue\n");
    assert_eq!(test.bucket.list("days/day=2"), ["old.parquet"]);
}

#[test]
fn the_api_server_keeps_the_fields_of_tables_and_refuses_two_steps_in_one() {
    let test = Test::start();
    let schema = json!([{"name": "day", "type": "Date"}, {"name": "tags", "type": "List<Decimal(12, 2)>"}]);
    let no_step = json!({
        "suspend": true,
        "input": {
            "paths": [test.bucket.url("in")], "format": "Csv", "schema": schema,
            "hivePartitions": true, "maxBadRecords": 10,
        },
        "shuffle": {"by": ["day"], "orderBy": ["cents desc"]},
        "output": {
            "path": test.bucket.url("out"), "format": "Csv", "csv": {"escapeFormulas": true},
            "partitionBy": ["day"], "partitions": {"day": ["2026-01-31"]}, "outside": "Drop",
            "maxRowsPerFile": 1000, "maxFileSize": "1Gi",
        },
    });
    let with = |changes| merged(no_step.clone(), changes);
    let query = "from input";
    let accepted = [
        no_step.clone(),
        with(json!({"map": {"sql": query, "partial": true}, "reduce": {"sql": query}})),
        with(json!({"map": {"command": ["cat"], "protocol": "Arrow"}, "reduce": {"tasks": 2}, "image": "any"})),
    ];
    for (number, spec) in accepted.into_iter().enumerate() {
        assert_eq!(test.apply(&manifest(&format!("job-{number}"), spec.clone()))["spec"], spec);
    }

    let both = json!({"sql": query, "command": ["cat"]});
    let one_step = "set exactly one of command, python, sql, builtin and native";
    let refused = [
        (json!({"image": "any", "map": both}), one_step),
        (json!({"image": "any", "reduce": both}), one_step),
        (json!({"map": {"command": ["cat"]}}), "image is required unless every step is built in, Python or a query"),
    ];
    for (changes, complaint) in refused {
        let error = test.try_apply(&manifest("refused", with(changes))).expect_err(complaint);
        assert!(error.contains(complaint), "{error} should say {complaint:?}");
    }
}
