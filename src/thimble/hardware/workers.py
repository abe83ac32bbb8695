"""Counting usable cores, and creating worker processes."""

import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ProcessPoolExecutor


def count_usable_cores() -> int:
    """Respect CPU affinity and a container's CPU quota, which os.cpu_count() ignores."""
    from joblib import cpu_count

    return int(cpu_count())


def create_process_pool(worker_count: int) -> ProcessPoolExecutor:
    """Return a pool whose workers ignore Ctrl-C, and exit if this process is killed."""
    # Forking repeats no imports, but is safe only on Linux.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    return ProcessPoolExecutor(worker_count, context, initializer=_initialize_worker)


def _initialize_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
