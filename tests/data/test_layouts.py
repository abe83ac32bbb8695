"""Inferring splits and classes from directory and file names."""

import gzip
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers.samples import (
    compute_split_fingerprints,
    create_bar_images,
    create_table_rows,
    format_csv,
    load_sample_rows,
    write_class_directories,
    write_idx,
)
from thimble import load_dataset
from thimble.errors import ThimbleError

TRAIN, TEST = create_bar_images(30), create_bar_images(9, seed=1)
SPLITS = {"train": TRAIN, "test": TEST}


@pytest.fixture(scope="module")
def expected_fingerprints(tmp_path_factory):
    directory = tmp_path_factory.mktemp("expected")
    for split, data in SPLITS.items():
        write_class_directories(directory / split, *data)
    return compute_split_fingerprints(directory)


def write_images(root, pattern, images, labels):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (directory := root / pattern.format(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[..., 0]).save(directory / f"{number}.png")


@pytest.mark.parametrize(
    "patterns",
    [
        ("training_set/{}", "test_set/{}"),
        ("seg_train/seg_train/{}", "seg_test/seg_test/{}"),
        ("train/train/{}", "test/{}"),
        ("{}/Training", "{}/Testing"),
        ("archive/data/Train Images/{}", "archive/data/Test Images/{}"),
        ("train/{0}/{0}", "test/{0}/{0}"),
    ],
)
def test_split_directories_are_not_classes(tmp_path, expected_fingerprints, patterns):
    for pattern, data in zip(patterns, SPLITS.values(), strict=True):
        write_images(tmp_path, pattern, *data)
    assert compute_split_fingerprints(tmp_path) == expected_fingerprints


@pytest.mark.parametrize("pattern", ["test", "test/test", "test/unknown"])
def test_unlabeled_test_directory_is_skipped(tmp_path, pattern):
    write_images(tmp_path, "train/{}", *TRAIN)
    write_images(tmp_path, pattern, *TEST)
    rows, skipped = load_sample_rows(tmp_path)
    assert len(rows) == 30 and len(skipped) == 9


def test_nested_class_directories_require_class_folder_setting(tmp_path):
    images, labels = create_bar_images(40, classes=4)
    write_images(
        tmp_path,
        "{}",
        images,
        np.array(["fruit/fig", "fruit/pear/red", "milk", "fruit/lime"])[labels],
    )
    with pytest.raises(ThimbleError, match=r"data\.class_folder to `top` for 2 .* `leaf` for 4"):
        load_dataset(tmp_path)
    assert load_dataset(tmp_path, class_folder="top").info.classes == ["fruit", "milk"]
    assert load_dataset(tmp_path, class_folder="leaf").info.classes == [
        "fig",
        "lime",
        "milk",
        "red",
    ]


def test_mask_subdirectories_are_rejected(tmp_path):
    write_images(tmp_path, "{}/images", *TRAIN)
    write_images(tmp_path, "{}/masks", *TEST)
    with pytest.raises(ThimbleError, match="0/masks"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("pattern", ["parts/{}", "copy of {}"])
def test_dataset_copy_inside_source_is_rejected(tmp_path, pattern):
    write_images(tmp_path, "{}", *TRAIN)
    write_images(tmp_path, pattern, *TRAIN)
    with pytest.raises(ThimbleError, match="are in two classes"):
        load_dataset(tmp_path)


def test_dvcignore_entries_are_skipped(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_images(tmp_path, "own/{}", *TRAIN)
    write_images(tmp_path, "own/rejects", *TEST)
    Path(".dvcignore").write_text("own/rejects\n")
    rows, skipped = load_sample_rows("own", dvc_root=tmp_path)
    assert len(rows) == 30 and len(skipped) == 9


def test_validating_on_test_merges_source_val_split_into_train(tmp_path):
    for split, data in (SPLITS | {"val": create_bar_images(6, seed=2)}).items():
        write_class_directories(tmp_path / split, *data)
    assert load_dataset(tmp_path, validation="test").report["sizes"] == {
        "train": 36,
        "val": 9,
        "test": 9,
    }


def write_npz_per_split(directory, split, images, labels):
    np.savez(directory / f"{split}.npz", images=images, labels=labels)


def write_npz_per_array(directory, split, images, labels):
    np.savez(directory / f"k-{split}-imgs.npz", images)
    np.savez(directory / f"k-{split}-labels.npz", labels)


def write_npy_per_array(directory, split, images, labels):
    np.save(directory / f"X_{split}.npy", images)
    np.save(directory / f"y_{split}.npy", labels)


def write_torchvision_layout(directory, split, images, labels):
    (directory / "MNIST").mkdir(exist_ok=True)
    write_idx(directory / "MNIST/raw", images, labels, split.replace("test", "t10k"))
    for file in list(directory.glob("MNIST/raw/*ubyte")):
        file.with_suffix(".gz").write_bytes(gzip.compress(file.read_bytes()))


def write_qmnist_layout(directory, split, images, labels):
    write_idx(directory, images, labels, split)
    (directory / f"{split}-labels-idx1-ubyte").unlink()
    label_metadata = np.column_stack([labels, np.full((len(labels), 7), 900)]).astype(">i4")
    content = struct.pack(">HBBII", 0, 0x0C, 2, *label_metadata.shape) + label_metadata.tobytes()
    (directory / f"{split}-labels-idx2-int.gz").write_bytes(gzip.compress(content))


def write_duplicated_tables(directory, split, images, labels):
    (directory / f"sign_{split}").mkdir()
    (directory / f"sign_{split}.csv").write_text(format_csv(create_table_rows(images, labels)))
    shutil.copy(directory / f"sign_{split}.csv", directory / f"sign_{split}")
    Image.new("L", (90, 90)).save(directory / "overview.png")


@pytest.mark.parametrize(
    "write_split",
    [
        write_npz_per_split,
        write_npz_per_array,
        write_npy_per_array,
        write_torchvision_layout,
        write_qmnist_layout,
        write_duplicated_tables,
    ],
)
def test_array_files_are_paired_and_split_by_name(tmp_path, expected_fingerprints, write_split):
    for split, data in SPLITS.items():
        write_split(tmp_path, split, *data)
    assert compute_split_fingerprints(tmp_path) == expected_fingerprints


def test_npy_per_class_is_labeled_by_file_name(tmp_path):
    for label, name in enumerate(["bolt", "ring"]):
        np.save(tmp_path / f"{name}.npy", TRAIN[0][TRAIN[1] == label].reshape(10, -1))
    rows = load_sample_rows(tmp_path)[0]
    assert len(rows) == 20 and all(path.startswith(row["label"]) for path, row in rows.items())


def test_unlabeled_test_table_is_skipped(tmp_path):
    (tmp_path / "train.csv").write_text(format_csv(create_table_rows(*TRAIN)))
    (tmp_path / "test.csv").write_text(format_csv(row[1:] for row in create_table_rows(*TEST)))
    (tmp_path / "sample_submission.csv").write_text("ImageId,Label\n1,0\n")
    rows, skipped = load_sample_rows(tmp_path)
    assert len(rows) == 30 and len(skipped) == 2
