import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageEnhance

from tests.helpers.samples import (
    compute_split_fingerprints,
    create_bar_images,
    generate_photos,
    load_sample_rows,
    write_photos,
)
from thimble import load_dataset
from thimble.data.samples import hash_content, unpack_hashes
from thimble.data.splitting.holdout import select_holdout
from thimble.data.splitting.neighbors import find_nearest_neighbors
from thimble.errors import ThimbleError


def compute_holdout_mask(images, labels, count, seed):
    ranks = unpack_hashes([hash_content(image, seed) for image in images])[:, 1]
    return select_holdout(ranks, labels, np.arange(len(labels)), np.ones(len(labels), bool), count)


@given(
    st.lists(st.integers(10, 60), min_size=2, max_size=6), st.floats(0.1, 0.5), st.integers(0, 9)
)
def test_holdout_is_stratified_and_independent_of_sample_order(class_sizes, fraction, seed):
    labels = np.repeat(np.arange(len(class_sizes)), class_sizes)
    images, count = create_bar_images(len(labels))[0], int(np.ceil(fraction * len(labels)))
    is_held_out = compute_holdout_mask(images, labels, count, seed)
    assert is_held_out.sum() == count
    assert (
        abs(np.bincount(labels[is_held_out]) - np.array(class_sizes) * count / len(labels)).max()
        < 1
    )
    assert np.array_equal(
        compute_holdout_mask(images[::-1], labels[::-1], count, seed)[::-1], is_held_out
    )


def test_mnist_sized_source_gets_5000_val_samples_and_unchanged_test_split(tmp_path):
    (images, labels), (test_images, test_labels) = (
        create_bar_images(60_000, 10),
        create_bar_images(100, 10, seed=1),
    )
    path = tmp_path / "data.npz"
    np.savez(path, x_train=images, y_train=labels, x_test=test_images, y_test=test_labels)
    splits = load_dataset(path).splits
    assert np.bincount(splits["val"].labels).tolist() == [500] * 10
    assert len(splits["train"]) == 55_000
    assert np.array_equal(splits["test"].images, test_images)

    first, second = compute_split_fingerprints(path), compute_split_fingerprints(path, split_seed=1)
    assert first["val"] != second["val"] and first["test"] == second["test"]
    test_validated_splits = load_dataset(path, validation="test").splits
    assert len(test_validated_splits["train"]) == 60_000
    assert np.array_equal(test_validated_splits["val"].images, test_images)


def get_assignments(rows):
    return {path: (row["id"], row["group"], row["split"]) for path, row in rows.items()}


def test_split_assignment_is_stable_under_preprocessing_and_added_images(tmp_path):
    directory = write_photos(tmp_path, 150, size=(400, 300))
    first = get_assignments(load_sample_rows(directory)[0])
    for settings in ({"size": 200}, {"color": "grey"}, {"form": "product"}):
        assert get_assignments(load_sample_rows(directory, **settings)[0]) == first
    write_photos(directory, 9, "new-{}.jpg", seed=1)
    second = get_assignments(load_sample_rows(directory)[0])
    assert sum(second[path] != first[path] for path in first) <= 9


def write_near_duplicates(directory, scene_count=60, variant_count=4):
    """Write variants of each scene in crop, brightness and JPEG quality; return scenes by path."""
    rng, scene_by_path = np.random.default_rng(0), {}
    for scene, (photo, label) in enumerate(generate_photos(scene_count, size=(170, 130))):
        (directory / label).mkdir(parents=True, exist_ok=True)
        for _ in range(variant_count):
            left, top = rng.integers(10, size=2).tolist()
            enhancer = ImageEnhance.Brightness(photo.crop((left, top, left + 160, top + 120)))
            name = f"{label}/{rng.integers(10**9)}.jpg"
            enhancer.enhance(rng.uniform(0.7, 1.2)).save(
                directory / name, quality=int(60 + 3 * left)
            )
            scene_by_path[name] = scene
    return scene_by_path


def compute_leak_fraction(rows, scene_by_path):
    train_scenes = {scene_by_path[path] for path, row in rows.items() if row["split"] == "train"}
    return np.mean(
        [
            scene_by_path[path] in train_scenes
            for path, row in rows.items()
            if row["split"] != "train"
        ]
    )


def test_near_duplicates_are_assigned_to_one_split(tmp_path):
    scene_by_path = write_near_duplicates(tmp_path)
    rows = load_sample_rows(tmp_path)[0]
    assert compute_leak_fraction(rows, scene_by_path) == 0
    assert len({row["group"] for row in rows.values()}) == 60
    assert compute_leak_fraction(load_sample_rows(tmp_path, groups="none")[0], scene_by_path) > 0.8


def test_source_splits_are_preserved_and_leaks_counted(tmp_path):
    scene_by_path = write_near_duplicates(tmp_path / "train")
    for name in {
        scene_by_path[name]: name for name in scene_by_path if scene_by_path[name] < 6
    }.values():
        (tmp_path / "test" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "train" / name).rename(tmp_path / "test" / name)
    write_photos(tmp_path / "test", 9, seed=1)
    report = load_dataset(tmp_path).report
    assert report["sizes"]["test"] == 15 and report["leaks"] == {"val": 0, "test": 6}


def test_groups_pattern_groups_samples_by_path(tmp_path):
    for patient in range(12):
        write_photos(tmp_path, 6, f"patient{patient}_{{}}.jpg", seed=patient)
    rows = load_sample_rows(tmp_path, groups=r"(patient\d+)_")[0].values()
    assert len({(row["group"], row["split"]) for row in rows}) == 12
    assert {row["split"] for row in rows} == {"train", "val", "test"}
    with pytest.raises(ThimbleError, match="does not match these"):
        load_sample_rows(tmp_path, groups="patient1")


def test_approximate_neighbor_search_has_high_recall():
    rng = np.random.default_rng(0)
    vectors = np.tile(rng.normal(size=(6000, 32)), (2, 1)) + rng.normal(0, 0.2, (12_000, 32))
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    expected_neighbors = (np.arange(12_000) + 6000) % 12_000
    assert (find_nearest_neighbors(vectors, 5) == expected_neighbors[:, None]).any(
        axis=1
    ).mean() > 0.99
