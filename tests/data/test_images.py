"""Decoding and preprocessing a single image."""

import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageDraw, ImageOps
from scipy.ndimage import gaussian_filter

from tests.helpers.synthetic_photos import simulate_phone_photo, simulate_product_photo
from thimble.data.images.decode import allow_large_images, get_oriented_size, open_image
from thimble.data.images.preprocess import preprocess_image, read_image
from thimble.dataset import InputSpec
from thimble.errors import ThimbleError

PIXELS = np.kron(np.arange(12).reshape(3, 4) * 20, np.ones((8, 8))).astype(np.uint8)
GRAY_SPEC = InputSpec(height=24, width=32, channels=1)
INK_SPEC, PRODUCT_SPEC = (
    InputSpec(height=28, width=28, channels=1, style=style) for style in ("ink", "product")
)


def save_and_read(image, path, **options):
    image.save(path, **options)
    return read_image(path, GRAY_SPEC)[..., 0].astype(int)


def draw_seven(stroke_width=34):
    """Return a white digit 7 on black, with a margin."""
    canvas = Image.new("L", (400, 400))
    ImageDraw.Draw(canvas).line([(100, 70), (290, 70), (170, 330)], 255, stroke_width, "curve")
    return canvas


def compute_correlation(first, second):
    """Return the Pearson correlation after blurring, which tolerates a one-pixel shift."""
    return np.corrcoef(
        *(gaussian_filter(image.astype(float), 1).ravel() for image in (first, second))
    )[0, 1]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp"])
def test_exif_rotation_is_applied(tmp_path, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    rotated = Image.fromarray(PIXELS).rotate(90, expand=True)
    assert abs(save_and_read(rotated, tmp_path / f"x.{suffix}", exif=exif) - PIXELS).mean() < 2


def test_cmyk_and_16_bit_images_preserve_gray_levels(tmp_path):
    cmyk = Image.fromarray(PIXELS).convert("CMYK")
    assert abs(save_and_read(cmyk, tmp_path / "x.jpg") - PIXELS).max() <= 2
    for name in ("x.png", "x.tiff"):
        image_16_bit = Image.fromarray(PIXELS.astype(np.uint16) * 257)
        assert np.array_equal(save_and_read(image_16_bit, tmp_path / name), PIXELS)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize("foreground", [0, 255])
def test_transparent_background_contrasts_with_foreground(tmp_path, mode, foreground):
    drawing = Image.new("RGBA", (32, 24), (foreground, foreground, foreground, 0))
    drawing.paste((foreground, foreground, foreground, 255), (8, 8, 16, 16))
    image = save_and_read(drawing.convert(mode), tmp_path / "x.png")
    assert (image[10, 10], image[0, 0]) == (foreground, 255 - foreground)


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize("side", [16_000, 100_000])
def test_oversized_image_is_rejected_from_header(tmp_path, side):
    Image.new("L", (1, 1)).save(path := tmp_path / "x.png")
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    with allow_large_images(), pytest.raises(ThimbleError, match="more than 250,000,000 pixels"):
        read_image(path, GRAY_SPEC)


@pytest.mark.parametrize("input_spec", [INK_SPEC, PRODUCT_SPEC])
def test_image_already_in_mnist_format_is_unchanged(input_spec):
    mnist_image = draw_seven().resize((28, 28))
    assert np.array_equal(
        preprocess_image(mnist_image.convert("RGB"), input_spec)[..., 0], mnist_image
    )


def test_ink_framing_matches_mnist_box_and_centroid():
    image = preprocess_image(ImageOps.invert(draw_seven()), INK_SPEC)[..., 0]
    assert np.count_nonzero(image.max(axis=1)) == 20
    for axis in (0, 1):
        assert np.average(range(28), weights=image.sum(axis)) == pytest.approx(14, abs=0.5)


@pytest.mark.parametrize("seed", range(8))
def test_ink_framing_is_invariant_to_background_illumination_and_position(seed):
    expected = preprocess_image(draw_seven(), INK_SPEC)
    assert (
        compute_correlation(
            preprocess_image(simulate_phone_photo(expected, np.random.default_rng(seed)), INK_SPEC),
            expected,
        )
        > 0.85
    )


def test_thin_stroke_is_dilated_to_mnist_width():
    assert (
        compute_correlation(
            preprocess_image(ImageOps.invert(draw_seven(stroke_width=4)), INK_SPEC),
            preprocess_image(draw_seven(), INK_SPEC),
        )
        > 0.85
    )


def test_product_framing_crops_centers_and_inverts():
    product = np.zeros((28, 28, 1), np.uint8)
    product[:, 8:20] = 200
    product[:8, 2:26] = 255
    assert (
        compute_correlation(
            preprocess_image(
                simulate_product_photo(product, np.random.default_rng(0)), PRODUCT_SPEC
            ),
            product,
        )
        > 0.95
    )


@pytest.mark.parametrize("seed", range(12))  # some seeds produce ruled lines
def test_blank_page_gives_all_zero_image(seed):
    blank_page = simulate_phone_photo(np.zeros((28, 28, 1), np.uint8), np.random.default_rng(seed))
    assert preprocess_image(blank_page, INK_SPEC).max() == 0


@given(
    st.tuples(st.integers(1, 70), st.integers(1, 70)),
    st.sampled_from(["photo", "ink", "ink-tight", "product"]),
    st.floats(0, 1),
)
def test_output_shape_matches_input_spec_for_any_image(shape, style, density):
    pixels = (np.random.default_rng(0).random(shape) < density).astype(np.uint8) * 255
    input_spec = InputSpec(height=12, width=16, channels=3, style=style)
    assert preprocess_image(Image.fromarray(pixels), input_spec).shape == input_spec.shape


def build_exif(*entries):
    """Return an EXIF block from entries of (tag, type, count, 4-byte value)."""
    packed = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + packed + bytes(4)


ORIENTATION_TAG = (274, 3, 1, b"\6")


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("jpg", {"exif": build_exif(ORIENTATION_TAG, (282, 2, 3, b"72"))}),  # ASCII XResolution
        ("jpg", {"exif": build_exif(ORIENTATION_TAG, (34853, 2, 2, b"x"))}),
        ("jpg", {"xmp": b'<x tiff:Orientation="6"/>'}),
        ("tiff", {"tiffinfo": {274: 6}}),
    ],
)
def test_orientation_applies_to_size_and_pixels_despite_other_tags(tmp_path, suffix, options):
    path, rotated = tmp_path / f"x.{suffix}", Image.fromarray(PIXELS).rotate(90, expand=True)
    assert abs(save_and_read(rotated, path, **options) - PIXELS).mean() < 2
    with open_image(path) as image:
        assert get_oriented_size(image) == PIXELS.shape


