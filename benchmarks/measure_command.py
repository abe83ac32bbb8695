"""Run a command, then print `[wall seconds, peak RSS in bytes]` to standard error.

This is a separate, small process because a child's peak RSS starts from its parent's.
"""

import resource
import subprocess
import sys
import time

MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024

if __name__ == "__main__":
    start = time.perf_counter()
    exit_status = subprocess.call(sys.argv[1:])
    wall_seconds = time.perf_counter() - start
    peak_bytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * MAXRSS_UNIT_BYTES
    print(f"\n[{wall_seconds}, {peak_bytes}]", file=sys.stderr)
    sys.exit(exit_status)
