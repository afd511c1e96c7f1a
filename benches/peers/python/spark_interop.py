"""Checks that Spark and kmr read each other's Parquet with the same types and values.

Each side makes its own table from the same JSON, so that a mistake in reading cannot undo one in writing.
"""

import json
import os
import subprocess
from pathlib import Path

from pyspark.sql import SparkSession

# Each column's type in kmr and in Spark, and its values as kmr prints them. A last row is all null.
COLUMNS = {
    "flag": ("Boolean", "boolean", [True, False]),
    "tiny": ("Int8", "tinyint", [-128, 127]),
    "small": ("Int16", "smallint", [-32768, 32767]),
    "medium": ("Int32", "int", [-(2**31), 2**31 - 1]),
    "large": ("Int64", "bigint", [-(2**63), 2**63 - 1]),
    "single": ("Float", "float", [0.1, "NaN"]),
    "ratio": ("Double", "double", [1e-300, "-Infinity"]),
    "text": ("String", "string", ["", 'é"\n😀']),
    "raw": ("Binary", "binary", ["/wA=", "AA=="]),
    "price": ("Decimal(9, 2)", "decimal(9, 2)", ["-0.05", "9999999.99"]),
    "total": ("Decimal(18, 4)", "decimal(18, 4)", ["-99999999999999.9999", "0.0000"]),
    "huge": ("Decimal(38, 10)", "decimal(38, 10)", ["-" + "9" * 28 + "." + "9" * 10, "0.0000000001"]),
    "day": ("Date", "date", ["1969-12-31", "9999-12-31"]),
    "moment": ("Timestamp", "timestamp", ["1969-12-31T23:59:59.999999Z", "2026-10-25T00:30:00.000001Z"]),
    # The second is an hour that the session's zone skips.
    "clock": ("LocalTimestamp", "timestamp_ntz", ["1969-12-31T23:59:59.999999", "2026-03-29T02:30:00.000001"]),
    "list": ("List<Int64>", "array<bigint>", [[], [1, None]]),
    "lists": ("List<List<String>>", "array<array<string>>", [[[]], [["a", None], None, []]]),
    "struct": (
        "Struct<id: Int32, tags: List<String>>",
        "struct<id: int, tags: array<string>>",
        [{"id": None, "tags": None}, {"id": 1, "tags": []}],
    ),
    "structs": ("List<Struct<cost: Decimal(5, 1)>>", "array<struct<cost: decimal(5, 1)>>", [[None], [{"cost": "1.5"}]]),
    "map": ("Map<String, Double>", "map<string, double>", [{}, {"a": None}]),
}
ROWS = [{name: [*values, None][row] for name, (_, _, values) in COLUMNS.items()} for row in range(3)]

FOLDERS = ["a/b", "a=b", "a b", "a+b", "100%", "%2F", "é😀", "12:30", "#?*", "'\"\\", "[{^}]", "..", "_a", "a\tb", None]
PARTITIONED = {"id": ("Int64", "bigint"), "key": ("String", "string")}


def kmr(source, target):
    job = {"apiVersion": "kmr.dev/v1", "kind": "MapReduceJob", "metadata": {"name": "copy"}}
    job["spec"] = {"input": source, "output": target}
    done = subprocess.run([os.environ["KMR"], "run", "-"], input=json.dumps(job), text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return target["path"]


def assert_same(what, found, expected):
    assert found == expected, f"{what}:\n{found}\nshould be\n{expected}"


def contents(frame):
    # As text, NaN equals itself.
    return frame.schema.simpleString(), sorted(map(repr, frame.collect()))


def check(spark, name, columns, rows, partition_by=()):
    source = f"{name}.jsonl"
    Path(source).write_text("".join(json.dumps(row) + "\n" for row in rows))
    types = ", ".join(f"`{column}` {kinds[1]}" for column, kinds in columns.items())
    frame = spark.read.schema(types).json(source, mode="FAILFAST")
    expected = contents(frame)

    schema = [{"name": column, "type": kinds[0]} for column, kinds in columns.items()]
    parquet = {"format": "Parquet", "partitionBy": partition_by}
    ours = kmr({"paths": [source], "format": "JsonLines", "schema": schema}, {"path": f"{name}-kmr", **parquet})
    assert_same(f"{ours} in Spark", contents(spark.read.parquet(ours)), expected)

    for timestamps in "INT96", "TIMESTAMP_MICROS":
        theirs = f"{name}-{timestamps}"
        spark.conf.set("spark.sql.parquet.outputTimestampType", timestamps)
        frame.write.partitionBy(*partition_by).parquet(theirs)
        table = {"paths": [theirs], "format": "Parquet", "hivePartitions": bool(partition_by)}
        parts = Path(kmr(table, {"path": f"{theirs}-json", "format": "JsonLines"})).glob("part-*")
        found = [json.loads(line) for part in parts for line in part.read_bytes().splitlines()]
        assert_same(f"{theirs} in kmr", sorted(found, key=repr), sorted(rows, key=repr))
        copy = kmr(table, {"path": f"{theirs}-copy", **parquet})
        assert_same(f"{copy} in Spark", contents(spark.read.parquet(copy)), expected)
    print(f"{name}: {len(rows)} rows of {len(columns)} columns agree in both directions")


with SparkSession.builder.config("spark.sql.session.timeZone", "Europe/Paris").getOrCreate() as session:
    check(session, "types", COLUMNS, ROWS)
    check(session, "empty", COLUMNS, [])
    check(session, "partitions", PARTITIONED, [{"id": id, "key": key} for id, key in enumerate(FOLDERS)], ["key"])
