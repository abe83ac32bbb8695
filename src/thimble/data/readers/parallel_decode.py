"""Decoding image files on all cores, through the decode cache."""

import hashlib
import math
import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from thimble.core.cache import Cache, get_or_compute
from thimble.core.directories import get_file_signature
from thimble.core.progress import track_progress
from thimble.data.images import decode
from thimble.data.images.levels import ForegroundShade
from thimble.data.images.preprocess import get_draft_size, preprocess_image
from thimble.data.samples import MIN_NEAR_DUPLICATE_SIDE, create_thumbnail, hash_content
from thimble.data.splitting.similarity import THUMBNAIL_SIDE
from thimble.dataset import Images, InputSpec
from thimble.errors import ThimbleError, format_list
from thimble.hardware.workers import count_usable_cores, create_process_pool
from thimble.pipeline.pin import compute_build_id

LOSSY_FORMATS = ("JPEG", "MPO", "HEIF", "AVIF")  # their pixels depend on the decoder's version
HASH_BYTES = 16


class DecodedImage(NamedTuple):
    image: Images  # (height, width, channels)
    thumbnail: Images | None
    hashes: bytes
    max_value: float | None = None  # only for images with more than 8 bits
    is_float: bool = False
    foreground: ForegroundShade | None = None  # only for images with transparency

    @property
    def depends_on_levels(self) -> bool:
        """Whether the data set's white level or background changes these pixels."""
        return self.max_value is not None or self.foreground is not None

    def to_bytes(self) -> bytes | None:
        thumbnail = b"" if self.thumbnail is None else self.thumbnail.tobytes()
        return None if self.depends_on_levels else self.hashes + self.image.tobytes() + thumbnail

    @classmethod
    def from_bytes(cls, content: bytes, shape: tuple[int, int, int]) -> DecodedImage:
        pixels = np.frombuffer(content, np.uint8, offset=HASH_BYTES)
        image, remainder = np.split(pixels, [math.prod(shape)])
        thumbnail = remainder.reshape(THUMBNAIL_SIDE, THUMBNAIL_SIDE) if len(remainder) else None
        return cls(image.reshape(shape), thumbnail, content[:HASH_BYTES])


def decode_files(
    paths: list[Path], input_spec: InputSpec, split_seed: int, cache: Cache | None
) -> Iterator[tuple[int, DecodedImage]]:
    """Yield each image with its index in `paths`. Raises one ThimbleError for all bad files."""
    code_hash = compute_build_id(Path(__file__).parents[1])  # of the whole thimble.data package
    context = (code_hash, version("pillow"), version("pi-heif"), str(input_spec), split_seed)

    def get_key(path: Path) -> bytes:
        identity = (context, os.path.abspath(path), get_file_signature(path, with_ctime=True))
        return hashlib.sha256(repr(identity).encode()).digest()

    return get_or_compute(
        cache,
        paths,
        get_key,
        compute=partial(_decode_in_parallel, input_spec=input_spec, split_seed=split_seed),
        serialize=DecodedImage.to_bytes,
        deserialize=partial(DecodedImage.from_bytes, shape=input_spec.shape),
    )


def _decode_in_parallel(
    paths: Sequence[Path], input_spec: InputSpec, split_seed: int
) -> Iterator[DecodedImage]:
    worker_count, errors = count_usable_cores(), []
    # Without fork, a worker process would import the caller's script and run it again.
    create_pool = create_process_pool if sys.platform == "linux" else ThreadPoolExecutor
    with create_pool(worker_count) as pool:
        # Submit first: the workers must be forked before the progress bar starts its thread.
        results = pool.map(
            partial(_decode_file, input_spec=input_spec, split_seed=split_seed),
            paths,
            chunksize=min(64, 1 + len(paths) // (4 * worker_count)),
        )
        with track_progress("decoding", len(paths)) as advance:
            for result in results:
                if isinstance(result, ThimbleError):
                    errors.append(result)
                else:
                    yield result
                advance(1)
    if errors:
        raise ThimbleError(f"fix or remove these unreadable images:{format_list(errors, 10_000)}")


def _decode_file(path: Path, input_spec: InputSpec, split_seed: int) -> DecodedImage | ThimbleError:
    try:
        with decode.open_image(path) as image:
            has_thumbnail = min(image.size) >= MIN_NEAR_DUPLICATE_SIDE  # before draft reduces it
            image.draft(None, get_draft_size(input_spec))
            pixels = preprocess_image(image, input_spec)
            content = path.read_bytes() if image.format in LOSSY_FORMATS else _get_pixels(image)
            return DecodedImage(
                pixels,
                _decode_thumbnail(path, image, input_spec) if has_thumbnail else None,
                hash_content(content, split_seed),
                max_value=decode.get_max_value(image),
                is_float=image.mode == "F",
                foreground=decode.classify_foreground(image),
            )
    except ThimbleError as error:
        return error


def _decode_thumbnail(path: Path, decoded: Image.Image, input_spec: InputSpec) -> Images:
    # Always at the same JPEG draft scale, or data.size would change the near-duplicate groups.
    with decode.open_image(path) as reopened:
        reopened.draft(None, (THUMBNAIL_SIDE, THUMBNAIL_SIDE))
        image = decoded if sorted(reopened.size) == sorted(decoded.size) else reopened
        return create_thumbnail(
            decode.convert_to_8_bit(image, input_spec.white_level, input_spec.background)
        )


def _get_pixels(image: Image.Image) -> Images:
    # As an array source would hold them, so that both give the same sample id.
    image = decode.apply_exif_orientation(image)
    if image.mode == "P":
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return np.asarray(image)
