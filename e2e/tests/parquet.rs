//! Parquet, against pyarrow in both directions.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Run, Test, mc, pyarrow, resources};

#[test]
fn parquet_from_pyarrow_is_read_by_row_group() {
    let test = Test::start();
    let folder = tempfile::tempdir().unwrap();
    let script = r#"
import datetime, decimal, os, pyarrow as pa, pyarrow.parquet as pq
os.mkdir("types"), os.mkdir("many")
moment = datetime.datetime(2026, 1, 2, 3, 4, 5, 678901)
columns = {
    "text": pa.array(['é"\n', None]), "flag": pa.array([True, None]), "big": pa.array([2**64 - 1, None], pa.uint64()),
    "ratio": pa.array([0.1, float("nan")], pa.float32()), "raw": pa.array([b"\xff", None]),
    "price": pa.array([decimal.Decimal("-0.05"), None], pa.decimal128(30, 2)), "day": pa.array([moment.date(), None]),
    "utc": pa.array([moment, None], pa.timestamp("us", "UTC")), "naive": pa.array([moment, None], pa.timestamp("ns")),
    "list": pa.array([[1, None], []]), "struct": pa.array([{"a": 1}, None]),
    "map": pa.array([[(1, "x")], None], pa.map_(pa.int8(), pa.string())),
}
pq.write_table(pa.table(columns), "spark.parquet", use_deprecated_int96_timestamps=True)
for codec in "snappy", "gzip", "zstd", "lz4", "none":
    pq.write_table(pa.table(columns), f"types/{codec}.parquet", compression=codec)
pq.write_table(pa.table({"n": range(40_000), "unread": [os.urandom(200) for _ in range(40_000)]}), "many/a.parquet", row_group_size=10_000)
"#;
    pyarrow(folder.path(), script);
    test.bucket.upload(folder.path(), "data");
    let input = |name: &str| json!({"paths": [test.bucket.url(&format!("data/{name}"))], "format": "Parquet"});

    test.submit_small("types", json!({"input": input("types")})).succeeds();
    let rows = concat!(
        r#"{"text":"é\"\n","flag":true,"big":18446744073709551615,"ratio":0.1,"raw":"/w==","price":"-0.05","#,
        r#""day":"2026-01-02","utc":"2026-01-02T03:04:05.678901Z","naive":"2026-01-02T03:04:05.678901","#,
        r#""list":[1,null],"struct":{"a":1},"map":{"1":"x"}}"#,
        "\n",
        r#"{"text":null,"flag":null,"big":null,"ratio":"NaN","raw":null,"price":null,"day":null,"utc":null,"#,
        r#""naive":null,"list":[],"struct":null,"map":null}"#,
        "\n",
    );
    assert_eq!(test.bucket.output_text("types"), rows.repeat(5));

    test.submit_small("spark", json!({"input": input("spark.parquet")})).succeeds();
    assert_eq!(test.bucket.output_text("spark"), rows.replace(".678901\"", ".678901Z\""));

    let mut many = input("many");
    (many["columns"], many["splitSize"]) = (json!(["n"]), json!("1Mi"));
    test.submit_small("many", json!({"input": many, "uber": true})).succeeds();
    let parts = test.bucket.output("many");
    assert!(parts.len() == 4 && parts.values().all(|part| part.lines().count() == 10_000));
    let mut found: Vec<_> =
        parts.values().flat_map(|part| part.lines()).map(|line| serde_json::from_str::<Value>(line).unwrap()).collect();
    found.sort_by_key(|row| row["n"].as_i64());
    assert!(found.into_iter().eq((0..40_000).map(|number| json!({"n": number}))));
}

#[test]
fn pyarrow_reads_every_type_and_codec_that_kmr_writes() {
    let test = Test::start();
    let folder = tempfile::tempdir().unwrap();
    let row = r#"{"String":"é\n","Boolean":"TRUE","Int32":-7,"Int64":"9223372036854775807","Double":1e-3,"Decimal":0.10,"Date":"1969-12-31","Timestamp":"2026-01-02T05:04:05.678901+02:00","Json":{"a":[1]}}"#;
    fs::write(folder.path().join("rows.jsonl"), format!("{row}\n{{\"Int32\":\"\"}}\n").repeat(100_000)).unwrap();
    test.bucket.upload(folder.path(), "rows");
    let types = ["String", "Boolean", "Int32", "Int64", "Double", "Decimal", "Date", "Timestamp", "Json"];
    let schema = types.map(|name| json!({"name": name, "type": name, "scale": (name == "Decimal").then_some(2)}));
    let jobs = ["Snappy", "Gzip", "Zstd"].map(|codec| {
        let changes = json!({
            "input": {"paths": [test.bucket.url("rows")], "format": "JsonLines", "splitSize": "1Gi"},
            "output": {"path": test.bucket.url(&format!("out/{codec}")), "format": "Parquet", "schema": schema, "compression": codec},
            "map": {"resources": resources("128Mi")},
        });
        test.submit_small(&codec.to_lowercase(), changes)
    });
    jobs.iter().for_each(|job| job.wait_for_phase("Succeeded"));
    mc().args(["mirror", &test.bucket.path("out")]).arg(folder.path().join("out")).run();

    let script = r#"
import datetime as dt, decimal, pyarrow.parquet as pq
row = dict(String="é\n", Boolean=True, Int32=-7, Int64=2**63 - 1, Double=0.001, Decimal=decimal.Decimal("0.10"), Date=dt.date(1969, 12, 31),
           Timestamp=dt.datetime(2026, 1, 2, 3, 4, 5, 678901, dt.timezone.utc), Json='{"a":[1]}')
for codec in "Snappy", "Gzip", "Zstd":
    file = pq.ParquetFile(f"out/{codec}/part-00000.parquet")
    table = file.read()
    ends = table.slice(0, 2).to_pylist() + table.slice(199_998).to_pylist()
    print(file.metadata.row_group(0).column(0).compression, table.num_rows, ends == [row, dict.fromkeys(row)] * 2 or ends)
"#;
    assert_eq!(pyarrow(folder.path(), script), "SNAPPY 200000 True\nGZIP 200000 True\nZSTD 200000 True\n");
}
