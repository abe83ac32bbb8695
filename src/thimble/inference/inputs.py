"""Reading the inputs of `predict`, and preprocessing them like the model's training data."""

import math
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from thimble.core.directories import walk_files
from thimble.core.log import logger
from thimble.core.text import escape_unprintable
from thimble.data.config import ReadOptions, get_read_options
from thimble.data.images.decode import is_image_file
from thimble.data.images.preprocess import preprocess_image, read_image
from thimble.data.readers.array_files import infer_array_role, is_array_file, read_arrays
from thimble.data.readers.arrays import (
    SourceArray,
    convert_to_images,
    infer_array_white_level,
    infer_row_shape,
)
from thimble.dataset import DataInfo, Images, InputSpec, to_pil_image
from thimble.errors import ThimbleError

MAX_DECODE_THREADS = 8  # each may hold a full-size photo
TINY_FILE_BYTES = 4096  # decoding these is nearly all Python, so threads only contend for the GIL


@dataclass(frozen=True)
class InputImage:
    image: Images  # (height, width, channels)
    path: str | None = None
    index: int | None = None


def read_inputs(
    inputs: object, info: DataInfo, label_column: str = "auto"
) -> Iterator[InputImage | ThimbleError]:
    """Yield each image lazily and in order, or a ThimbleError in place of an unreadable input."""
    for are_image_files, items in groupby(_flatten_inputs(inputs), _is_image_path):
        if are_image_files:
            with ThreadPoolExecutor(min(MAX_DECODE_THREADS, os.cpu_count() or 1)) as pool:
                while paths := list(islice(items, 256)):
                    read_file = partial(_read_image_file, input_spec=info.input_spec)
                    are_tiny = all(map(_is_tiny_file, paths))
                    yield from list(
                        map(read_file, paths) if are_tiny else pool.map(read_file, paths)
                    )
            continue
        for item in items:
            try:
                yield from _read_other_input(item, info, label_column)
            except ThimbleError as error:
                yield error
            except OSError as error:
                yield ThimbleError(f"{item}: {error.strerror or error}")


def _flatten_inputs(inputs: object) -> Iterator[Any]:
    if isinstance(inputs, str | os.PathLike):
        path = Path(inputs)
        yield from (_list_image_files(path) if path.is_dir() else []) or [path]
    elif (
        isinstance(inputs, Iterable)
        and not isinstance(inputs, bytes)
        and not hasattr(inputs, "__array__")
    ):
        for item in inputs:
            yield from _flatten_inputs(item)
    else:
        yield inputs


def _list_image_files(directory: Path) -> list[Path]:
    visited = {os.path.realpath(directory)}

    # Symlinks are followed, and may form a cycle.
    def mark_visited(subdirectory: str) -> bool:
        is_new = (target := os.path.realpath(subdirectory)) not in visited
        visited.add(target)
        return is_new

    files = walk_files(directory, ordered=True, should_enter=mark_visited)
    return list(filter(is_image_file, map(Path, files)))


def _is_image_path(item: object) -> bool:
    return isinstance(item, Path) and not is_array_file(item) and not item.is_dir()


def _is_tiny_file(path: Path) -> bool:
    return os.path.isfile(path) and path.stat().st_size <= TINY_FILE_BYTES


def _read_image_file(path: Path, input_spec: InputSpec) -> InputImage | ThimbleError:
    try:
        return InputImage(read_image(path, input_spec), str(path))
    except ThimbleError as error:
        return error


def _read_other_input(item: object, info: DataInfo, label_column: str) -> Iterator[InputImage]:
    input_spec = info.input_spec
    if isinstance(item, Image.Image):
        # Read a JPEG that is not yet decoded from its file, so that both give identical pixels.
        name = item.filename if isinstance(item, JpegImageFile) and item.tile else ""
        yield InputImage(
            read_image(Path(os.fsdecode(name)), input_spec)
            if os.path.isfile(name)
            else preprocess_image(item, input_spec)
        )
        return
    options = get_read_options(info, label_column)
    if isinstance(item, Path):
        if item.is_dir():
            raise ThimbleError(f"{item}: no images in this directory")
        arrays = read_arrays(item, options)
        if len(arrays) > 1 or arrays[0].values.ndim < 2:
            arrays = [array for array in arrays if infer_array_role(array, options) == "images"]
        if not arrays:
            raise ThimbleError(f"{item} holds no images; name the array `images`")
        if item.suffix.lower() == ".npy":
            arrays[0].values = _add_batch_axis(arrays[0].values, input_spec)
    elif hasattr(item, "__array__") and np.ndim(item):
        arrays = [SourceArray(Path("the array"), _add_batch_axis(np.asarray(item), input_spec))]
        options = options.model_copy(update={"transpose": False})
    else:
        raise ThimbleError(
            f"cannot read an input of type {type(item).__name__}; pass a path, PIL image or array"
        )
    white_level = infer_array_white_level(arrays, options, info.pixel_max)
    for array in arrays:
        if array.layout:
            logger.info(escape_unprintable(f"{array}: {array.layout}"))
        origin = str(array) if isinstance(item, Path) else None
        for index, image in enumerate(convert_to_images(array, options, white_level)):
            yield InputImage(preprocess_image(to_pil_image(image), input_spec), origin, index)


def _add_batch_axis(array: NDArray[Any], input_spec: InputSpec) -> NDArray[Any]:
    is_one_image = (
        array.ndim == 1
        or (array.ndim == 2 and not _has_flattened_rows(array, input_spec))
        or (array.ndim == 3 and array.shape[2] in (1, 3, 4))
        or (array.ndim == 3 and array.shape[0] == input_spec.channels == 3)
    )
    return array[None] if is_one_image else array


def _has_flattened_rows(array: NDArray[Any], input_spec: InputSpec) -> bool:
    """Decide from the pixels whether (100, 784) is 100 images of 28x28, or one wide image."""
    rows, width = array.shape
    shape = infer_row_shape(width, ReadOptions())
    if width == math.prod(input_spec.shape) or shape is None or shape[0] < 8 or rows == width:
        return bool(width == math.prod(input_spec.shape))
    sample, row_length = array[:256].astype(float), shape[1] * shape[2]
    vertical_difference, distant_difference = (
        np.abs(sample[:, lag:] - sample[:, :-lag]).mean() for lag in (row_length, row_length // 2)
    )
    # Pixels correlate at a lag of one image row.
    if rows == 1 or vertical_difference < 0.85 * distant_difference:
        return True
    if np.abs(np.diff(sample, axis=0)).mean() <= 0.7 * vertical_difference:
        return False
    raise ThimbleError(
        f"an array of {array.shape} could be one image or {rows} flattened ones; reshape it to "
        f"(1, {rows}, {width}) or ({rows}, {shape[0]}, {shape[1]}, {shape[2]})"
    )
