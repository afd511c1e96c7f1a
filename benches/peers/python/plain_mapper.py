"""The step `words` as a Streaming script, as most are written."""

import sys

for line in sys.stdin:
    for word in line.split():
        print(f"{word}\t1")
