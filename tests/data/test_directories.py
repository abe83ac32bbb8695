import gzip
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.helpers.samples import (
    SPECIAL_CLASS_NAMES,
    compute_split_fingerprints,
    create_bar_images,
    create_table_rows,
    format_csv,
    write_class_directories,
    write_idx,
    write_photos,
)
from thimble import load_dataset
from thimble.core import limits
from thimble.core.cache import DiskCache
from thimble.data.config import DataConfig
from thimble.data.readers import parallel_decode
from thimble.data.readers.source import read_source
from thimble.errors import ThimbleError


@pytest.fixture
def image_directory(tmp_path):
    return write_class_directories(tmp_path / "images", *create_bar_images())


def test_directory_csv_npz_and_idx_sources_give_identical_dataset(image_directory, tmp_path):
    images, labels = create_bar_images()
    text = format_csv(create_table_rows(images, labels))
    (tmp_path / "data.csv.gz").write_bytes(gzip.compress(text.encode()))
    np.savez(tmp_path / "data.npz", x_train=images[..., 0], y_train=labels)
    write_idx(tmp_path / "idx", images, labels)
    for name in ("data.csv.gz", "data.npz", "idx"):
        assert compute_split_fingerprints(tmp_path / name) == compute_split_fingerprints(
            image_directory
        )


@pytest.mark.parametrize("names", [("train", "val", "test"), ("Train", "VALIDATION", "Test")])
def test_source_splits_are_preserved(tmp_path, names):
    expected = {
        split: create_bar_images(12, seed=seed)
        for seed, split in enumerate(("train", "val", "test"))
    }
    for name, (images, labels) in zip(names, expected.values(), strict=True):
        write_class_directories(tmp_path / "unzipped" / name, images, labels)
    splits = load_dataset(tmp_path).splits
    assert splits.keys() == expected.keys()
    for name, split in splits.items():
        assert np.array_equal(split.images, expected[name][0])
        assert np.array_equal(split.labels, expected[name][1])


def test_class_named_train_is_not_a_split(tmp_path):
    write_class_directories(tmp_path, create_bar_images()[0], ["bus", "car", "train"] * 20)
    assert load_dataset(tmp_path).info.classes == ["bus", "car", "train"]


def test_hidden_and_non_image_files_are_skipped(image_directory):
    expected = compute_split_fingerprints(image_directory)
    for name in (".ipynb_checkpoints", "__MACOSX", "0/.ipynb_checkpoints"):
        (image_directory / name).mkdir()
        shutil.copy(image_directory / "0/0.png", image_directory / name)
    for name in ("0/._x.jpg", ".DS_Store", "1/Thumbs.db", "README.md", "2/notes.txt"):
        (image_directory / name).write_text("not an image")
    assert compute_split_fingerprints(image_directory) == expected
    assert load_dataset(image_directory).report["set_aside"] == 2


def test_mixed_formats_sizes_and_color_modes_are_loaded(image_directory):
    for index, suffix in enumerate([".JPG", ".jpeg", ".bmp", ".webp", ".tiff"]):
        Image.new("RGB", (50 + index, 90), (40 * index, 0, 200)).save(
            image_directory / f"0/x{suffix}"
        )
    dataset = load_dataset(image_directory)
    assert dataset.info.input_spec.shape == (32, 32, 3)
    assert sum(dataset.report["sizes"].values()) == 65
    assert load_dataset(image_directory, size=[12, 20], color="grey").info.input_spec.shape == (
        12,
        20,
        1,
    )


def test_class_names_are_preserved_and_sorted_naturally(tmp_path):
    names = ["10", "2", "1", *SPECIAL_CLASS_NAMES]
    classes = load_dataset(
        write_class_directories(tmp_path, create_bar_images(90)[0], names * 10)
    ).info.classes
    assert set(classes) == set(names)
    assert [name for name in classes if name.isdigit()] == ["1", "2", "10"]


def test_class_absent_from_test_keeps_its_index(tmp_path):
    write_class_directories(tmp_path / "train", *create_bar_images())
    write_class_directories(tmp_path / "test", create_bar_images(2, seed=1)[0], [0, 2])
    dataset = load_dataset(tmp_path)
    assert dataset.splits["test"].labels.tolist() == [0, 2]
    assert {"class": "1", "split": "test", "images": 0} in dataset.report["counts"]


def test_class_absent_from_train_error_names_class(tmp_path):
    write_class_directories(tmp_path / "train", *create_bar_images())
    write_class_directories(tmp_path / "test", create_bar_images(2, seed=1)[0], [0, "unseen"])
    with pytest.raises(ThimbleError, match=r"(?s)in test but not in train.*unseen"):
        load_dataset(tmp_path)


