"""The step `total` as a Streaming script. It avoids print() and global variables, which are slow."""

import sys


def main() -> None:
    write = sys.stdout.write
    current = None
    total = 0
    for line in sys.stdin:
        word, _, count = line.partition("\t")
        if word != current:
            if current is not None:
                write(f"{current}\t{total}\n")
            current = word
            total = 0
        total += int(count)
    if current is not None:
        write(f"{current}\t{total}\n")


main()
