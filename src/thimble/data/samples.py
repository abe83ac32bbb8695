"""A source's samples before splitting. Each is identified by its content before it is resized."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from thimble.core.memmap import allocate_array
from thimble.data.images.decode import convert_to_8_bit
from thimble.data.splitting.similarity import THUMBNAIL_SIDE
from thimble.dataset import Images, InputSpec, to_pil_image

# Smaller images, such as MNIST's, lack the detail that separates near-duplicates from similar ones.
MIN_NEAR_DUPLICATE_SIDE = 40
BASE_32_ALPHABET = "abcdefghijklmnopqrstuvwxyz234567"


class Thumbnails:
    """Grayscale thumbnails of the samples that are large enough for near-duplicate detection."""

    def __init__(self, sample_count: int) -> None:
        self.is_present = np.zeros(sample_count, bool)

    @classmethod
    def from_images(cls, images: Sequence[Images] | Images, background: int | None) -> Thumbnails:
        thumbnails = cls(len(images))
        for index, image in enumerate(images):
            if min(image.shape[:2]) >= MIN_NEAR_DUPLICATE_SIDE:
                opaque = convert_to_8_bit(to_pil_image(image), background=background)
                thumbnails[index] = create_thumbnail(opaque)
        return thumbnails

    @cached_property
    def pixels(self) -> NDArray[np.uint8]:
        return allocate_array((len(self.is_present), THUMBNAIL_SIDE, THUMBNAIL_SIDE))

    def __setitem__(self, index: int, pixels: NDArray[np.uint8]) -> None:
        self.is_present[index], self.pixels[index] = True, pixels


@dataclass
class Samples:
    """Each list and array has one entry per sample."""

    paths: list[str]  # relative to the source; `file#row` for a row of an array
    labels: list[str]
    splits: list[str | None]  # as the source specifies them
    groups: list[str | None]  # likewise
    hashes: NDArray[np.uint64]  # (count, 2): of the content, and of it salted with split_seed
    thumbnails: Thumbnails
    images: Images
    input_spec: InputSpec
    pixel_max: float | None = None  # the white level of an array source

    @cached_property
    def ids(self) -> list[str]:
        """Content-derived ids, which survive a rename or a relabel."""
        occurrences: Counter[str] = Counter()
        ids = []
        # The first ten base-32 digits of each hash.
        digits = self.hashes[:, :1].byteswap() >> np.arange(59, 9, -5, dtype=np.uint64) & 31
        for prefix in np.array(list(BASE_32_ALPHABET))[digits].view("U10").ravel().tolist():
            occurrences[prefix] += 1
            ids.append(prefix if occurrences[prefix] == 1 else f"{prefix}-{occurrences[prefix]}")
        return ids


def hash_content(content: bytes | NDArray[Any], seed: int) -> bytes:
    """Return 16 bytes: a content hash, then one salted with `seed` to serve as a random rank."""
    if not isinstance(content, bytes):
        if content.shape[2:] == (3,) and all(
            (rows == rows[..., :1]).all() for rows in (content[:2], content)
        ):
            content = content[..., 0]  # grayscale saved as RGB
        content = content.tobytes()
    digest = hashlib.blake2b(content, digest_size=8).digest()
    salt = seed.to_bytes(8, "little")
    return digest + (
        hashlib.blake2b(content, digest_size=8, salt=salt).digest() if seed else digest
    )


def unpack_hashes(packed: list[bytes]) -> NDArray[np.uint64]:
    return np.frombuffer(b"".join(packed), "<u8").reshape(-1, 2)


def create_thumbnail(image: Image.Image) -> NDArray[np.uint8]:
    size = (THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    return np.asarray(image.convert("L").resize(size, Image.Resampling.BILINEAR, reducing_gap=4))
