"""Converting images to a model's InputSpec, identically for training and inference."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from thimble.core.memmap import allocate_array
from thimble.data.images.decode import convert_to_8_bit, open_image
from thimble.data.images.framing import MAX_WORKING_SIDE, frame_ink, frame_product
from thimble.dataset import Images, InputSpec, to_pil_image

MNIST_SIZE = (28, 28)
INK_BOX_FRACTIONS = {"ink": 20 / 28, "ink-tight": 1.0}  # bounding box side / output side, by style


def read_image(path: Path, input_spec: InputSpec, content: BinaryIO | None = None) -> Images:
    """Decode and preprocess the image at `path`, or the one in `content` if that is given."""
    with open_image(path, content) as image:
        image.draft(None, get_draft_size(input_spec))
        return preprocess_image(image, input_spec)


def get_draft_size(input_spec: InputSpec) -> tuple[int, int]:
    """Return the minimum (width, height) at which to decode a JPEG, for `Image.draft`.

    A JPEG decodes many times faster at 1/2, 1/4 or 1/8 scale. Below this size, the preprocessed
    pixels would differ from those of a full-resolution decode.
    """
    side = (
        max(2 * input_spec.height, 2 * input_spec.width, 128)
        if input_spec.style == "photo"
        else MAX_WORKING_SIDE
    )
    return side, side


def preprocess_image(image: Image.Image, input_spec: InputSpec) -> Images:
    """Convert `image` to a uint8 array of `input_spec.shape`: (height, width, channels)."""
    image = convert_to_8_bit(image, input_spec.white_level, input_spec.background)
    size = (input_spec.width, input_spec.height)
    if input_spec.style != "photo":
        image = image.convert("L")
        if not (image.size in (size, MNIST_SIZE) and _has_black_background(image)):
            image = (
                frame_product(image, size)
                if input_spec.style == "product"
                else frame_ink(image, size, INK_BOX_FRACTIONS[input_spec.style])
            )
    mode = "L" if input_spec.channels == 1 else "RGB"
    if image.mode != mode:
        image = image.convert(mode)
    if image.size != size:
        image = image.resize(size, Image.Resampling.BILINEAR, reducing_gap=4)
    return np.asarray(image).reshape(input_spec.shape)


def preprocess_images(images: Images, input_spec: InputSpec) -> Images:
    """Convert a batch of (count, height, width, channels) to (count, *input_spec.shape)."""
    if images.shape[1:] == input_spec.shape and input_spec.style == "photo":
        return images
    preprocessed = allocate_array((len(images), *input_spec.shape))
    for index, image in enumerate(images):
        preprocessed[index] = preprocess_image(to_pil_image(image), input_spec)
    return preprocessed


def _has_black_background(image: Image.Image) -> bool:
    # Test only the corners, since a Fashion-MNIST bag can cover nearly all other pixels.
    corners = np.asarray(image)[[0, 0, -1, -1], [0, -1, 0, -1]]
    return bool(np.sort(corners)[1] < 48)
