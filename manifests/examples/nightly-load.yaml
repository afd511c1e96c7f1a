# Loads CSV exports into Parquet with a folder for each day and country. An event may be exported a day late,
# so a run reads two exports and replaces two days: it starts `day`, and completes the day before.
# In a schedule's jobTemplate, set `parameters: {day: $(scheduledDate-1d)}`.
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata:
  name: nightly-load
spec:
  parameters: {day: "2026-01-31"}
  input:
    paths: ["s3://exports/events/$(day-1d)", "s3://exports/events/$(day)"]
    format: Csv
    schema:
      - {name: id, type: Int64}
      - {name: happened, type: Timestamp}
      - {name: amount, type: "Decimal(12, 2)"}
    # Rows that do not fit these types go to _rejected/ in the output.
    maxBadRecords: 1000
  map:
    sql: select id, happened, amount, note, happened::date as day, upper(country) as country from input
  shuffle:
    by: [day, country]
    orderBy: [happened, id]
  output:
    path: s3://lake/events
    format: Parquet
    partitionBy: [day, country]
    # The older export has late events of a third day. They must not replace that day, which the last run completed.
    # An event that is over a day late is dropped too.
    partitions: {day: ["$(day-1d)", "$(day)"]}
    outside: Drop
  # A damaged or empty export must not replace good days.
  checks:
    - {counter: Task/REJECTED_RECORDS, per: Task/MAP_INPUT_RECORDS, max: 0.01}
    - {counter: Task/MAP_INPUT_RECORDS, min: 1}
