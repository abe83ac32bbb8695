"""Whether hard-example mining (`subset`) loses accuracy under label noise."""

from dataclasses import replace

import numpy as np

from benchmarks.harness import SEEDS, format_mean_and_range, log_progress, print_table
from benchmarks.in_process import evaluate_correctness, load_project_dataset, train_project_model
from thimble.core import paths
from thimble.core.config import read_yaml
from thimble.dataset import Split

NOISE_RATE = 0.2


def run_label_noise(workspace):
    project = workspace.create_preprocessed_project()
    dataset = load_project_dataset(project)
    params = read_yaml(project / paths.PARAMS_FILE)["models"]["cnn"]
    # Without mining, fewer epochs train on the same number of images.
    without_mining = {"subset": 1.0, "epochs": 1 + (params["epochs"] - 1) * params["subset"]}
    rows = []
    for name, overrides in {"hard examples": {}, "all images": without_mining}.items():
        log_progress(f"label noise: {name}")
        accuracies = []
        for seed in SEEDS[:2]:
            noisy_dataset = _corrupt_train_labels(dataset, seed)
            model = train_project_model(project, noisy_dataset, "cnn", seed, overrides)
            accuracies.append(evaluate_correctness(model, dataset).mean())
        rows.append([name, format_mean_and_range(accuracies)])
    print_table(
        f"The default CNN, with {NOISE_RATE:.0%} label noise in the train split",
        ["Later epochs train on", "Accuracy, %"],
        rows,
    )


def _corrupt_train_labels(dataset, seed):
    rng, train = np.random.default_rng(seed), dataset.splits["train"]
    class_count = len(dataset.info.classes)
    offsets = rng.integers(1, class_count, len(train)) * (rng.random(len(train)) < NOISE_RATE)
    noisy_train = Split(train.images, (train.labels + offsets) % class_count)
    return replace(dataset, splits=dataset.splits | {"train": noisy_train})
