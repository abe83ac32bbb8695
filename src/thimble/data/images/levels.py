"""Choosing one white level and one background value for a set of images."""

from collections.abc import Iterable
from typing import Literal

ForegroundShade = Literal["light", "dark", "middle"]

MAX_UNIT_FLOAT = 1.25  # resampling can push floats in [0, 1] slightly above 1


def infer_white_level(
    max_value: float, is_float: bool, training_white_level: float | None = None
) -> float:
    """Return the pixel value that represents white in data whose maximum is `max_value`.

    The result is `training_white_level` if the data is consistent with that scale.
    """
    if max_value <= MAX_UNIT_FLOAT and (
        not training_white_level
        or training_white_level == 1
        or (is_float and training_white_level / 8 > MAX_UNIT_FLOAT)
    ):
        return 1
    if training_white_level and max_value <= training_white_level:
        return training_white_level
    # Cameras and scanners store 8 to 14 significant bits in a 16-bit file.
    return next((2**bits - 1 for bits in (8, 10, 12, 14, 16) if max_value < 2**bits), max_value)


def choose_background(shades: Iterable[ForegroundShade]) -> int:
    """Return the gray level for transparent pixels: 255, unless that hides a light foreground."""
    unique_shades = set(shades)
    if "light" not in unique_shades:
        return 255
    return 128 if "dark" in unique_shades else 0
