"""Charts of metrics: learning curves, confusion matrix, per-class recall and calibration."""

from collections.abc import Iterator
from itertools import cycle
from typing import Literal

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from thimble.evaluation.statistics import compute_reliability_bins
from thimble.report.results import ModelReports
from thimble.report.style import COLORS, MARKERS, create_chart, estimate_text_width, truncate_text

MIN_BIN_SIZE = 10  # images in a bin of the reliability diagram


def plot_learning_curves(models: list[ModelReports], metric: Literal["loss", "accuracy"]) -> Figure:
    figure, axes = create_chart(4.0, 2.9, left=0.8)
    for model, color, marker in _zip_with_styles(models):
        epochs = [row["epoch"] for row in model.history]
        for split, split_name, linestyle in (
            ("train", "train", "--"),
            ("val", model.val_split_name, "-"),
        ):
            axes.plot(
                epochs,
                [row[f"{split}_{metric}"] for row in model.history],
                linestyle=linestyle,
                color=color,
                marker=marker if len(epochs) <= 30 else None,
                markersize=4,
                markerfacecolor="white" if split == "train" else color,
                label=f"{model.name}, {split_name}",
            )
    axes.set(title=f"{metric.capitalize()} by epoch", xlabel="epoch", ylabel=metric)
    if max(model.history[-1]["epoch"] for model in models) >= 1:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if metric == "accuracy":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid()
    axes.legend(loc="upper right" if metric == "loss" else "lower right", handlelength=3)
    return figure


def plot_confusion(model: ModelReports) -> Figure:
    """Plot the confusion matrix or, if there are many classes, the most confused class pairs."""
    if model.has_many_classes:
        return _plot_confused_pairs(model)
    matrix = model.confusion
    row_fractions = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    names = list(map(truncate_text, model.display_names))
    size = min(max(3.2, 0.39 * len(matrix)), 7.5)
    margin = estimate_text_width(names)
    figure, axes = create_chart(size, size, left=margin + 0.35, bottom=0.75 * margin + 0.45)
    # The square root keeps small off-diagonal counts visible beside a large diagonal.
    axes.imshow(np.sqrt(row_fractions), cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    axes.set(title=f"{model.name}: test images by class", xlabel="predicted", ylabel="actual")
    axes.set_yticks(range(len(names)), names)
    rotation = 45 if max(map(len, names)) > 2 else 0
    axes.set_xticks(range(len(names)), names, rotation=rotation, rotation_mode="xtick")
    if len(matrix) <= 20:
        for row, column in np.argwhere(matrix).tolist():
            color = "white" if row_fractions[row, column] > 0.36 else "black"
            axes.text(
                column, row, matrix[row, column], ha="center", va="center", color=color, size=8
            )
    return figure


def _plot_confused_pairs(model: ModelReports) -> Figure:
    pairs = model.find_most_confused_pairs(20)
    tick_labels = [
        " → ".join(truncate_text(model.display_names[label], 30) for label in pair)
        for pair in pairs
    ]
    figure, axes = create_chart(
        2.4,
        max(1.5, 0.22 * len(pairs)),
        left=0.9 * estimate_text_width([*tick_labels, "none"]) + 0.2,
    )
    axes.barh(range(len(pairs)), [model.confusion[pair] for pair in pairs], color=COLORS[0])
    axes.set_yticks(range(len(pairs)), tick_labels)
    axes.invert_yaxis()
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set_xlabel("test images")
    axes.set_title(f"{truncate_text(model.name)}: most confused, actual → predicted", loc="right")
    return figure


def plot_class_recall(models: list[ModelReports]) -> Figure:
    """Plot test recall by class; if there are many classes, only the 20 with the lowest mean."""
    recalls = np.array([[row["recall"] for row in model.classes] for model in models], float)
    class_indices = np.arange(class_count := recalls.shape[1])
    if models[0].has_many_classes:
        class_indices = np.argsort(recalls.mean(axis=0), kind="stable")[:20]
    names = [truncate_text(models[0].display_names[index], 30) for index in class_indices]
    figure, axes = create_chart(
        3.9,
        max(2.7, 0.24 * len(names)),
        left=max(0.5, estimate_text_width(names) + 0.1),
        bottom=0.7,
    )
    for index, (model, color, marker) in enumerate(_zip_with_styles(models)):
        y_positions = np.arange(len(names)) + 0.4 * ((index + 0.5) / len(models) - 0.5)
        axes.plot(recalls[index, class_indices], y_positions, marker, color=color, label=model.name)
    axes.set_yticks(range(len(names)), names)
    min_recall = min(np.nanmin(recalls[:, class_indices]), 0.98)
    axes.set(
        title="Test recall by class"
        if len(names) == class_count
        else f"Test recall, the lowest 20 of {class_count} classes",
        xlim=(min_recall - 0.05 * (1 - min_recall), 1 + 0.04 * (1 - min_recall)),
        ylim=(len(names) - 0.5, -0.5),
    )
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid()
    figure.legend(loc="lower center", ncols=min(len(models), 4))
    return figure


def plot_reliability_diagram(models: list[ModelReports]) -> Figure:
    figure, axes = create_chart(4.1, 2.9)
    axes.plot([0, 1], [0, 1], color="gray", linestyle=":", label="perfect calibration")
    for model, color, marker in _zip_with_styles(models):
        test = model.predictions.test
        bins = [
            row
            for row in compute_reliability_bins(test.confidence, test.is_correct)
            if row["images"] >= MIN_BIN_SIZE
        ]
        axes.plot(
            [row["confidence"] for row in bins],
            [row["accuracy"] for row in bins],
            color=color,
            marker=marker,
            markersize=4,
            label=f"{model.name}, ECE {model.metrics['ece']:.1%}",
        )
    axes.set(
        title="Reliability on the test set",
        xlabel=f"confidence (bins with at least {MIN_BIN_SIZE} images)",
        ylabel="accuracy",
    )
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid()
    axes.legend(loc="upper left")
    return figure


def _zip_with_styles(models: list[ModelReports]) -> Iterator[tuple[ModelReports, str, str]]:
    return zip(models, cycle(COLORS), cycle(MARKERS))
