"""Converting numeric arrays in the common layouts and value ranges to uint8 images."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thimble.core.memmap import allocate_array, concatenate_arrays
from thimble.data.config import ReadOptions
from thimble.data.images.levels import MAX_UNIT_FLOAT, infer_white_level
from thimble.dataset import Images
from thimble.errors import ThimbleError


@dataclass
class SourceArray:
    """An array as stored in a file, with its per-row metadata."""

    path: Path
    values: NDArray[Any]
    key: str = ""  # the array's name in an NPZ file
    labels: list[str] | None = None
    splits: list[str | None] | None = None
    groups: Sequence[str | None] | None = None
    layout: str = ""  # a description of a pixel table's columns; empty for other formats

    def __str__(self) -> str:
        return f"{self.path}[{self.key}]" if self.key else str(self.path)


def infer_array_white_level(
    arrays: list[SourceArray], options: ReadOptions, training_white_level: float | None = None
) -> float:
    """Return a single white level (the pixel value that maps to 255) for all `arrays`.

    `options.pixel_max` overrides the inference. Pass `training_white_level` when predicting.

    Raises:
        ThimbleError: An array is empty or non-numeric, or its range does not fit the white level.
    """
    ranges = []
    for array in arrays:
        if array.values.dtype.kind not in "buif":
            raise ThimbleError(f"{array} has dtype {array.values.dtype}; pixels must be numeric")
        if array.values.size == 0:
            raise ThimbleError(f"{array} contains no images (shape {array.values.shape})")
        ranges.append((float(array.values.min()), float(array.values.max())))
    max_value = max(high for _, high in ranges)
    dtypes = [array.values.dtype for array in arrays]
    if options.pixel_max != "auto":
        white_level = options.pixel_max
    else:
        is_16_bit = any(dtype.kind in "ui" and dtype.itemsize == 2 for dtype in dtypes)
        preferred_level = (
            training_white_level
            if training_white_level and (is_16_bit or training_white_level < 255 or max_value > 255)
            else None
        )
        white_level = infer_white_level(
            max_value, any(dtype.kind == "f" for dtype in dtypes), preferred_level
        )
        # In other dtypes, a value such as 300 is a data error, not a higher bit depth.
        white_level = (
            white_level if is_16_bit or white_level == preferred_level else min(white_level, 255)
        )
    upper_bound = MAX_UNIT_FLOAT if white_level == 1 else white_level
    for array, (low, high) in zip(arrays, ranges, strict=True):
        has_scale_mismatch = (
            array.values.dtype.kind == "f" and 0 < high <= MAX_UNIT_FLOAT < white_level / 8
        )
        if has_scale_mismatch or not 0 <= low <= high <= upper_bound:  # also rejects NaN
            relation = "inconsistent with" if has_scale_mismatch else "outside"
            raise ThimbleError(
                f"{array} has pixel values from {low:g} to {high:g}, {relation} 0 to "
                f"{white_level:g}. Provide unnormalized pixels on a single scale, or set "
                "data.pixel_max to the value of white"
            )
    return white_level


def convert_to_images(array: SourceArray, options: ReadOptions, white_level: float) -> Images:
    """Convert `array` to uint8 images of shape (count, height, width, channels).

    The input shape is (count, pixels), (count, height, width), or 4-D with channels first or last.
    Any other shape raises ThimbleError. Values are rescaled so that `white_level` becomes 255.
    """
    images = _rescale_to_uint8(array.values, white_level)
    if images.ndim == 2:
        images = _unflatten_rows(images, options, array)
    elif images.ndim == 3:
        images = images[..., None]
    elif images.ndim == 4 and images.shape[3] not in (1, 3, 4) and images.shape[1] in (1, 3):
        images = images.transpose(0, 2, 3, 1)
    if images.ndim != 4 or images.shape[3] not in (1, 3, 4):
        sample_type = "volumes or videos" if images.ndim > 3 else "scalars"
        raise ThimbleError(
            f"{array} has shape {images.shape}, so its samples are {sample_type}; provide "
            "two-dimensional grayscale or RGB images"
        )
    return concatenate_arrays([images.swapaxes(1, 2) if options.transpose is True else images])


def infer_row_shape(value_count: int, options: ReadOptions) -> tuple[int, int, int] | None:
    """Return (height, width, channels) for a flat row of `value_count` values, or None.

    The image must be square unless `options.row_shape` is set.
    """
    for channels in (1, 3):
        side = math.isqrt(max(value_count, 0) // channels)
        height, width = (side, side) if options.row_shape == "auto" else options.row_shape
        if height > 1 and height * width * channels == value_count:
            return height, width, channels
    return None


def _unflatten_rows(rows: Images, options: ReadOptions, origin: object) -> Images:
    shape = infer_row_shape(rows.shape[1], options)
    if shape is None:
        raise ThimbleError(
            f"{origin} has {rows.shape[1]} values per image, which do not form a square; "
            "set data.row_shape to [height, width]"
        )
    height, width, channels = shape
    # Channels are interleaved (RGBRGB...) or planar (RR...GG...BB...). The wrong interpretation
    # has a much higher total variation.
    interleaved = rows.reshape(-1, height, width, channels)
    planar = rows.reshape(-1, channels, height, width).transpose(0, 2, 3, 1)
    return (
        planar
        if _compute_total_variation(planar) < 0.9 * _compute_total_variation(interleaved)
        else interleaved
    )


def _compute_total_variation(images: Images) -> float:
    sample = images[:256].astype(np.int16)
    return float(sum(np.abs(np.diff(sample, axis=axis)).mean() for axis in (1, 2)))


def _rescale_to_uint8(values: NDArray[Any], white_level: float) -> Images:
    if white_level == 255 and values.dtype == np.uint8:
        return values
    scaled = allocate_array(values.shape)
    chunk_size = 1 + 2**20 // values[0].size  # chunked, since float64 takes 8 times the memory
    for start in range(0, len(values), chunk_size):
        chunk = values[start : start + chunk_size] * (255 / white_level)
        scaled[start : start + chunk_size] = np.rint(chunk).clip(max=255)
    return scaled
