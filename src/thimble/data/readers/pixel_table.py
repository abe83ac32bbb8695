"""Reading a pixel table: a CSV file with one image per row."""

from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from thimble.core.limits import MAX_TABLE_BYTES, check_decoded_size
from thimble.data.config import ReadOptions
from thimble.data.discovery.columns import is_number, parse_cells, parse_splits, read_nonempty_lines
from thimble.data.discovery.names import normalize_label
from thimble.data.discovery.table_layout import (
    TableLayout,
    infer_label_position,
    infer_table_layout,
)
from thimble.data.readers.arrays import SourceArray
from thimble.errors import ThimbleError

TEXT_CHUNK_SIZE = 2**25  # in characters


def read_pixel_table(path: Path, options: ReadOptions) -> SourceArray:
    """Return a table's pixel values, of shape (rows, pixels), with its labels, splits and groups.

    Raises:
        ThimbleError: The layout is ambiguous, a row is invalid, or the table is too large.
    """
    with read_nonempty_lines(path) as lines:
        layout = infer_table_layout([line for _, line in islice(lines, 30)], options, path)
    chunks, byte_count = [], 0
    text_columns: dict[int | None, list[str]] = {
        layout.label_column: [],
        layout.split_column: [],
        layout.group_column: [],
    }
    try:
        for batch in _iterate_record_batches(path, layout):
            if np.isnan(values := _extract_pixels(batch, layout)).any():
                raise ValueError("a value is missing")
            for column in text_columns.keys() - {None}:
                text_columns[column] += map(str.strip, batch[str(column)].to_pylist())
            uint8_values = values.clip(0, 255).astype(np.uint8)
            chunks.append(uint8_values if (uint8_values == values).all() else values)
            check_decoded_size(byte_count := byte_count + chunks[-1].nbytes, path, MAX_TABLE_BYTES)
        values = np.concatenate(chunks)
        if "" in text_columns[layout.label_column]:
            raise ValueError("a label is missing")
    except ValueError as error:  # pyarrow's errors are ValueErrors, and have no line number
        _raise_for_invalid_line(path, layout, error)

    label_column, labels = layout.label_column, text_columns[layout.label_column]
    if layout.is_label_in_pixel_columns:
        position = infer_label_position(values, path)
        label_column, labels = layout.pixel_columns[position], values[:, position].tolist()
        values = values[:, 1:] if position == 0 else values[:, :-1]
    return SourceArray(
        path,
        values,
        labels=None if label_column is None else list(map(cache(normalize_label), labels)),
        splits=None
        if layout.split_column is None
        else parse_splits(text_columns[layout.split_column], path),
        groups=None if layout.group_column is None else text_columns[layout.group_column],
        layout=layout.format_description(label_column),
    )


def _iterate_record_batches(path: Path, layout: TableLayout) -> Iterator[Any]:
    numeric_columns = set(layout.pixel_columns) if len(layout.pixel_columns) > 1 else set()
    column_types = {
        str(column): pa.float32() if column in numeric_columns else pa.string()
        for column in range(layout.column_count)
    }
    # pyarrow parses a stream on one core, but an in-memory buffer on all cores.
    for lines in _iterate_line_chunks(path, layout.skip_rows):
        max_line_length = max(map(len, lines))
        yield from csv.read_csv(
            pa.py_buffer("".join(lines).encode()),
            csv.ReadOptions(
                column_names=list(column_types), block_size=max(2**21, 4 * max_line_length)
            ),
            csv.ParseOptions(delimiter=layout.delimiter),
            csv.ConvertOptions(
                column_types=column_types, null_values=[""], decimal_point=layout.decimal_point
            ),
        ).to_batches()


def _iterate_line_chunks(path: Path, skip_rows: int) -> Iterator[list[str]]:
    chunk: list[str] = []
    character_count = 0
    with read_nonempty_lines(path) as lines:
        for _, line in islice(lines, skip_rows, None):
            if character_count > TEXT_CHUNK_SIZE:
                yield chunk
                chunk, character_count = [], 0
            chunk.append(line)
            character_count += len(line)
    yield chunk


def _extract_pixels(batch: Any, layout: TableLayout) -> NDArray[np.float32]:
    if len(layout.pixel_columns) > 1:
        return np.asarray(batch.select(layout.pixel_columns).to_tensor(null_to_nan=True))
    cells = [
        cell.strip("[] ").replace(",", " ") for cell in batch[layout.pixel_columns[0]].to_pylist()
    ]
    pixel_count = max(len(cell.split()) for cell in cells[:30])
    return np.loadtxt([cell or "nan " * pixel_count for cell in cells], np.float32, ndmin=2)


def _raise_for_invalid_line(path: Path, layout: TableLayout, error: Exception) -> NoReturn:
    with read_nonempty_lines(path) as lines:
        pixel_counts = set()
        for line_number, line in islice(lines, layout.skip_rows, None):
            cells, location = parse_cells(line, layout.delimiter), f"{path}, line {line_number}"
            if len(cells) != layout.column_count:
                raise ThimbleError(
                    f"{location}: {len(cells)} columns, but the first row has "
                    f"{layout.column_count}; fix or remove the line"
                )
            if layout.label_column is not None and not cells[layout.label_column]:
                raise ThimbleError(f"{location}: the label is empty; add one or remove the line")
            if len(layout.pixel_columns) == 1:
                pixel_counts.add(len(cells[layout.pixel_columns[0]].split()))
                if len(pixel_counts) > 1:
                    raise ThimbleError(
                        f"{location}: the pixel count differs from that of the preceding rows; fix "
                        "or remove the line"
                    )
                continue
            invalid_separator = "," if layout.decimal_point == "." else "."
            for column in layout.pixel_columns:
                cell = cells[column]
                if not cell.isdecimal() and (not is_number(cell) or invalid_separator in cell):
                    raise ThimbleError(
                        f"{location}, column {column + 1}: {cell!r} is not a pixel value; fix or "
                        "remove the line"
                    )
    raise ThimbleError(f"{path} cannot be parsed as rows of numbers ({error})") from error
