"""Reading an NPZ, NPY, IDX or CSV file, and inferring the role of each array in it."""

import math
import re
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from thimble.core.limits import check_decoded_size
from thimble.core.memmap import needs_memory_map, read_exact_bytes
from thimble.data.config import ReadOptions
from thimble.data.discovery.columns import TABLE_NAME_PATTERN, parse_cells, read_nonempty_lines
from thimble.data.discovery.names import (
    GROUP_KEYWORDS,
    IMAGE_KEYWORDS,
    LABEL_KEYWORDS,
    extract_content_tokens,
    normalize_label,
    tokenize_name,
)
from thimble.data.readers.arrays import SourceArray
from thimble.data.readers.idx import IDX_SUFFIX_PATTERN, read_idx
from thimble.errors import ThimbleError

NUMPY_SUFFIXES = (".npz", ".npy")


def is_array_file(path: Path) -> bool:
    """Return whether `path` has an NPZ, NPY, IDX, CSV or TSV suffix."""
    return path.suffix.lower() in NUMPY_SUFFIXES or bool(
        TABLE_NAME_PATTERN.fullmatch(path.name) or IDX_SUFFIX_PATTERN.search(path.name)
    )


def get_array_stem(path: Path) -> str:
    """Return the file name without its format suffix, such as `.csv.gz` or `-idx3-ubyte`."""
    return re.sub(r"(?i)\.(csv|tsv|np[yz])(\.gz)?$", "", IDX_SUFFIX_PATTERN.sub("", path.name))


def read_arrays(path: Path, options: ReadOptions) -> list[SourceArray]:
    """Read every array in a file, raising ThimbleError if it is unsupported or corrupt."""
    if path.suffix.lower() in NUMPY_SUFFIXES:
        return _read_numpy_file(path)
    if IDX_SUFFIX_PATTERN.search(path.name):
        return [SourceArray(path, read_idx(path))]
    if not TABLE_NAME_PATTERN.fullmatch(path.name):
        raise ThimbleError(
            f"{path} is not a manifest (.yaml), a table (.csv, .tsv, .csv.gz) or an NPZ, "
            "NPY or IDX file. "
            "Extract an archive first; for image files, specify their directory"
        )
    # Imported lazily: pyarrow is slow to import, and only tables require it.
    from thimble.data.readers.pixel_table import read_pixel_table

    return [read_pixel_table(path, options)]


def read_label_list(path: Path) -> SourceArray | None:
    """Read a pixel table's separate label file, or return None unless it has exactly one column."""
    with read_nonempty_lines(path) as lines:
        rows = [parse_cells(line, ",") for _, line in lines]
    if not rows or any(len(row) != 1 for row in rows):
        return None
    return SourceArray(path, np.array(rows[rows[0][0].lower() in LABEL_KEYWORDS :]).reshape(-1))


def infer_array_role(array: SourceArray, options: ReadOptions) -> str | None:
    """Return "images", "labels", "groups" or None, from the array's name or else its shape."""
    if array.layout:
        return "images"
    has_key = array.key and not re.fullmatch(r"arr_\d+", array.key)
    name = array.key if has_key else get_array_stem(array.path)
    tokens, content_tokens = set(tokenize_name(name)), set(extract_content_tokens(name))
    is_vector = array.values.ndim == 1 or array.values.shape[1:] == (1,)
    group_tokens = (
        GROUP_KEYWORDS if options.groups == "auto" else set(tokenize_name(options.groups))
    )
    if is_vector and content_tokens and content_tokens <= group_tokens:
        return "groups"
    if (
        tokens & LABEL_KEYWORDS
        and not tokens & {"names", "map", "mapping"}
        and array.values.ndim <= 2
    ):
        return (
            "labels"
            if is_vector or array.values.shape[1] < 16 or _is_binary(array.values)
            else "images"
        )
    if array.values.ndim < 2 or is_vector:
        return "labels" if is_vector and not has_key else None
    return "images" if tokens & IMAGE_KEYWORDS or not has_key or array.values.ndim > 2 else None


def convert_to_label_names(array: SourceArray) -> list[str]:
    """Return a class name per row of an array of shape (count,), (count, 1) or one-hot.

    Raises:
        ThimbleError: The array is multi-label, has another shape, or has non-integer floats.
    """
    labels = array.values
    if labels.ndim == 2 and labels.shape[1] > 1:
        if not (_is_binary(labels) and (labels.sum(axis=1) == 1).all()):
            raise ThimbleError(f"{array} is multi-label; provide one label per image")
        labels = labels.argmax(axis=1)
    if labels.ndim == 0 or labels.size != len(labels):
        raise ThimbleError(f"{array} has shape {labels.shape}; provide one label per image")
    if labels.dtype.kind == "f" and not (labels == np.rint(labels)).all():
        raise ThimbleError(f"{array} has NaN or fractional labels; use integers or strings")
    unique_labels, inverse = np.unique(labels, return_inverse=True)
    names = list(map(normalize_label, unique_labels.tolist()))
    return [names[index] for index in inverse.ravel().tolist()]


def _is_binary(values: NDArray[Any]) -> bool:
    return bool(np.isin(values, (0, 1)).all())


def _read_numpy_file(path: Path) -> list[SourceArray]:
    try:
        if path.suffix.lower() == ".npy":
            check_decoded_size(path.stat().st_size, path)
            with path.open("rb") as file:
                return [SourceArray(path, _read_npy(file, path.stat().st_size))]
        with zipfile.ZipFile(path) as archive:
            check_decoded_size(sum(entry.file_size for entry in archive.infolist()), path)
            return [
                SourceArray(
                    path,
                    _read_npy(archive.open(entry), entry.file_size),
                    entry.filename.removesuffix(".npy"),
                )
                for entry in archive.infolist()
                if entry.filename.endswith(".npy")
            ]
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        if "pickle" in str(error):
            raise ThimbleError(
                f"{path} contains pickled objects, which can execute code when loaded; "
                "save numeric arrays, with all images the same size"
            ) from error
        raise ThimbleError(
            f"{path} is not a valid {path.suffix[1:].upper()} file ({error}); save it again"
        ) from error


def _read_npy(file: IO[bytes], byte_count: int) -> NDArray[Any]:
    if not needs_memory_map(byte_count):
        return np.asarray(npy.read_array(file, allow_pickle=False))
    is_version_1 = npy.read_magic(file) == (1, 0)
    shape, is_fortran_order, dtype = (
        npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
    )(file)
    if dtype.hasobject or math.prod(shape) * dtype.itemsize > byte_count:
        raise ValueError("pickle" if dtype.hasobject else "the array data is truncated")
    content = read_exact_bytes(file, math.prod(shape) * dtype.itemsize)
    return content.view(dtype).reshape(shape, order="F" if is_fortran_order else "C")
