"""The step `words` as a Streaming script. It avoids print() and global variables, which are slow."""

import sys


def main() -> None:
    write = sys.stdout.write
    for line in sys.stdin:
        for word in line.split():
            write(f"{word}\t1\n")


main()
