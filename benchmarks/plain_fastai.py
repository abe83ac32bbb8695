"""Baseline: fastai's first lesson, on a project's splits. Usage: SEED SOURCE SAMPLES_CSV."""

import csv
import json
import sys
from pathlib import Path

# Importing fastai selects the fork start method, so its workers do not import it again.
from fastai.vision.all import (
    CategoryBlock,
    DataBlock,
    FuncSplitter,
    ImageBlock,
    Resize,
    error_rate,
    set_seed,
    vision_learner,
)
from sklearn.metrics import accuracy_score, balanced_accuracy_score


def main(seed, source, samples_path):
    set_seed(int(seed))
    with open(samples_path, encoding="utf-8", newline="") as file:
        rows = {Path(source, row["path"]): row for row in csv.DictReader(file)}
    test_paths = [path for path, row in rows.items() if row["split"] == "test"]
    loaders = DataBlock(
        blocks=(ImageBlock, CategoryBlock),
        splitter=FuncSplitter(lambda path: rows[path]["split"] == "val"),
        get_y=lambda path: rows[path]["label"],
        item_tfms=[Resize(192, method="squish")],
    ).dataloaders([path for path, row in rows.items() if row["split"] != "test"], bs=32)
    learner = vision_learner(loaders, "resnet18.tv_in1k", metrics=error_rate)
    with learner.no_bar():
        learner.fine_tune(3)
        class_indices = learner.get_preds(dl=loaders.test_dl(test_paths))[0].argmax(dim=1)
    actual = [rows[path]["label"] for path in test_paths]
    predicted = [loaders.vocab[index] for index in class_indices]
    scores = {
        "accuracy": accuracy_score(actual, predicted),
        "balanced_accuracy": balanced_accuracy_score(actual, predicted),
    }
    print(json.dumps(scores))


if __name__ == "__main__":
    main(*sys.argv[1:])
