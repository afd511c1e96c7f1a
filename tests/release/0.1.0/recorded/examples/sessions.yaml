# Cuts each client's requests into sessions, which end after 30 quiet minutes.
# It reads gzipped access logs in the Common Log Format, under a folder for each day.
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata:
  name: sessions
spec:
  image: python:3.13-slim
  input:
    paths: ["s3://logs/2026/01/*/*.gz"]
    allowEmpty: true
  output:
    path: s3://results/sessions
  files:
    - name: requests.py
      content: |
        import sys
        from datetime import datetime

        for line in sys.stdin.buffer:
            try:
                client, rest = line.split(b" ", 1)
                stamp = rest.split(b"[", 1)[1][:26].decode()
                seconds = int(datetime.strptime(stamp, "%d/%b/%Y:%H:%M:%S %z").timestamp())
            except (IndexError, ValueError):
                print("reporter:counter:Sessions,UnreadableLines,1", file=sys.stderr)
            else:
                sys.stdout.buffer.write(b"%s\t%d\n" % (client, seconds))
    - name: sessions.awk
      content: |
        function report() { if (requests) print client "\t" start "\t" last - start "\t" requests }
        $1 != client || $2 - last > 1800 { report(); client = $1; start = $2; requests = 0 }
        { last = $2; requests++ }
        END { report() }
  map:
    command: [python3, requests.py]
  # A client's requests all reach one reducer, in order of time.
  shuffle: {keyFields: 2, partitionBy: "-k1,1", sortBy: "-k1,1 -k2,2n"}
  reduce:
    command: [awk, -f, sessions.awk]
    tasks: 2
