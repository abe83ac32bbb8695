"""Data leakage across Thimble's splits, the cost of grouping, and accuracy on rare classes."""

import csv
import shutil
from pathlib import Path
from statistics import mean

import numpy as np
from PIL import Image, ImageEnhance

import thimble
from benchmarks.harness import (
    SEEDS,
    find_photo_sets,
    format_mean_and_range,
    log_progress,
    print_table,
    run_script,
)
from benchmarks.in_process import evaluate_correctness, load_project_dataset, train_project_model
from thimble.evaluation.statistics import compute_balanced_accuracy

SPLIT_HEADER = ["Data set", "`groups`", "Leaked test images", "Default CNN's accuracy, %"]
# A test set has only about 45 tiles, so the accuracy varies by ten points between splits.
TILE_SPLIT_COUNT = 10
POOLED_SPLIT_COUNT = 3
BURST_COUNT = 400
GROUPING_IMAGE_COUNTS = (25_000, 100_000)
MINORITY_COUNT, MAJORITY_COUNT = 40, 4000


def run_tile_splits(workspace):
    source = find_photo_sets()["tile"]
    with (source.parent / "tile-groups.csv").open() as file:
        tile_by_path = {row["path"]: row["tile"] for row in csv.DictReader(file)}
    prefixed_files = {
        f"{Path(path).parent}/{tile}+{Path(path).name}": source / path
        for path, tile in tile_by_path.items()
    }
    prefixed_source = _copy_files(prefixed_files, workspace.directory / "tiles")
    auto_cells = _measure_splits(workspace, source, "auto", TILE_SPLIT_COUNT, tile_by_path.get)
    by_tile_cells = _measure_splits(
        workspace, prefixed_source, r"/(\d+)\+", TILE_SPLIT_COUNT, lambda path: path.split("+")[0]
    )
    rows = [["tiles", "`auto`", *auto_cells], ["tiles", "by tile", *by_tile_cells]]
    print_table(f"Tile splits; means of {TILE_SPLIT_COUNT} split seeds", SPLIT_HEADER, rows)


def run_pooled_splits(workspace):
    sources, rows = find_photo_sets(), []
    for name in ("waste", "clothing"):
        files = {f"{file.parent.name}/{file.name}": file for file in sources[name].rglob("*.jpg")}
        pooled_source = _copy_files(files, workspace.directory / name)
        for groups in ("auto", "none"):
            cells = _measure_splits(workspace, pooled_source, groups, POOLED_SPLIT_COUNT)
            rows.append([f"{name}, pooled", f"`{groups}`", *cells])
    for name in ("waste", "clothing", "grocery"):
        directory = workspace.directory / f"bursts-{name}"
        burst_by_path = _write_bursts(sources[name], directory)
        leak_rate = mean(
            _compute_leak_rate(thimble.load_dataset(directory, split_seed=seed), burst_by_path.get)
            for seed in range(POOLED_SPLIT_COUNT)
        )
        rows.append([f"bursts of {name}", "`auto`", f"{leak_rate:.1%}", ""])
    print_table(f"Photo splits; means of {POOLED_SPLIT_COUNT} split seeds", SPLIT_HEADER, rows)


def _measure_splits(workspace, source, groups, split_count, get_true_group=None):
    """Return the leak rate and accuracy cells. `get_true_group` maps a path to its true group."""
    log_progress(f"splits: {source.name}, {groups}")
    project, accuracies, leak_rates = workspace.create_project(), [], []
    for split_seed in range(split_count):
        dataset = thimble.load_dataset(source, groups=groups, split_seed=split_seed)
        model = train_project_model(project, dataset, "cnn", SEEDS[0])
        accuracies.append(evaluate_correctness(model, dataset).mean())
        if get_true_group:
            leak_rates.append(_compute_leak_rate(dataset, get_true_group))
    return f"{mean(leak_rates):.1%}" if leak_rates else "", format_mean_and_range(accuracies)


def _copy_files(files_by_relative_path, output_directory):
    for relative_path, file in files_by_relative_path.items():
        (output_directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, output_directory / relative_path)
    return output_directory


def _compute_leak_rate(dataset, get_true_group):
    train_paths, test_paths = (
        dataset.index.select_split(split).get_column("path") for split in ("train", "test")
    )
    train_groups = set(map(get_true_group, train_paths))
    return mean(get_true_group(path) in train_groups for path in test_paths)


def _write_bursts(source, output_directory):
    """Write four near-duplicates of random photos, and return each one's burst index by path.

    They differ by up to six pixels of shift, in brightness and in JPEG quality. Names are random.
    """
    rng, files, burst_by_path = np.random.default_rng(SEEDS[0]), sorted(source.rglob("*.jpg")), {}
    for burst_index, file in enumerate(rng.choice(files, BURST_COUNT, replace=False)):
        original, label = Image.open(file), file.relative_to(source).parts[1]
        (output_directory / label).mkdir(parents=True, exist_ok=True)
        for left, top in rng.integers(7, size=(4, 2)).tolist():
            image = original.crop((left, top, left + original.width - 6, top + original.height - 6))
            path = f"{label}/{rng.integers(10**12)}.jpg"
            burst_by_path[path] = burst_index
            image = ImageEnhance.Brightness(image).enhance(rng.uniform(0.75, 1.25))
            image.save(output_directory / path, quality=int(rng.integers(60, 95)))
    return burst_by_path


def run_grouping(workspace):
    rows = []
    for count in GROUPING_IMAGE_COUNTS:
        run = run_script(workspace.directory, "grouping_clock.py", count)
        rows.append([f"{count:,}", f"{run.result:.1f}", f"{run.peak_bytes / 1e6:.0f}"])
    print_table("Grouping synthetic images", ["Images", "Seconds", "Peak RSS, MB"], rows)


def run_rare_classes(workspace):
    project = workspace.create_preprocessed_project(data="mnist")
    train, _, test = load_project_dataset(project).splits.values()
    scores_by_model = {"cnn": [], "mlp": []}
    for digit, seed in zip((0, 2, 4, 6, 8), SEEDS, strict=True):
        log_progress(f"rare class: {digit}")
        rng, is_minority = np.random.default_rng(seed), train.labels == digit
        minority_indices = rng.choice(np.flatnonzero(is_minority), MINORITY_COUNT, replace=False)
        majority_indices = rng.choice(np.flatnonzero(~is_minority), MAJORITY_COUNT, replace=False)
        indices = np.concatenate([minority_indices, majority_indices])
        np.savez(
            project / "rare.npz",
            x_train=train.images[indices],
            y_train=is_minority[indices].astype(int),
            x_test=test.images,
            y_test=(test.labels == digit).astype(int),
        )
        dataset = thimble.load_dataset(project / "rare.npz")
        for model_name, scores in scores_by_model.items():
            model = train_project_model(project, dataset, model_name, seed)
            is_correct = evaluate_correctness(model, dataset)
            scores.append(compute_balanced_accuracy(is_correct, dataset.splits["test"].labels))
    print_table(
        f"One digit against the rest, with {MINORITY_COUNT} and {MAJORITY_COUNT:,} images",
        ["Model", "Balanced accuracy, %"],
        [[name, format_mean_and_range(scores)] for name, scores in scores_by_model.items()],
    )
