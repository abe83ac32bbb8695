"""Serializing concurrent DVC experiments on the CPU.

Dividing the cores between them would also prevent oversubscription, but the thread count changes
the last bits of a result. With a lock, an experiment gives exactly the model of `dvc repro`.
"""

import getpass
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from thimble.core.log import logger
from thimble.hardware.config import HardwareConfig
from thimble.hardware.workers import count_usable_cores


@contextmanager
def acquire_cpu_lock(config: HardwareConfig) -> Iterator[None]:
    """In a DVC experiment, wait until the cores that `config` needs are free."""
    is_experiment = "DVC_EXP_BASELINE_REV" in os.environ
    if not is_experiment or "LOCAL_RANK" in os.environ:  # a worker's launcher holds the lock
        yield
        return

    from filelock import FileLock, Timeout

    core_count = count_usable_cores()
    required_cores = core_count if config.threads == "auto" else config.threads * config.processes
    slot_count = max(1, core_count // required_cores)
    for attempt in count():
        name = f"thimble-{getpass.getuser()}-{attempt % slot_count}.lock"
        lock = FileLock(Path(tempfile.gettempdir(), name))
        try:
            lock.acquire(blocking=False)
            break
        except Timeout:
            if attempt == slot_count - 1:
                logger.info("waiting for another experiment to release the CPU")
            time.sleep(0.05)
    try:
        yield
    finally:
        lock.release()
