"""Opening files that may be gzip-compressed."""

import gzip
import zlib
from io import BufferedIOBase
from pathlib import Path

DECOMPRESSION_ERRORS = (gzip.BadGzipFile, EOFError, zlib.error)


def open_decompressed(path: Path) -> BufferedIOBase:
    """Detect gzip by magic number: browsers often decompress a file and keep its `.gz` name."""
    with path.open("rb") as file:
        is_gzip = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if is_gzip else path.open("rb")
