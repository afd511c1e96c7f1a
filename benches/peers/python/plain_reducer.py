"""The step `total` as a Streaming script, as most are written."""

import sys
from itertools import groupby
from operator import itemgetter

records = (line.split("\t") for line in sys.stdin)
for word, group in groupby(records, key=itemgetter(0)):
    print(f"{word}\t{sum(int(count) for _, count in group)}")
