"""Directory traversal and file change detection."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from thimble.core.text import get_natural_sort_key
from thimble.errors import ThimbleError, format_list

# Hidden files, editor backups and operating system metadata.
IGNORED_NAMES = re.compile(
    r"\..*|.*~|__MACOSX|__pycache__|@eaDir|Thumbs\.db|desktop\.ini", re.IGNORECASE | re.DOTALL
)
SURROGATE = re.compile("[\ud800-\udfff]")  # how Python represents a byte that is not UTF-8


def walk_files(
    path: str | Path,
    ordered: bool = False,
    should_enter: Callable[[str], bool] = lambda directory: not os.path.islink(directory),
) -> Iterator[str]:
    """Yield `path` if it is a file, or else every file below it, except IGNORED_NAMES.

    Args:
        path: A file or directory. Nothing is yielded if it does not exist.
        ordered: Yield a directory's files before its subdirectories, each in natural order.
        should_enter: Selects the subdirectories to descend into; by default, all but symlinks.
    """
    if os.path.isfile(path):
        yield str(path)
    elif os.path.isdir(path):
        entries = [entry for entry in os.scandir(path) if not IGNORED_NAMES.fullmatch(entry.name)]
        if ordered:
            entries.sort(key=lambda entry: (entry.is_dir(), get_natural_sort_key(entry.name)))
        for entry in entries:
            if not entry.is_dir():
                yield entry.path
            elif should_enter(entry.path):
                yield from walk_files(entry.path, ordered, should_enter)


def get_file_signature(path: str | Path, with_ctime: bool = False) -> tuple[int, ...]:
    """Return (mtime_ns, size, inode), or () for a missing file.

    `with_ctime` appends ctime_ns, which also reveals a write whose mtime was set back.
    """
    try:
        stat = os.stat(path)
    except OSError:
        return ()
    return stat.st_mtime_ns, stat.st_size, stat.st_ino, *[stat.st_ctime_ns] * with_ctime


def validate_file_names(source: Path) -> None:
    """Raise ThimbleError for names that are not UTF-8. DVC fails on them without naming them."""
    paths = (Path(file) for file in walk_files(source) if SURROGATE.search(file))
    if invalid := sorted(
        {part for path in paths for part in (path, *path.parents) if SURROGATE.search(part.name)}
    ):
        raise ThimbleError(f"these names are not UTF-8; rename them:{format_list(invalid)}")
