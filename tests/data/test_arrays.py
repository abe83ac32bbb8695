"""Reading NPZ and IDX files."""

import gzip
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.samples import (
    compute_split_fingerprints,
    create_bar_images,
    encode_idx,
    write_idx,
)
from thimble import load_dataset
from thimble.data.readers.idx import read_idx
from thimble.errors import ThimbleError

IMAGES, LABELS = create_bar_images()
RGB_IMAGES = create_bar_images(channels=3)[0]


@pytest.fixture
def write_npz(tmp_path):
    def write_arrays(**arrays):
        np.savez_compressed(tmp_path / "data.npz", **arrays)
        return tmp_path / "data.npz"

    return write_arrays


@pytest.mark.parametrize(
    ("images", "labels", "expected_images"),
    [
        (IMAGES / 255, LABELS.astype(float), IMAGES),
        (IMAGES.reshape(60, -1), LABELS[:, None], IMAGES),
        (IMAGES.astype(np.uint16) * 257, np.eye(3)[LABELS], IMAGES),
        (IMAGES.repeat(3, axis=3), np.array(["a", "b", "c"])[LABELS], IMAGES),
        (RGB_IMAGES.transpose(0, 3, 1, 2), LABELS + 1, RGB_IMAGES),
    ],
)
def test_array_layouts_and_value_ranges_give_identical_dataset(
    write_npz, images, labels, expected_images
):
    expected = compute_split_fingerprints(write_npz(x_train=expected_images, y_train=LABELS))
    assert compute_split_fingerprints(write_npz(images=images, labels=labels)) == expected


def test_medmnist_splits_are_preserved(write_npz):
    spans = {"train": slice(0, 30), "val": slice(30, 45), "test": slice(45, 60)}
    arrays = {f"{name}_images": RGB_IMAGES[span] for name, span in spans.items()}
    arrays |= {f"{name}_labels": LABELS[span, None] for name, span in spans.items()}
    splits = load_dataset(write_npz(**arrays)).splits
    assert splits.keys() == spans.keys()
    for name, split in splits.items():
        assert np.array_equal(split.images, RGB_IMAGES[spans[name]])


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (IMAGES, np.ones((60, 3), int), "multi-label"),
        (np.zeros((60, 8, 8, 8), np.uint8), LABELS, "volumes"),
        (IMAGES, LABELS.astype(object), "pickled"),
        (IMAGES, LABELS[:-1], "60 images and 59 labels"),
        (IMAGES / 128 - 1, LABELS, "unnormalized"),
        (IMAGES * np.nan, LABELS, "nan"),
    ],
)
def test_invalid_array_error_names_cause(write_npz, images, labels, message):
    with pytest.raises(ThimbleError, match=message):
        load_dataset(write_npz(x_train=images, y_train=labels))


def test_truncated_npz_is_rejected(write_npz):
    path = write_npz(x_train=IMAGES, y_train=LABELS)
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(ThimbleError, match="not a valid NPZ"):
        load_dataset(path)


def test_transpose_corrects_emnist_orientation(tmp_path):
    upright = write_idx(tmp_path / "upright", IMAGES, LABELS)
    emnist = write_idx(tmp_path / "emnist", IMAGES.swapaxes(1, 2), LABELS, "emnist-letters-train")
    assert (
        compute_split_fingerprints(emnist, transpose=True)
        == compute_split_fingerprints(upright)
        != compute_split_fingerprints(emnist)
    )


@given(st.lists(st.integers(1, 5), min_size=1, max_size=3), st.booleans(), st.integers(1, 12))
def test_idx_round_trips_and_rejects_truncation(
    tmp_path_factory, shape, is_compressed, truncated_bytes
):
    array = np.random.default_rng(0).integers(256, size=shape)
    content = gzip.compress(encode_idx(array)) if is_compressed else encode_idx(array)
    path = tmp_path_factory.mktemp("idx") / "file"
    path.write_bytes(content)
    assert np.array_equal(read_idx(path), array)
    path.write_bytes(content[:-truncated_bytes])
    with pytest.raises(ThimbleError, match="truncated"):
        read_idx(path)


def test_idx_header_above_size_limit_is_rejected(tmp_path):
    (tmp_path / "file").write_bytes(struct.pack(">HBBIII", 0, 8, 3, 2**31, 28, 28))
    with pytest.raises(ThimbleError, match="limit is 256 GiB"):
        read_idx(tmp_path / "file")
