# Writes 1 GB of random 100-byte lines for each line of its input. For 100 GB:
#   seq 100 | aws s3 cp - s3://tera/tasks.txt
# The counter Tera/Checksum in _SUCCESS should equal the checksum that teravalidate reports, modulo 2^64.
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata:
  name: teragen
spec:
  image: python:3.13-slim
  input:
    paths: [s3://tera/tasks.txt]
    format: NLine
    sendKey: false
  output:
    path: s3://tera/random
  files:
    - name: generate.py
      content: |
        import os, random, sys, zlib

        rows, checksum = int(os.environ["ROWS"]), 0
        printable = bytes(33 + byte % 94 for byte in range(256))
        for seed in sys.stdin:
            source = random.Random(seed)
            for _ in range(rows):
                text = source.randbytes(98).translate(printable)
                line = text[:10] + b"\t" + text[10:] + b"\n"
                checksum += zlib.crc32(line)
                sys.stdout.buffer.write(line)
        print(f"reporter:counter:Tera,Checksum,{checksum}", file=sys.stderr)
  map:
    command: [python3, generate.py]
    env: [{name: ROWS, value: "10000000"}]
