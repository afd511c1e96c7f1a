# Joins two CSV exports on the customer, and writes Parquet with a folder for each country.
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata:
  name: join
spec:
  image: python:3.13-slim
  # Each mapper prints the customer's id, a tag that sorts the customer before its orders, and the row.
  inputs:
    - name: customers
      paths: [s3://exports/customers.csv]
      format: Csv
      csv: {delimiter: ";"}
      skipHeaderLines: 1
      map: {command: [python3, tag.py, id, "0"]}
    - name: orders
      paths: [s3://exports/orders]
      format: Csv
      map: {command: [python3, tag.py, customer, "1"]}
  output:
    path: s3://results/orders
    mode: OverwritePartitions
    partitionBy: [country]
    format: Parquet
    schema:
      - {name: order, type: Int64}
      - {name: placed, type: Date}
      - {name: amount, type: Decimal, scale: 2}
      - {name: note, type: String}
      - {name: address, type: String}
  files:
    - name: tag.py
      content: |
        import json, sys

        column, tag = sys.argv[1:]
        for line in sys.stdin.buffer:
            row = json.loads(line)
            print(json.dumps(row.pop(column)), tag, json.dumps(row), sep="\t")
    - name: join.py
      content: |
        import json, sys

        known, customer = None, {}
        for line in sys.stdin:
            key, tag, text = line.split("\t")
            row = json.loads(text)
            if tag == "0":
                known, customer = key, row
            elif key == known:
                row["address"] = customer["address"]
                sys.stdout.buffer.write(f"{customer['country']}\t{json.dumps(row)}\n".encode())
            else:
                print("reporter:counter:Join,OrdersWithoutCustomer,1", file=sys.stderr)
  shuffle: {keyFields: 2, partitionBy: "-k1,1"}
  reduce:
    command: [python3, join.py]
    tasks: 2
