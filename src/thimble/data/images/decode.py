"""Decoding image files to oriented, opaque, 8-bit grayscale or RGB images."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from thimble.core.limits import MAX_IMAGE_PIXELS
from thimble.data.images.levels import ForegroundShade, choose_background, infer_white_level
from thimble.errors import ThimbleError

# An allowlist, so that no file reaches a decoder that runs another program, as EPS does.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
SUPPORTED_EXTENSION = re.compile(
    r"\.(jpe?g|jpe|jfif|png|bmp|gif|p[bgpn]m|tiff?|webp|avif|hei[cf]|hif)$", re.IGNORECASE
)
# Image formats without a decoder, which are reported instead of skipped.
UNSUPPORTED_EXTENSION = re.compile(r"\.(jxl|jp2|dng|cr[23]|nef|arw|psd|dcm)$", re.IGNORECASE)
HEIF_SIGNATURES = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1", b"ftypmsf1")
GRAYSCALE_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F")
EXIF_TRANSPOSES = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@contextmanager
def allow_large_images() -> Iterator[None]:
    """Replace Pillow's pixel limit by Thimble's within the block."""
    host_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_IMAGE_PIXELS
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")  # oversized images and malformed tags
            yield
    finally:
        Image.MAX_IMAGE_PIXELS = host_limit


def is_image_file(path: Path) -> bool:
    return bool(SUPPORTED_EXTENSION.search(path.name) or UNSUPPORTED_EXTENSION.search(path.name))


def _open_by_content(file: BinaryIO) -> Image.Image:
    magic = file.read(12)
    file.seek(0)
    if magic[4:] in HEIF_SIGNATURES:  # phones also name these files .jpg
        from pi_heif import HeifImageFile

        return cast(Image.Image, HeifImageFile(file))
    return Image.open(file, formats=FORMATS)


@contextmanager
def open_image(path: Path, content: BinaryIO | None = None) -> Iterator[Image.Image]:
    """Open an image lazily. If `content` is given, as for an upload, `path` only names it.

    Raises ThimbleError for an unreadable or oversized file, also while the block decodes it.
    """
    limit = min(MAX_IMAGE_PIXELS, 2 * (Image.MAX_IMAGE_PIXELS or MAX_IMAGE_PIXELS))
    try:
        # Given a path, Pillow memory-maps the file, which corrupts a rotated TIFF.
        with (
            nullcontext(content) if content else path.open("rb") as file,
            _open_by_content(file) as image,
        ):
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError as error:
        raise ThimbleError(f"{path}: more than {limit:,} pixels; scale it down") from error
    except UnidentifiedImageError as error:
        cause = (
            "no decoder for this format"
            if UNSUPPORTED_EXTENSION.search(path.name)
            else "not an image"
        )
        raise ThimbleError(f"{path}: {cause}; save it as JPEG or PNG") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or f"damaged or truncated ({error})"
        raise ThimbleError(f"{path}: {cause}") from error


def get_oriented_size(image: Image.Image) -> tuple[int, int]:
    """Return (height, width) after the EXIF rotation."""
    # Pillow reports a TIFF's size already rotated.
    is_rotated = image.format != "TIFF" and _get_orientation(image) > 4
    return image.size if is_rotated else image.size[::-1]


def apply_exif_orientation(image: Image.Image) -> Image.Image:
    image.load()  # first, as Pillow rotates a TIFF while loading it
    # Not ImageOps.exif_transpose, which writes the tags back and fails on a mistyped one.
    orientation = _get_orientation(image)
    return (
        image.transpose(EXIF_TRANSPOSES[orientation]) if orientation in EXIF_TRANSPOSES else image
    )


def convert_to_8_bit(
    image: Image.Image, white_level: float | None = None, background: int | None = None
) -> Image.Image:
    """Return the image oriented and in mode L or RGB. A level that is None is inferred from it."""
    image = apply_exif_orientation(image)
    if (max_value := get_max_value(image)) is not None:
        # Pillow's own conversion clips at 255, which turns a 16-bit image white.
        values = _to_float_array(image) * (
            255 / infer_white_level(max_value, image.mode == "F", white_level)
        )
        image = Image.fromarray(np.rint(values).clip(0, 255).astype(np.uint8))
    if shade := classify_foreground(image):
        gray = choose_background([shade]) if background is None else background
        foreground, image = image.convert("RGBA"), Image.new("RGB", image.size, (gray,) * 3)
        image.paste(foreground, mask=foreground)
    if image.mode in ("L", "RGB"):
        return image
    return image.convert("L" if image.mode in GRAYSCALE_MODES else "RGB")


def get_max_value(image: Image.Image) -> float | None:
    """Return the largest pixel value of an image with more than 8 bits, or else None."""
    return float(_to_float_array(image).max()) if image.mode.startswith(("I", "F")) else None


def classify_foreground(image: Image.Image) -> ForegroundShade | None:
    """Return the dominant shade of the opaque pixels, or None if no pixel is transparent."""
    if not image.has_transparency_data or image.mode.startswith("I"):
        return None
    foreground = image.convert("RGBA")
    alpha = foreground.getchannel("A")
    if alpha.getextrema()[0] == 255:
        return None
    counts = np.array(foreground.convert("L").histogram(mask=alpha))
    if counts[200:].sum() > counts.sum() / 2:
        return "light"
    return "dark" if counts[:56].sum() > counts.sum() / 2 else "middle"


def _to_float_array(image: Image.Image) -> NDArray[np.float32]:
    return np.nan_to_num(np.asarray(image, np.float32), posinf=0)


def _get_orientation(image: Image.Image) -> int:
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        return int(orientation) if orientation in EXIF_TRANSPOSES else 1
    except Exception:  # malformed tags raise many exception types, and the pixels are valid
        return 1
