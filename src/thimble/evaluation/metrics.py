"""From predictions to the metrics and reports of the evaluate stage."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from thimble.core.files import escape_plot_label
from thimble.core.text import escape_unprintable, format_table
from thimble.dataset import Dataset, is_imbalanced
from thimble.evaluation.predictions import Metrics, Predictions, SplitPredictions
from thimble.evaluation.statistics import (
    compute_balanced_accuracy,
    compute_calibration_error,
    compute_grouped_interval,
)

SCORE_NAMES = ("precision", "recall", "f1")


def compute_metrics(predictions: Predictions, dataset: Dataset) -> Metrics:
    """Score `predictions`, using the ids, groups and train labels of `dataset.index`."""
    splits = {
        name: replace(split, ids=index.get_column("id"), groups=index.get_group_ids())
        for name, split in predictions.splits.items()
        for index in [dataset.index.select_split(name)]
    }
    test, val = splits["test"], splits.get("val", splits["test"])
    names = list(map(escape_plot_label, predictions.classes))
    class_report, majority_class = compute_class_report(test, names), _find_majority_class(dataset)

    low, high = compute_grouped_interval(test.is_correct, test.groups)
    scores = {"accuracy": test.is_correct.mean(), "ci_low": low, "ci_high": high}
    if majority_class is not None:
        scores["balanced_accuracy"] = compute_balanced_accuracy(test.is_correct, test.actual)
        scores["baseline"] = np.mean(test.actual == majority_class)
    if has_val := "val" in dataset.splits:
        scores["val_accuracy"] = val.is_correct.mean()
    scores["macro_f1"] = class_report["macro avg"]["f1"]
    scores["ece"] = compute_calibration_error(test.confidence, test.is_correct)
    if has_val and majority_class is not None:
        scores["val_balanced_accuracy"] = compute_balanced_accuracy(val.is_correct, val.actual)
    caveats = {
        "leaked": dataset.index.count_leaks("test"),
        "corrected": dataset.corrected_test_count,
        "val": has_val and dataset.info.val_is_test and "test",
    }
    metrics = Metrics(
        _round_scores(scores) | {key: value for key, value in caveats.items() if value}
    )

    matrix = confusion_matrix(test.actual, test.predicted, labels=range(len(names)))
    cells = [
        {"actual": names[row], "predicted": names[column], "images": int(matrix[row, column])}
        for row, column in np.argwhere((matrix > 0) | np.eye(len(names), dtype=bool))
    ]
    metrics.reports = {
        "classes": class_report,
        "confusion": {"cells": cells},
        "predictions": replace(predictions, splits=splits).to_json(),
    }
    return metrics


def _find_majority_class(dataset: Dataset) -> int | None:
    """Return the majority class of train, or else of test. None if both splits are balanced."""
    counts = [
        np.array([counter[name] for name in dataset.info.classes])
        for split in ("train", "test")
        if (counter := Counter(dataset.index.select_split(split).get_column("label")))
    ]
    return int(counts[0].argmax()) if any(map(is_imbalanced, counts)) else None


def compute_class_report(predictions: SplitPredictions, names: list[str]) -> dict[str, Any]:
    """Return per-class scores. A class without images has none, and is left out of the means."""
    *columns, support = precision_recall_fscore_support(
        predictions.actual,
        predictions.predicted,
        labels=range(len(names)),
        average=None,
        zero_division=0,
    )

    def average_scores(weights: Any) -> dict[str, float]:
        means = dict(zip(SCORE_NAMES, np.average(columns, axis=1, weights=weights), strict=True))
        return _round_scores(means) | {"support": int(support.sum())}

    rows = [
        {"class": name, "split": "test"}
        | dict.fromkeys(SCORE_NAMES)
        | (_round_scores(dict(zip(SCORE_NAMES, scores, strict=True))) if count else {})
        | {"support": int(count)}
        for name, count, *scores in zip(names, support, *columns, strict=True)
    ]
    return {
        "classes": rows,
        "macro avg": average_scores(support > 0),
        "weighted avg": average_scores(support),
    }


def format_summary(title: str, metrics: Metrics) -> str:
    """Return the per-class table, the accuracy after `title`, and any caveats."""
    class_report, columns = metrics.reports["classes"], ("recall", "precision", "f1")
    rows = [
        [
            row["class"],
            *("-" if row[key] is None else f"{row[key]:.4f}" for key in columns),
            row["support"],
        ]
        for row in class_report["classes"]
    ]
    interval = f"95% interval {metrics['ci_low']:.2%} to {metrics['ci_high']:.2%}"
    lines = [
        format_table([["class", *columns, "images"], *rows], 1),
        f"{escape_unprintable(title)} {metrics['accuracy']:.2%} ({interval})",
    ]
    if "baseline" in metrics:
        lines.append(
            f"balanced accuracy {metrics['balanced_accuracy']:.2%}; the majority-class baseline "
            f"gives {metrics['baseline']:.2%}"
        )
    if "leaked" in metrics:
        lines.append(
            f"warning: data leakage: {metrics['leaked']:,} of "
            f"{class_report['macro avg']['support']:,} test images have a duplicate, "
            "near-duplicate or group member in train, so test accuracy is overestimated; "
            "run `thimble audit`"
        )
    if "corrected" in metrics:
        lines.append(
            f"corrections.csv relabels or drops {metrics['corrected']:,} test images; correcting "
            "only a model's errors overestimates its accuracy"
        )
    return "\n".join(lines)


def _round_scores(scores: dict[str, Any]) -> dict[str, Any]:
    return {key: round(float(value), 4) for key, value in scores.items()}
