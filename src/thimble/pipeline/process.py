"""Process-wide setup for stages and commands. Library functions never call this module."""

import ctypes
import gc
import logging
import os
import platform
import sys
import traceback
from collections.abc import Callable
from typing import Literal

from thimble.core.log import logger
from thimble.core.text import escape_unprintable
from thimble.errors import ThimbleError

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # glibc's mallopt parameters


def tune_process() -> None:
    """Apply speed settings. Call this before torch is imported."""
    # Importing torch creates a million long-lived objects, which need no repeated scanning.
    gc.set_threshold(500_000)
    # By default an idle OpenMP thread spins for milliseconds on a core that another thread may
    # need. Beside any busy process, that makes training ten times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    # By default glibc unmaps each large activation when it is freed, and faults it in again.
    # 32 MiB is the maximum before glibc 2.35. Setting only the trim threshold would be slower.
    if platform.libc_ver()[0] == "glibc" and ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 2**25):
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**30)


class ConsoleHandler(logging.Handler):
    """Looks up its stream for each record, because a progress bar redirects it."""

    def __init__(self, stream_name: str) -> None:
        super().__init__()
        self.stream_name = stream_name

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        print(prefix + self.format(record), file=getattr(sys, self.stream_name), flush=True)


def configure_logging(stream_name: Literal["stdout", "stderr"]) -> None:
    logger.handlers = [ConsoleHandler(stream_name)]
    logger.setLevel(logging.INFO)


def run_program(main: Callable[[], object], error_status: int = 1) -> None:
    """Run a stage or command, and exit with `error_status` if it raises.

    ThimbleError and OSError are printed without a traceback.
    """
    # A pipe on Windows cannot encode every class name.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    configure_logging("stdout")
    try:
        main()
    except (ThimbleError, OSError) as error:
        print("error:", "\n".join(map(escape_unprintable, str(error).split("\n"))), file=sys.stderr)
        sys.exit(error_status)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)
    except Exception:  # a bug; Python's own status 1 would read as a command's finding
        traceback.print_exc()
        sys.exit(error_status)
    finally:
        # Saves half a second of garbage collection at exit. Triton, which torch's compiler
        # imports, would report its frozen objects as leaks.
        if "triton" not in sys.modules:
            gc.freeze()
