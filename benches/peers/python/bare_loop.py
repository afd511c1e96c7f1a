"""Prints the counts of the words in a file, with no framework."""

import sys
from collections import defaultdict

from steps import words


def main() -> None:
    counts: defaultdict[str, int] = defaultdict(int)
    with open(sys.argv[1], encoding="utf-8") as lines:
        for line in lines:
            for word, count in words(line):
                counts[word] += count
    sys.stdout.writelines(f"{word}\t{count}\n" for word, count in counts.items())


main()
