"""Runs each argument in DuckDB on two threads, and prints the rows that it gives."""

import sys

import duckdb

database = duckdb.connect(config={"threads": 2})
database.execute("set enable_progress_bar = false")
for statement in sys.argv[1:]:
    for row in database.execute(statement).fetchall():
        print(*row)
