"""Starts a host: `python3 kmr_host.py IN OUT`. Every Python since 2.7 can parse this file."""

import os
import sys

OLDEST = (3, 9)

# Children of `multiprocessing` import this file again.
if __name__ == "__main__":
    if sys.version_info[:2] < OLDEST:
        import json
        import struct

        error = "steps need Python 3.9 or later, but %s is Python %s" % (sys.executable, sys.version.split()[0])
        fault = json.dumps({"error": error, "traceback": "", "permanent": True}).encode("ascii")
        os.write(int(sys.argv[2]), b"F" + struct.pack("<I", len(fault)) + fault)
        sys.exit(1)

    # With PYTHONSAFEPATH, Python leaves the script's folder off the path.
    folder = os.path.dirname(os.path.abspath(__file__))
    if folder not in sys.path:
        sys.path.insert(0, folder)

    from kmr._host import main

    main(int(sys.argv[1]), int(sys.argv[2]))
