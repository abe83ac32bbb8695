"""Read the outputs of the train and evaluate stages, for the figures and the HTML report."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from thimble.core import paths
from thimble.core.files import read_csv
from thimble.dataset import Labels, SampleIndex
from thimble.evaluation.predictions import Predictions
from thimble.report.style import make_display_names

MAX_CONFUSION_MATRIX_CLASSES = 26
MISTAKE_COLUMNS = ["path", "split", "label", "predicted", "confidence", "id"]


@dataclass(frozen=True)
class ModelReports:
    name: str
    history: list[dict[str, float]]
    metrics: dict[str, Any]
    classes: list[dict[str, Any]]
    confusion: Labels  # image counts, indexed [actual, predicted]
    predictions: Predictions

    @property
    def val_split_name(self) -> str:
        return "test" if self.predictions.model["val_is_test"] else "validation"

    @cached_property
    def display_names(self) -> list[str]:
        return make_display_names(self.predictions.classes)

    @property
    def has_many_classes(self) -> bool:
        return len(self.classes) > MAX_CONFUSION_MATRIX_CLASSES

    def find_most_confused_pairs(self, max_count: int) -> list[tuple[int, int]]:
        """Return (actual, predicted) class indices, by descending number of errors."""
        errors = self.confusion * ~np.eye(len(self.confusion), dtype=bool)
        flat_indices = np.argsort(-errors, axis=None, kind="stable")[: np.count_nonzero(errors)]
        return [divmod(int(index), len(errors)) for index in flat_indices[:max_count]]

    def sort_class_indices(self) -> list[int]:
        """Return the class indices: by ascending recall if there are many, else in label order."""
        recalls = [2 if row["recall"] is None else row["recall"] for row in self.classes]
        indices = range(len(recalls))
        return sorted(indices, key=recalls.__getitem__) if self.has_many_classes else list(indices)


def list_mistakes(model: ModelReports, sample_index: SampleIndex) -> list[dict[str, object]]:
    """Return one row of MISTAKE_COLUMNS per misclassified sample, by descending confidence."""
    classes = model.predictions.classes
    rows: list[dict[str, Any]] = [
        {
            "path": samples[index]["path"],
            "split": split,
            "label": classes[predictions.actual[index]],
            "predicted": classes[predictions.predicted[index]],
            "confidence": predictions.confidence[index],
            "id": samples[index]["id"],
        }
        for split, predictions in model.predictions.splits.items()
        for samples in [sample_index.select_split(split).rows]
        for index in predictions.rank_mistakes()
    ]
    return sorted(rows, key=lambda row: -row["confidence"])


def read_model_reports(name: str) -> ModelReports:
    def read_report(kind: str) -> bytes:
        return paths.get_report_path(kind, name).read_bytes()

    history = read_csv(paths.get_report_path("history", name))
    classes = json.loads(read_report("classes"))["classes"]
    class_to_index = {row["class"]: index for index, row in enumerate(classes)}
    confusion = np.zeros((len(classes), len(classes)), np.int64)
    for cell in json.loads(read_report("confusion"))["cells"]:
        confusion[class_to_index[cell["actual"]], class_to_index[cell["predicted"]]] = cell[
            "images"
        ]
    return ModelReports(
        name=name,
        history=[{key: float(value) for key, value in row.items()} for row in history],
        metrics=json.loads(read_report("metrics")),
        classes=classes,
        confusion=confusion,
        predictions=Predictions.from_json(
            read_report("predictions"),
            paths.DATA_REPORT.read_bytes(),
            paths.get_report_path("predictions", name),
        ),
    )


def list_curve_points(models: list[ModelReports]) -> list[dict[str, object]]:
    """Return all learning curves as one long-format table: DVC's top-level plots take no globs."""
    return [
        {
            "model": model.name,
            "split": split_name,
            "epoch": f"{row['epoch']:g}",
            "loss": row[f"{split}_loss"],
            "accuracy": row[f"{split}_accuracy"],
        }
        for model in models
        for split, split_name in (("train", "train"), ("val", model.val_split_name))
        for row in model.history
    ]
