"""Reading IDX files, the format of MNIST and its variants."""

import math
import re
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thimble.core.compression import DECOMPRESSION_ERRORS, open_decompressed
from thimble.core.limits import check_decoded_size
from thimble.core.memmap import read_exact_bytes
from thimble.errors import ThimbleError

IDX_SUFFIX_PATTERN = re.compile(r"[-_.]idx\d[-_.](ubyte|int)(\.gz)?$", re.IGNORECASE)
DTYPES_BY_CODE = {0x08: "u1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_idx(path: Path) -> NDArray[Any]:
    """Return the array in an IDX file, optionally compressed, or raise ThimbleError if invalid."""
    try:
        with open_decompressed(path) as file:
            reserved, type_code, ndim = struct.unpack(">HBB", file.read(4))
            if reserved or type_code not in DTYPES_BY_CODE or not 1 <= ndim <= 8:
                raise ThimbleError(f"{path} has an invalid IDX header; replace the file")
            shape = struct.unpack(f">{ndim}I", file.read(4 * ndim))
            byte_count = math.prod(shape) * np.dtype(DTYPES_BY_CODE[type_code]).itemsize
            check_decoded_size(byte_count, path)
            content = read_exact_bytes(file, byte_count)
            if file.read(1):
                raise EOFError
    except (struct.error, *DECOMPRESSION_ERRORS) as error:
        raise ThimbleError(f"{path} is truncated or corrupt; replace the file") from error
    values = content.view(DTYPES_BY_CODE[type_code]).reshape(shape)
    is_qmnist = type_code == 0x0C and shape[1:] == (8,)  # the label, then writer metadata
    return values[:, 0] if is_qmnist else values
