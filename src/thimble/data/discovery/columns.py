"""CSV parsing and column role detection, shared by pixel tables and label tables."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from thimble.core.compression import DECOMPRESSION_ERRORS, open_decompressed
from thimble.data.discovery.names import (
    GROUP_KEYWORDS,
    LABEL_KEYWORDS,
    extract_content_tokens,
    infer_split,
    tokenize_name,
)
from thimble.errors import ThimbleError, find_closest_match

TABLE_NAME_PATTERN = re.compile(r".*\.(csv|tsv)(\.gz)?", re.IGNORECASE | re.DOTALL)
DELIMITERS = "\t;|, "  # by priority: in a semicolon-delimited file, "," is the decimal separator
INDEX_COLUMN_NAMES = {"", "unnamed: 0", "index", "id"}
SPLIT_COLUMN_NAMES = {"split", "usage"}
LABEL_COLUMN_HINT = (
    "set data.label_column (or --label-column) to first, last, none or a column name"
)

Row = list[str]


@contextmanager
def read_nonempty_lines(path: Path) -> Iterator[Iterator[tuple[int, str]]]:
    """Open a text file, optionally compressed, as an iterator of (1-based line number, line).

    Lines that contain only whitespace, delimiters and quotes are omitted.

    Raises:
        ThimbleError: The file is not UTF-8, or is truncated or corrupt.
    """
    try:
        with io.TextIOWrapper(open_decompressed(path), "utf-8-sig") as file:  # type: ignore[type-var]
            yield (
                (number, line) for number, line in enumerate(file, 1) if not _is_empty_line(line)
            )
    except UnicodeDecodeError as error:
        raise ThimbleError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from error
    except (csv.Error, *DECOMPRESSION_ERRORS) as error:
        raise ThimbleError(f"{path} is truncated or corrupt ({error}); replace the file") from error


def _is_empty_line(line: str) -> bool:
    return not line.strip(' \t\r\n,;|"\x1a')


def parse_cells(line: str, delimiter: str) -> Row:
    """Split one CSV line into cells, stripped of surrounding whitespace."""
    cells = next(csv.reader([line.strip(" \n")], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number, with either "." or "," as the decimal separator."""
    return re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", cell) is not None


def get_column(rows: list[Row], column: int) -> Row:
    """Return the cells at index `column`, with "" for rows that are too short."""
    return [row[column] if column < len(row) else "" for row in rows]


def find_label_column(header: Row, columns: list[int], setting: str, path: Path) -> int | None:
    """Return the index of the label column, or None if neither `setting` nor `header` gives one.

    Args:
        header: Column names; empty if the table has no header.
        columns: Indices of the candidate columns.
        setting: The value of `data.label_column`.
        path: The table's path, for error messages.

    Raises:
        ThimbleError: `setting` matches no column, or is `auto` and several columns match.
    """
    names = [name.lower() for name in header]
    if setting != "auto":
        choices = {"first": columns[0], "last": columns[-1], "none": None} if columns else {}
        choices |= {name: column for column, name in enumerate(names)}
        if setting.lower() not in choices:
            raise ThimbleError(
                f"{path} has no column {setting!r} (data.label_column); "
                f"did you mean {find_closest_match(setting, [*choices, 'auto'])!r}?"
            )
        return choices[setting.lower()]
    matches = [column for column in columns if header and names[column] in LABEL_KEYWORDS]
    # "y" has the lowest priority, because it may be a coordinate.
    matches = [column for column in matches if names[column] != "y"] or matches
    if len(matches) > 1:
        candidates = " or ".join(header[column] for column in matches)
        raise ThimbleError(f"{path}: the label column could be {candidates}; {LABEL_COLUMN_HINT}")
    return matches[0] if matches else None


def find_split_column(header: Row, rows: list[Row], columns: list[int]) -> int | None:
    """Return the first of `columns` that has a split column's name or contains only split names."""
    for column in columns:
        name = header[column].lower() if header else ""
        if name in SPLIT_COLUMN_NAMES:
            return column
        # A generator, so that all() exits early: a pixel table has thousands of columns.
        cells = (row[column] for row in rows if column < len(row))
        if name not in LABEL_KEYWORDS and all(
            infer_split(cell) and not extract_content_tokens(cell) for cell in cells
        ):
            return column
    return None


def find_group_column(header: Row, setting: str) -> int | None:
    """Return the index of the column selected by `setting`, the value of `data.groups`."""

    def is_group_column(name: str) -> bool:
        if setting == "auto":
            tokens = set(tokenize_name(name))
            return bool(GROUP_KEYWORDS & tokens) and tokens <= GROUP_KEYWORDS | {"id"}
        return name.lower() == setting.lower()

    return next((column for column, name in enumerate(header) if is_group_column(name)), None)


def parse_splits(cells: Row, path: Path) -> list[str | None]:
    """Convert a split column's cells to split names, with None (unassigned) for an empty cell."""
    splits = {cell: infer_split(cell) for cell in set(cells)}
    if invalid := sorted(cell for cell, split in splits.items() if cell and split is None):
        raise ThimbleError(
            f"{path}: the split column contains {invalid[0]!r}; use train, val or test, or rename "
            "the column"
        )
    return [splits[cell] for cell in cells]