def test_class_too_small_to_split_error_names_class(image_directory):
    write_class_directories(image_directory, create_bar_images(2, seed=1)[0], ["rare", "rare"])
    with pytest.raises(ThimbleError, match=r"(?s)too few.*rare"):
        load_dataset(image_directory)


def test_decode_error_lists_every_unreadable_image(image_directory):
    (image_directory / "0/corrupt.png").write_bytes((image_directory / "0/0.png").read_bytes()[:70])
    (image_directory / "1/phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic" + bytes(40))
    (image_directory / "2/empty.jpg").touch()
    with pytest.raises(ThimbleError, match=r"(?s)corrupt.png: damaged.*empty.jpg.*HEIC: damaged"):
        load_dataset(image_directory)


def test_duplicates_are_counted_and_assigned_to_one_split(image_directory):
    for path in list(image_directory.rglob("*.png")):
        shutil.copy(path, path.with_stem(f"{path.stem} copy"))
    duplicates = load_dataset(image_directory).report["duplicates"]
    assert sum(count for category, count in duplicates.items() if "within" in category) == 60
    assert sum(count for category, count in duplicates.items() if "also in" in category) == 0


def test_symlinked_class_directory_is_rejected(image_directory):
    (image_directory / "linked").symlink_to(image_directory / "0")
    with pytest.raises(ThimbleError, match="linked is a symlink"):
        load_dataset(image_directory)


def test_decoded_size_above_limit_is_rejected(image_directory, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DECODED_BYTES", 2**20)
    with pytest.raises(ThimbleError, match=r"data\.size"):
        load_dataset(image_directory, size=1024)


def test_pixel_statistics_use_only_train_split(tmp_path):
    write_class_directories(tmp_path / "train", *create_bar_images(channels=3))
    write_class_directories(tmp_path / "test", np.full((3, 8, 8, 3), 255, np.uint8), [0, 1, 2])
    dataset = load_dataset(tmp_path)
    pixels = dataset.splits["train"].images.reshape(-1, 3) / 255
    assert dataset.info.mean == pytest.approx(pixels.mean(axis=0), abs=1e-6)
    assert dataset.info.std == pytest.approx(pixels.std(axis=0), abs=1e-6)


@pytest.mark.parametrize(
    ("white_level", "dtype"), [(255, "u2"), (1023, "u2"), (4095, "u2"), (1, "f4")]
)
def test_high_bit_depth_images_use_one_white_level(tmp_path, white_level, dtype):
    images, labels = create_bar_images()
    images[::2] //= 8  # dark enough to be mistaken for a lower bit depth
    scaled_images = images * (white_level / 255)
    scaled_images[1, 1 + labels[1]] *= 1.02 if white_level == 1 else 1
    write_class_directories(
        tmp_path,
        (scaled_images if white_level == 1 else scaled_images.round()).astype(dtype),
        labels,
        ".tiff",
    )
    dataset = load_dataset(tmp_path)
    loaded_images = {image.tobytes() for split in dataset.splits.values() for image in split.images}
    assert dataset.info.input_spec.white_level == white_level
    assert loaded_images == {image.tobytes() for image in images}
    assert load_dataset(tmp_path, pixel_max=2 * white_level).splits["train"].images.max() <= 130


def test_transparent_images_use_one_background(tmp_path):
    images = np.zeros((16, 8, 8, 4), np.uint8)
    images[:, 2:6, 2:6] = 255
    images[:, 2:6, 2:6, :3] = np.arange(192, 208)[:, None, None, None]
    dataset = load_dataset(write_class_directories(tmp_path, images, [0, 1] * 8))
    corners = {corner for split in dataset.splits.values() for corner in split.images[:, 0, 0, 0]}
    assert corners == {dataset.info.input_spec.background}


def test_image_cache_matches_uncached_read_and_detects_edit(tmp_path, monkeypatch):
    image_directory, cache = write_photos(tmp_path / "photos", 30), DiskCache(tmp_path / "cache")
    decode_counts, decode_in_parallel = [], parallel_decode._decode_in_parallel
    monkeypatch.setattr(
        parallel_decode,
        "_decode_in_parallel",
        lambda paths, **options: (
            decode_counts.append(len(paths)) or decode_in_parallel(paths, **options)
        ),
    )

    def read_samples(cache):
        samples = read_source(DataConfig(source=image_directory), cache=cache)[0]
        return (
            samples.ids,
            samples.images.tobytes(),
            samples.thumbnails.pixels.tobytes(),
        )

    assert read_samples(cache) == read_samples(cache) == read_samples(None)
    original_stat = (path := image_directory / "a/0.jpg").stat()
    path.write_bytes((image_directory / "a/3.jpg").read_bytes())
    os.utime(path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    assert read_samples(cache) == read_samples(None) and decode_counts == [30, 0, 30, 1, 30]
