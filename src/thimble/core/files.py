"""Atomic file writes, with identical bytes on every platform."""

import csv
import glob
import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from safetensors import SafetensorError

from thimble.errors import ThimbleError

# A cell that a spreadsheet would evaluate, other than a signed number. It is prefixed with '.
FORMULA = re.compile(r"(?![-+]\d+(\.\d+)?\Z)'*(\s*[-+=@]|[\t\r])")


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block raises no exception."""
    # A directory, because safetensors puts a temporary file of its own beside the path.
    staging = path.with_name(f".{path.name}.{os.getpid()}.partial")  # ignored by git and DVC
    for abandoned in find_abandoned_writes(path.parent, f".{glob.escape(path.name)}.*.partial"):
        shutil.rmtree(abandoned, ignore_errors=True)
    staging.mkdir(parents=True, exist_ok=True)
    try:
        yield staging / path.name
        (staging / path.name).replace(path)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def find_abandoned_writes(directory: Path, pattern: str = "**/.*.partial") -> Iterator[Path]:
    """Yield the staging directories of `write_atomically` whose process was killed."""
    for staging in directory.glob(f"{pattern}/"):
        import psutil

        if (pid := staging.name.split(".")[-2]).isdecimal() and not psutil.pid_exists(int(pid)):
            yield staging


def write_bytes(path: Path, content: bytes) -> None:
    try:
        with write_atomically(path) as partial:
            partial.write_bytes(content)
    except OSError as error:
        raise ThimbleError(f"cannot write {path}: {error.strerror}") from error


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))  # a file name may not be UTF-8


def write_json(path: Path, content: Mapping[str, object]) -> None:
    """Write one line per key and per table row, which keeps diffs small and readable."""

    def format_value(value: object) -> str:
        if isinstance(value, list) and value and isinstance(value[0], dict):
            return "[\n    " + ",\n    ".join(map(format_value, value)) + "\n  ]"
        return json.dumps(value, allow_nan=False, separators=(",", ":"))

    lines = [f"  {json.dumps(key)}: {format_value(value)}" for key, value in content.items()]
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")


def write_csv(
    path: Path, rows: Iterable[Mapping[str, object]], columns: Sequence[str] = ()
) -> None:
    """Write `rows` with formulas escaped. `columns` defaults to the keys of the first row."""
    rows = list(rows)
    columns = columns or list(rows[0])
    lines: list[str] = []
    # The writer quotes both CR and LF only with its default CRLF terminator, so convert after.
    writer = csv.writer(SimpleNamespace(write=lambda line: lines.append(line[:-2] + "\n")))
    writer.writerow(columns)
    writer.writerows([_escape_formula(row[column]) for column in columns] for row in rows)
    write_text(path, "".join(lines))


def read_csv(path: Path) -> list[dict[str, str]]:
    """Return the rows that were passed to `write_csv`, with every value as a string."""
    with path.open(encoding="utf-8", newline="") as file:
        header, *rows = list(filter(None, csv.reader(file))) or [[]]
    # Only a cell with an apostrophe can be escaped. Skipping the other rows halves the time.
    unescaped = (map(unescape_formula, row) if "'" in "".join(row) else row for row in rows)
    return [dict(zip(header, cells, strict=False)) for cells in unescaped]


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def escape_plot_label(text: str) -> str:
    """Break up `</` and `<!`, since DVC embeds plot data in a <script> element unescaped."""
    return text.replace("</", "<\u200b/").replace("<!", "<\u200b!")


def stringify_lists(params: Mapping[str, object]) -> dict[str, object]:
    """Join list values: DVC cannot plot a file that has an empty list, such as `hidden: []`."""
    return {
        key: ", ".join(map(str, value)) if isinstance(value, list) else value
        for key, value in params.items()
    }


def write_tensors(
    path: Path,
    save_file: Callable[..., None],
    tensors: Mapping[str, object],
    metadata: dict[str, str],
) -> None:
    """Write a safetensors file atomically, with `save_file` of safetensors.torch or .numpy."""
    try:
        with write_atomically(path) as partial:
            save_file(tensors, partial, metadata)
    except (OSError, SafetensorError) as error:
        raise ThimbleError(f"cannot write {path}: {getattr(error, 'strerror', error)}") from error
