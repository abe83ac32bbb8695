"""Protecting output paths: a command never overwrites a file that Thimble did not write."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from thimble.core.files import write_text
from thimble.core.paths import get_user_cache_directory
from thimble.errors import ThimbleError


@contextmanager
def protect_outputs(*paths: Path | None, force: bool) -> Iterator[None]:
    """Reject foreign files before the block runs, and record the checksums of what it wrote."""
    outputs = [path for path in paths if path]
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise ThimbleError(f"{outputs[0]} is given for two outputs; use a separate path for each")
    checksums_before = {path: _compute_checksum(path) for path in outputs}
    for path, checksum in checksums_before.items():
        if path.is_dir():
            raise ThimbleError(f"{path} is a directory; pass the path of a file")
        record = _get_record_path(path)
        if checksum and not force and not (record.is_file() and record.read_text() == checksum):
            raise ThimbleError(
                f"{path} exists already, and is not as Thimble wrote it; move it, or pass --force "
                "to overwrite it"
            )
    yield
    for path in outputs:
        if (checksum := _compute_checksum(path)) and checksum != checksums_before[path]:
            with suppress(ThimbleError):  # with a read-only home, the next run needs --force
                write_text(_get_record_path(path), checksum)


def _compute_checksum(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _get_record_path(path: Path) -> Path:
    name = hashlib.sha256(bytes(path.resolve())).hexdigest()
    return get_user_cache_directory() / ".written" / name
