"""Input size limits, which are checked before memory is allocated."""

from contextlib import suppress
from pathlib import Path

from thimble.errors import ThimbleError

MAX_IMAGE_PIXELS = 250_000_000  # the largest phone sensors have 200 megapixels
MAX_DECODED_BYTES = 256 * 2**30
MAX_TABLE_BYTES = 8 * 2**30  # a table is held in memory while it is parsed
MAX_IN_MEMORY_BYTES = 2**29  # larger arrays are memory-mapped
MAX_CLASSES = 1000
MAX_PARAMETERS = 250_000_000


def check_decoded_size(byte_count: int, source: object, limit: int | None = None) -> None:
    """Raise ThimbleError if `byte_count` exceeds `limit`, by default MAX_DECODED_BYTES."""
    if byte_count > (limit := limit or MAX_DECODED_BYTES):
        raise ThimbleError(
            f"{source} would take {byte_count / 2**30:,.1f} GiB decoded, and the limit is "
            f"{limit / 2**30:g} GiB; use fewer images or lower data.size"
        )


def get_available_memory() -> int:
    """Return the available memory in bytes, capped by the cgroup limit in a container."""
    import psutil

    available = int(psutil.virtual_memory().available)
    with suppress(OSError, ValueError):  # no cgroup, or its limit is "max"
        available = min(available, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return available
