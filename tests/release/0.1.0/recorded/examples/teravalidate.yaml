# Fails unless terasort's output is in order, within each part and from part to part. Writes its rows and checksum.
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata:
  name: teravalidate
spec:
  image: python:3.13-slim
  input:
    paths: [s3://tera/sorted]
  output:
    path: s3://tera/report
  files:
    - name: check.py
      content: |
        import os, sys, zlib

        place = "{}@{:0>20}".format(os.environ["mapreduce_map_input_file"], os.environ["mapreduce_map_input_start"])
        first, last, rows, checksum = None, b"", 0, 0
        for line in sys.stdin.buffer:
            if line[:10] < last:
                sys.exit(f"out of order in {place}")
            first, last, rows, checksum = first or line[:10], line[:10], rows + 1, checksum + zlib.crc32(line)
        if first:
            print(place, first.hex(), last.hex(), rows, checksum, sep="\t")
    - name: total.py
      content: |
        import sys

        previous, all_rows, total = "", 0, 0
        for line in sys.stdin:
            place, first, last, rows, checksum = line.split("\t")
            if first < previous:
                sys.exit(f"out of order at the start of {place}")
            previous, all_rows, total = last, all_rows + int(rows), total + int(checksum)
        print(f"rows\t{all_rows}\nchecksum\t{total}")
  map:
    command: [python3, check.py]
  reduce:
    command: [python3, total.py]
    tasks: 1
