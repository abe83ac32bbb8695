"""Validating the in-memory arrays that `load_dataset` accepts."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from thimble.data.discovery.names import infer_split
from thimble.data.readers.array_files import convert_to_label_names
from thimble.data.readers.arrays import SourceArray
from thimble.errors import ThimbleError


def wrap_arrays(source: object) -> list[SourceArray]:
    """Wrap `(images, labels[, groups])`, or a dict of such tuples by split name."""
    if not (isinstance(source, Mapping) and source):
        return [_wrap_tuple(source, "images", None)]
    if invalid := [name for name in source if not infer_split(str(name))]:
        raise ThimbleError(f"source has the key {invalid[0]!r}; use train, val or test")
    return [
        _wrap_tuple(arrays, str(name), infer_split(str(name))) for name, arrays in source.items()
    ]


def _wrap_tuple(arrays: object, name: str, split: str | None) -> SourceArray:
    if not (isinstance(arrays, tuple | list) and len(arrays) in (2, 3)):
        raise ThimbleError(
            f"source has the type {type(arrays).__name__}; pass a path, a tuple (images, labels) "
            "or (images, labels, groups), or a dict of such tuples by split name"
        )
    try:
        images, *columns = map(np.asarray, arrays)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ThimbleError(
            f"cannot convert {name} to an array ({error}); pass images of one size, on the CPU"
        ) from error
    names: dict[str, list[str]] = {}
    for role, values, original in zip(("labels", "groups"), columns, arrays[1:], strict=False):
        if values.shape[:1] != images.shape[:1] or not values.ndim:
            raise ThimbleError(
                f"{name} has the shape {images.shape} and its {role} have the shape "
                f"{values.shape}; pass one per image"
            )
        # numpy turns None and NaN into the classes "None" and "nan".
        if any(value is None or value != value for value in np.asarray(original, object).flat):
            raise ThimbleError(f"{role} has a missing value; fill it in, or remove that sample")
        values = values.astype(str) if values.dtype == object else values
        names[role] = convert_to_label_names(SourceArray(Path(role), values))
    return SourceArray(
        Path(name),
        images,
        labels=names["labels"],
        splits=[split] * len(images),
        groups=names.get("groups"),
    )
