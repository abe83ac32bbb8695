"""Array allocation that memory-maps large arrays, so that a data set can exceed RAM."""

import math
import os
import shutil
import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from thimble.core import limits
from thimble.errors import ThimbleError

READ_CHUNK_SIZE = 2**22  # a decompressor buffers all the bytes that one call requests


def needs_memory_map(byte_count: int) -> bool:
    return byte_count > limits.MAX_IN_MEMORY_BYTES


def allocate_array(shape: Sequence[int], dtype: DTypeLike = np.uint8) -> NDArray[Any]:
    """Return an uninitialized array. A large one is backed by an unlinked temporary file."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    if not needs_memory_map(byte_count):
        return np.empty(shape, dtype)
    directory = os.environ.get("THIMBLE_TMPDIR") or tempfile.gettempdir()
    # Checked first, because writing to a mapping on a full disk raises SIGBUS.
    if byte_count > (free_bytes := shutil.disk_usage(directory).free):
        raise ThimbleError(
            f"{directory} has {free_bytes / 2**30:,.1f} GiB free, and the images need "
            f"{byte_count / 2**30:,.1f} GiB; free disk space, set THIMBLE_TMPDIR to a directory "
            "on another disk, or lower data.size"
        )
    with tempfile.TemporaryFile(dir=directory) as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=tuple(shape)))


def take_rows(array: NDArray[Any], indices: NDArray[np.int64]) -> NDArray[Any]:
    output = allocate_array((len(indices), *array.shape[1:]), array.dtype)
    return array.take(indices, axis=0, out=output, mode="clip")  # other modes buffer a copy


def concatenate_arrays(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Return one C-contiguous array, without a copy if `arrays` is already one."""
    if len(arrays) == 1 and arrays[0].flags.c_contiguous:
        return arrays[0]
    output = allocate_array((sum(map(len, arrays)), *arrays[0].shape[1:]), arrays[0].dtype)
    return np.concatenate(arrays, out=output)


def read_exact_bytes(file: Any, byte_count: int) -> NDArray[np.uint8]:
    """Read `byte_count` bytes from a binary file, or raise EOFError."""
    content = allocate_array([byte_count])
    for start in range(0, byte_count, READ_CHUNK_SIZE):
        chunk = content[start : start + READ_CHUNK_SIZE]
        if file.readinto(chunk.data) != len(chunk):
            raise EOFError("the file is truncated")
    return content
