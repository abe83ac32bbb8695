"""Labeling image files from a table of file names and labels."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from thimble.data.config import DataConfig
from thimble.data.discovery.columns import (
    DELIMITERS,
    INDEX_COLUMN_NAMES,
    LABEL_COLUMN_HINT,
    Row,
    find_group_column,
    find_label_column,
    find_split_column,
    get_column,
    parse_cells,
    parse_splits,
    read_nonempty_lines,
)
from thimble.data.discovery.directory_layout import ImageEntry
from thimble.data.discovery.names import infer_split, normalize_label
from thimble.data.discovery.scan import ReadLog
from thimble.data.images.decode import SUPPORTED_EXTENSION
from thimble.errors import ThimbleError, format_list

LABEL_TABLE_NAME_PATTERN = re.compile(r".*\.(csv|tsv|txt|lst)(\.gz)?", re.IGNORECASE | re.DOTALL)
MAX_COLUMNS = 1100  # one-hot labels for the maximum class count, plus a margin
DETECTION_ROW_COUNT = 200  # rows used to detect the delimiter and the file name column


class AmbiguousLabelColumnError(ThimbleError):
    pass


def _normalize_path(path: str) -> tuple[str, ...]:
    # `Set 1\001.BMP` and `set 1/1` give the same result.
    parts = re.split(
        r"[/\\]+", SUPPORTED_EXTENSION.sub("", unicodedata.normalize("NFC", path)).lower()
    )
    return (
        *(part for part in parts[:-1] if part not in ("", ".")),
        re.sub(r"^0*(\d+)(\.0)?$", r"\1", parts[-1]),
    )


class ImageNameIndex:
    """An index of image entries by path suffix, since a table may give only part of each path."""

    def __init__(self, entries: list[ImageEntry]) -> None:
        self._entries = entries

    @cached_property
    def _entries_by_suffix(self) -> dict[tuple[str, ...], list[ImageEntry]]:
        entries_by_suffix = defaultdict(list)
        for entry in self._entries:
            parts = _normalize_path(entry.path.as_posix())
            for start in range(len(parts)):
                entries_by_suffix[parts[start:]].append(entry)
        return entries_by_suffix

    def find_entries(self, cell: str) -> list[ImageEntry]:
        """Return the entries that match the longest suffix of `cell`, preferring exact names."""
        parts = _normalize_path(cell)  # the leading directories may be from another machine
        lookups = (self._entries_by_suffix.get(parts[start:]) for start in range(len(parts)))
        matches = next(filter(None, lookups), [])
        name = re.split(r"[/\\]", cell)[-1]
        return [entry for entry in matches if name in (entry.path.name, entry.path.stem)] or matches


@dataclass(frozen=True)
class LabelTable:
    path: Path  # relative to the source
    header: Row  # empty if the table has none
    rows: list[Row]
    name_column: int  # index of the column of image file names

    def get_column_name(self, column: int) -> str:
        return self.header[column] if self.header else f"column {column + 1}"


def read_label_table(source: Path, file: Path, image_index: ImageNameIndex) -> LabelTable | None:
    """Parse `source / file`, or return None if no column matches the names in `image_index`."""
    with read_nonempty_lines(source / file) as lines:
        first_lines = [line for _, line in islice(lines, DETECTION_ROW_COUNT)]
        delimiters = (
            candidate
            for candidate in DELIMITERS
            if 2 * sum(candidate in line for line in first_lines) > len(first_lines)
        )
        delimiter = next(delimiters, None)
        if delimiter is None or first_lines[-1].count(delimiter) > MAX_COLUMNS:
            return None
        rows = [parse_cells(line, delimiter) for line in first_lines]

        def score_column(column: int) -> tuple[int, bool]:
            cells = set(get_column(rows, column)) - {""}
            matched = {
                id(entries[0]) for cell in cells if (entries := image_index.find_entries(cell))
            }
            # The second element ranks a column of file names above a column of row numbers.
            return len(matched), not any(map(str.isdecimal, cells))

        scores = [score_column(column) for column in range(min(8, len(rows[-1])))]
        max_matches = max(match_count for match_count, _ in scores)
        if 4 * max_matches <= len(rows) - 1 or max_matches == 0:
            return None
        name_column = max(
            range(len(scores)),
            key=lambda column: (
                2 * scores[column][0] > max_matches and scores[column][1],
                scores[column][0],
            ),
        )
        rows += [parse_cells(line, delimiter) for _, line in lines]

    def is_data_row(row: Row) -> bool:
        cell = row[name_column] if name_column < len(row) and sum(map(bool, row)) > 1 else ""
        return bool(
            cell
            and (
                image_index.find_entries(cell)
                or SUPPORTED_EXTENSION.search(cell)
                or cell.isdecimal()
            )
        )

    start = next((index for index, row in enumerate(rows) if is_data_row(row)), 0)
    has_header = start > 0 and sum(map(bool, rows[start - 1])) > 1
    header, data_rows = rows[start - 1] if has_header else [], rows[start:]
    if delimiter == " " and not header and name_column == 0 and len(set(map(len, data_rows))) > 1:
        data_rows = [[row[0], " ".join(row[1:])] for row in data_rows]  # labels contain spaces
    return LabelTable(file, header, data_rows, name_column)


def assign_table_labels(
    table: LabelTable,
    image_index: ImageNameIndex,
    config: DataConfig,
    read_log: ReadLog,
    is_only_table: bool,
) -> bool:
    """Set the label, split and group of each entry in `image_index` that `table` lists.

    Returns:
        False if the table has no label, split or group column; otherwise True.

    Raises:
        AmbiguousLabelColumnError: Several columns could be the label column.
        ThimbleError: An image has several labels, or a row matches several images.
    """
    path, header, rows = config.source / table.path, table.header, table.rows
    column_count = len(header) or max(map(len, rows))
    columns = [
        column
        for column in range(column_count)
        if column != table.name_column and any(get_column(rows, column))
    ]
    group_column = find_group_column(header, config.groups)
    split_column = find_split_column(header, rows, columns)
    columns = [
        column
        for column in columns
        if column not in (group_column, split_column)
        and not (header and header[column].lower() in INDEX_COLUMN_NAMES)
    ]
    labels, label_columns = _extract_labels(table, columns, config)
    if labels is None and group_column is None and split_column is None:
        return False
    labels = labels or [""] * len(rows)
    names = get_column(rows, table.name_column)
    # A single train.csv may list the entire dataset, unless train/ and test/ reuse file names.
    name_implies_split = not is_only_table or any(
        len(image_index.find_entries(name)) > 1 for name in names
    )
    table_split = infer_split(table.path.stem) if name_implies_split else None
    splits = (
        [table_split] * len(rows)
        if split_column is None
        else parse_splits(get_column(rows, split_column), path)
    )
    groups = [None] * len(rows) if group_column is None else get_column(rows, group_column)

    for name, label, split, group in zip(names, labels, splits, groups, strict=True):
        entry = _select_entry(image_index.find_entries(name), table, split, name) if name else None
        if entry is None:
            read_log.record_skipped(f"listed in {table.path.as_posix()}, but not found", [name])
            continue
        if entry.label not in (None, label):
            raise ThimbleError(
                f"{path} labels {entry.path} as {label!r}, but it is already labeled "
                f"{entry.label!r}; provide one label per image"
            )
        entry.label, entry.split, entry.group = label or None, split or entry.split, group

    roles = {
        "names": [table.name_column],
        "labels": label_columns[:5],
        "splits": [] if split_column is None else [split_column],
        "groups": [] if group_column is None else [group_column],
    }
    descriptions = [
        f"{role} in {', '.join(map(table.get_column_name, indices))}"
        for role, indices in roles.items()
        if indices
    ]
    read_log.notes.append(f"{table.path.as_posix()}: {len(rows):,} rows, {', '.join(descriptions)}")
    read_log.record_skipped(
        f"unused column of {table.path.as_posix()}",
        (table.get_column_name(column) for column in columns if column not in label_columns),
    )
    return True


def _extract_labels(
    table: LabelTable, columns: list[int], config: DataConfig
) -> tuple[Row | None, list[int]]:
    """Return each row's label and the indices of the label columns (several if one-hot)."""
    path, header = config.source / table.path, table.header
    if not columns:
        return None, []
    label_column = find_label_column(header, columns, config.label_column, path)
    if label_column is None and config.label_column == "auto" and len(columns) > 1:
        column_values = [
            list(map(normalize_label, get_column(table.rows, column))) for column in columns
        ]
        if not (header and all(set(values) <= {"0", "1"} for values in column_values)):
            raise AmbiguousLabelColumnError(
                f"{path}: the label column could be any of these; {LABEL_COLUMN_HINT}:"
                f"{format_list(list(map(table.get_column_name, columns)), 20)}"
            )
        one_hot_rows = list(zip(*column_values, strict=True))
        if any(row.count("1") != 1 for row in one_hot_rows):
            raise ThimbleError(f"{path} is multi-label; provide one label per image")
        return [normalize_label(header[columns[row.index("1")]]) for row in one_hot_rows], columns
    if label_column is None and config.label_column != "auto":
        return None, []
    label_column = columns[0] if label_column is None else label_column
    return list(map(normalize_label, get_column(table.rows, label_column))), [label_column]


def _select_entry(
    matches: list[ImageEntry], table: LabelTable, split: str | None, name: str
) -> ImageEntry | None:
    def normalize_name(text: str) -> str:
        return re.sub(r"[\W_]+", "", text.lower())

    # Prefer an image in the row's split, then one whose directory names occur in the table's path.
    def score_entry(entry: ImageEntry) -> tuple[bool, int]:
        table_path = normalize_name(table.path.as_posix())
        hits = (
            re.search(rf"{normalize_name(part)}(?!\d)", table_path)
            for part in entry.path.parts[:-1]
        )
        return split is not None and entry.split == split, sum(map(bool, hits))

    if len(matches) > 1:
        best_score = max(map(score_entry, matches))
        matches = [entry for entry in matches if score_entry(entry) == best_score]
    if len(matches) > 1:
        raise ThimbleError(
            f"{name!r} in {table.path} matches several images; include its directory and "
            f"extension:{format_list([entry.path for entry in matches], 5)}"
        )
    return matches[0] if matches else None
