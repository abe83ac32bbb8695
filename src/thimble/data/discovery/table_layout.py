"""Inferring a pixel table's layout: its delimiter, its header, and the role of each column."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thimble.data.config import ReadOptions
from thimble.data.discovery.columns import (
    DELIMITERS,
    INDEX_COLUMN_NAMES,
    LABEL_COLUMN_HINT,
    Row,
    find_group_column,
    find_label_column,
    find_split_column,
    get_column,
    is_number,
    parse_cells,
)
from thimble.data.readers.arrays import infer_row_shape
from thimble.errors import ThimbleError

PACKED_PIXELS_PATTERN = re.compile(r"\[? *[\d.]+(,? +[\d.]+){15,} *\]?")  # an image in one cell


class NotPixelTableError(ThimbleError):
    pass


@dataclass(frozen=True)
class TableLayout:
    delimiter: str
    skip_rows: int  # nonempty rows before the data
    header: Row  # empty if the table has none
    column_count: int
    pixel_columns: list[int]  # in pixel order, or a single column of packed pixels
    label_column: int | None
    split_column: int | None
    group_column: int | None
    # The label is the first or last of `pixel_columns`; see `infer_label_position`.
    is_label_in_pixel_columns: bool = False
    decimal_point: str = "."

    def format_description(self, label_column: int | None) -> str:
        """Return a one-line summary of the column roles, given the resolved `label_column`."""

        def format_column(column: int) -> str:
            return f"column {column + 1}" + (f" ({self.header[column]})" if self.header else "")

        roles = {"labels": label_column, "splits": self.split_column, "groups": self.group_column}
        unused = sorted(set(range(self.column_count)) - {*self.pixel_columns, *roles.values()})
        items = [
            "a header" if self.header else "no header",
            *["no labels"] * (label_column is None),
            *(
                f"{role} in {format_column(column)}"
                for role, column in roles.items()
                if column is not None
            ),
            *(f"{format_column(column)} skipped" for column in unused),
        ]
        return ", ".join(items)


def infer_table_layout(lines: list[str], options: ReadOptions, path: Path) -> TableLayout:
    """Infer the layout of the pixel table at `path` from `lines`, its first nonempty lines.

    Raises:
        NotPixelTableError: The table has too few columns to contain images.
        ThimbleError: It has no data rows, or its label column or image shape is ambiguous.
    """
    delimiter = _detect_delimiter(max(lines, key=len, default=""), path)
    rows = [parse_cells(line, delimiter) for line in lines]
    cell_counts = [sum(map(bool, row)) for row in rows]
    # Title rows above the table have few nonempty cells.
    start = next(index for index, count in enumerate(cell_counts) if count > max(cell_counts) / 2)
    header = rows[start] if _is_header(rows[start]) else []
    skip_rows, column_count = start + bool(header), len(rows[start])
    if not (rows := rows[skip_rows:]):
        raise ThimbleError(f"{path} has a header but no data rows; add one row per image")

    group_column = find_group_column(header, options.groups)
    split_column = find_split_column(header, rows, list(range(column_count)))
    excluded = [
        group_column,
        split_column,
        *(column for column, name in enumerate(header) if name.lower() in INDEX_COLUMN_NAMES),
    ]
    if not header:
        # Exclude the empty column after a trailing delimiter, then a leading row index.
        excluded += [column_count - 1] if not any(row[-1] for row in rows) else []
        pixel_count = column_count - len(set(excluded) - {None}) - 2
        excluded += (
            [0]
            if _is_consecutive(get_column(rows, 0)) and infer_row_shape(pixel_count, options)
            else []
        )
    columns = [column for column in range(column_count) if column not in excluded]
    label_column = find_label_column(header, columns, options.label_column, path)
    is_label_unresolved = label_column is None and options.label_column == "auto"

    if packed_columns := [
        column
        for column in columns
        if column < len(rows[0]) and PACKED_PIXELS_PATTERN.fullmatch(rows[0][column])
    ][:1]:
        candidates = [column for column in columns if column != packed_columns[0]]
        if is_label_unresolved and len(candidates) > 1:
            raise ThimbleError(
                f"{path} has {len(candidates)} candidate label columns; {LABEL_COLUMN_HINT}"
            )
        label_column = candidates[0] if is_label_unresolved and candidates else label_column
        return TableLayout(
            delimiter,
            skip_rows,
            header,
            column_count,
            packed_columns,
            label_column,
            split_column,
            group_column,
        )

    label_column = (
        _find_non_pixel_column(header, rows, columns, options)
        if is_label_unresolved
        else label_column
    )
    is_label_in_pixel_columns = (
        is_label_unresolved
        and label_column is None
        and infer_row_shape(len(columns), options) is None
    )
    columns = [column for column in columns if column != label_column]
    if header and not is_label_in_pixel_columns and not _is_pandas_mangled_row(header):
        columns = _find_numbered_pixel_columns(header, columns, options) or columns
    if infer_row_shape(len(columns) - is_label_in_pixel_columns, options) is None:
        raise (NotPixelTableError if column_count < 16 else ThimbleError)(
            f"{path} has {column_count} columns, which do not form a square image and a label; "
            "remove any extra columns, or set data.row_shape to [height, width]"
        )
    has_decimal_comma = delimiter != "," and any(
        "," in cell for row in rows for cell in row if is_number(cell)
    )
    return TableLayout(
        delimiter,
        skip_rows,
        header,
        column_count,
        columns,
        label_column,
        split_column,
        group_column,
        is_label_in_pixel_columns,
        decimal_point="," if has_decimal_comma else ".",
    )


def _detect_delimiter(line: str, path: Path) -> str:
    for delimiter in DELIMITERS:
        if line.count(delimiter) >= 3 or (
            delimiter in line
            and any(map(PACKED_PIXELS_PATTERN.fullmatch, parse_cells(line, delimiter)))
        ):
            return delimiter
    raise NotPixelTableError(
        f"{path} has no pixel rows; provide one image per row and one pixel per column. "
        "A label table requires an image's file name and its label in each row"
    )


def _mask_digits(name: str) -> str:
    return re.sub(r"\d+", "#", name.lower())


def _find_numbered_pixel_columns(
    header: Row, columns: list[int], options: ReadOptions
) -> list[int]:
    pattern_counts = Counter(_mask_digits(header[column]) for column in columns)
    pattern = max(pattern_counts, key=pattern_counts.__getitem__, default="")
    if not infer_row_shape(pattern_counts[pattern], options) or pattern_counts[
        pattern
    ] < 0.75 * len(columns):
        return []
    coordinates = {
        column: list(map(int, re.findall(r"\d+", header[column])))
        for column in columns
        if _mask_digits(header[column]) == pattern
    }
    # Sort numerically, since some tools put pixel10 before pixel2. Names may be (x, y) or (y, x).
    xy_order = sorted(coordinates, key=lambda column: coordinates[column][::-1])
    return (
        xy_order
        if xy_order == list(coordinates)
        else sorted(coordinates, key=coordinates.__getitem__)
    )


def _is_consecutive(cells: list[str]) -> bool:
    numbers = [int(cell) for cell in cells if cell.isdecimal()]
    return len(numbers) == len(cells) > 1 and all(
        current == previous + 1 for previous, current in pairwise(numbers)
    )


def _is_header(row: Row) -> bool:
    if any(map(PACKED_PIXELS_PATTERN.fullmatch, row)):
        return False
    numbers = [cell for cell in row if is_number(cell)]
    is_pandas_range = _is_consecutive(numbers) and numbers[0] in ("0", "1")
    has_label_name = "label" in (row[0].lower(), row[-1].lower())
    return (
        len(numbers) < len(row) / 2
        or is_pandas_range
        or has_label_name
        or _is_pandas_mangled_row(row)
    )


def _is_pandas_mangled_row(row: Row) -> bool:
    # pandas reads a headerless file's first row as the header, and renames 0, 0, 0 to 0, 0.1, 0.2.
    suffixes_by_value = defaultdict(list)
    for value, _, suffix in (
        cell.partition(".") for cell in row if re.fullmatch(r"\d+\.\d+", cell)
    ):
        suffixes_by_value[value].append(suffix)
    is_sequential = all(
        suffixes[0] in ("1", "2") and (len(suffixes) == 1 or _is_consecutive(suffixes))
        for suffixes in suffixes_by_value.values()
    )
    return (
        is_sequential
        and sum(map(len, suffixes_by_value.values())) >= 4
        and len(set(row)) == len(row)
    )


def _find_non_pixel_column(
    header: Row, rows: list[Row], columns: list[int], options: ReadOptions
) -> int | None:
    def has_text(column: int) -> bool:
        return any(cell and not is_number(cell) for cell in get_column(rows, column))

    if header and not header[0] and has_text(0):  # the labels were a pandas index
        return 0
    if not columns or infer_row_shape(len(columns), options):
        return None
    if header and not _is_pandas_mangled_row(header):  # as in `letter,pixel0,pixel1`
        pattern_counts = Counter(_mask_digits(header[column]) for column in columns)
        unique_columns = [
            column for column in columns if pattern_counts[_mask_digits(header[column])] == 1
        ]
        if len(unique_columns) == 1:
            return unique_columns[0]
    text_columns = list(filter(has_text, (columns[0], columns[-1])))
    return text_columns[0] if len(text_columns) == 1 else None


def infer_label_position(values: NDArray[Any], path: Path) -> int:
    """Return 0 if the label is the first column of `values` (rows, columns), or -1 if the last.

    A corner pixel correlates with the adjacent pixel, and a label does not.

    Raises:
        ThimbleError: Both columns, or neither, appear to contain pixels.
    """

    def is_pixel_column(column: int, adjacent_column: int) -> bool:
        edge, adjacent = values[:, column].astype(float), values[:, adjacent_column].astype(float)
        is_constant = len(edge) > 20 and edge.std() == 0  # a few rows can all have the same label
        if (
            np.mean(np.abs(edge - adjacent) < 0.5) > 0.9
            or is_constant
            or (edge != np.rint(edge)).any()
        ):
            return True
        return bool(
            len(edge) > 5
            and edge.std() * adjacent.std() > 0
            and np.corrcoef(edge, adjacent)[0, 1] > 0.5
        )

    first_is_pixel, last_is_pixel = is_pixel_column(0, 1), is_pixel_column(-1, -2)
    if first_is_pixel == last_is_pixel:
        raise ThimbleError(
            f"{path}: the label could be the first column or the last; {LABEL_COLUMN_HINT}"
        )
    return -1 if first_is_pixel else 0
