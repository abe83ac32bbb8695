"""Listing a source's files, and recording how each one was interpreted."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from thimble.core.directories import validate_file_names, walk_files
from thimble.core.text import escape_unprintable
from thimble.errors import ThimbleError, format_list


@dataclass
class ReadLog:
    """How a source was read. Every file, array and column is either read or listed as skipped."""

    notes: list[str] = field(default_factory=list)  # lines that describe the layout
    skipped: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # by reason
    resolved: dict[str, str] = field(default_factory=dict)  # committed to git, so no file names

    def record_skipped(self, reason: str, names: Iterable[object]) -> None:
        for name in names:
            self.skipped[reason].append(name.as_posix() if isinstance(name, Path) else str(name))

    def format_summary(self) -> str:
        lines = [escape_unprintable(note) for note in self.notes] + [
            f"skipped {len(names):,}, {escape_unprintable(reason)}:{format_list(names, 5)}"
            for reason, names in self.skipped.items()
        ]
        return "\n".join(lines)


def list_files(source: Path, read_log: ReadLog, dvc_root: Path | None = None) -> list[Path]:
    """Return the files below the directory `source`, relative to it, in natural order.

    Files that the .dvcignore of `dvc_root` matches are skipped, since DVC would not detect a
    change in them. Raises ThimbleError for a symlinked subdirectory, for the same reason.
    """
    validate_file_names(source)
    directory = os.path.abspath(source)
    names = list(walk_files(directory, ordered=True, should_enter=_reject_symlink))
    relative_paths = {name: Path(name[len(directory) :].lstrip(os.sep)) for name in names}
    if dvc_root and Path(directory).is_relative_to(dvc_root):
        from dvc.fs import localfs
        from dvc.ignore import DvcIgnoreFilter

        tracked = set(DvcIgnoreFilter(localfs, str(dvc_root)).find(localfs, directory))
        ignored = [relative_paths.pop(name) for name in names if name not in tracked]
        read_log.record_skipped("in .dvcignore", ignored)
    return list(relative_paths.values())


def _reject_symlink(directory: str) -> bool:
    if os.path.islink(directory):
        raise ThimbleError(
            f"{directory} is a symlink to a directory, and DVC would miss changes behind it; "
            "move or copy the directory here"
        )
    return True