def test_corrupt_exif_is_ignored(tmp_path):
    image = save_and_read(Image.fromarray(PIXELS), tmp_path / "x.png", exif=b"Exif\0\0nonsense")
    assert np.array_equal(image, PIXELS)


def test_loading_model_preserves_pillow_global_state(built_project):
    code = (
        "import sys, warnings, torch, thimble; from PIL import Image;"
        "get_state = lambda: (Image.MAX_IMAGE_PIXELS, str(warnings.filters).count('PIL'));"
        "before = get_state(); thimble.load(sys.argv[1]).predict(Image.new('L', (8, 8)));"
        "assert get_state() == before"
    )
    subprocess.run(
        [sys.executable, "-c", code, built_project / "models/mlp.safetensors"], check=True
    )


@pytest.mark.parametrize("name", ["x.HEIC", "x.jpg"])
def test_heic_is_decoded_regardless_of_extension(tmp_path, name):
    # steps.heic is PIXELS, encoded as HEIC.
    shutil.copy(Path(__file__).parents[1] / "stored/steps.heic", tmp_path / name)
    assert abs(read_image(tmp_path / name, GRAY_SPEC)[..., 0].astype(int) - PIXELS).mean() < 3


@pytest.mark.parametrize("white_level", [255, 4095, 65535])
def test_16_bit_image_is_rescaled_for_8_bit_model(tmp_path, white_level):
    image_16_bit = Image.fromarray((PIXELS * (white_level / 255)).round().astype(np.uint16))
    assert np.array_equal(save_and_read(image_16_bit, tmp_path / "x.png"), PIXELS)
