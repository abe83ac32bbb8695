"""Describing a data set: reports/data.json, which has no file names, and a summary to log."""

from itertools import combinations
from typing import Any

import numpy as np

from thimble.core.files import escape_plot_label, stringify_lists
from thimble.core.log import logger
from thimble.core.text import format_table
from thimble.data.config import DataConfig
from thimble.data.download.manifest import Manifest
from thimble.data.prepare import CorrectionCounts
from thimble.data.splitting.groups import find_label_conflicts
from thimble.dataset import SPLITS, DataInfo, Dataset, SampleIndex, is_imbalanced
from thimble.errors import format_list


def create_data_report(
    dataset: Dataset, config: DataConfig, manifest: Manifest | None, corrected: CorrectionCounts
) -> dict[str, Any]:
    """Return the content of reports/data.json."""
    index, info = dataset.index, dataset.info
    counts = {
        name: np.bincount(split.labels, minlength=len(info.classes))
        for name, split in dataset.splits.items()
    }
    return {
        "title": (manifest.title or manifest.name) if manifest else config.source.name,
        "credit": f"{manifest.credit} {manifest.licence}".strip() if manifest else "",
        "shape": info.input_spec.shape,
        "validation": "the test set" if info.val_is_test else "held out from training",
        "sizes": {name: len(split) for name, split in dataset.splits.items()},
        "groups": len(set(index.get_column("group"))),
        "leaks": {name: index.count_leaks(name) for name in ("val", "test")},
        **corrected,
        "duplicates": _count_duplicates(index),
        "set_aside": sum(map(len, dataset.skipped.values())),
        "commonest": int(counts["train"].argmax()),
        "is_uneven": is_imbalanced(counts["train"]) or is_imbalanced(counts["test"]),
        "settings": stringify_lists(config.dump_settings()),
        "resolved": _get_resolved_params(info),
        "counts": [
            {"class": escape_plot_label(info.classes[label]), "split": name, "images": int(count)}
            for name in SPLITS
            for label, count in enumerate(counts[name])
        ],
        # Here and not in each model's predictions, so that git stores them once.
        "held_out": {name: _encode_samples(index.select_split(name)) for name in ("val", "test")},
    }


def log_summary(dataset: Dataset) -> None:
    """Log the class counts, and warn about label conflicts and data leakage."""
    report, classes, index = dataset.report, dataset.info.classes, dataset.index
    counts = np.array([row["images"] for row in report["counts"]]).reshape(len(SPLITS), -1).T
    rows = [
        [name, *(f"{count:,}" for count in row)] for name, row in zip(classes, counts, strict=True)
    ]
    logger.info(format_table([["class", *SPLITS], *rows], 1))
    logger.info(
        "auto: %s", ", ".join(f"{key} {value}" for key, value in report["resolved"].items())
    )
    shape = "x".join(map(str, report["shape"]))
    groups = f"; they form {report['groups']:,} groups" if report["groups"] < len(index) else ""
    logger.info(
        f"{_format_counts(report['sizes'])} images of {shape} in {len(classes)} classes{groups}"
    )
    for key, verb in (("relabelled", "relabeled"), ("dropped", "dropped")):
        if any(report[key].values()):
            logger.info(f"{verb} by corrections.csv: {_format_counts(report[key])}")
    if conflicts := [
        " = ".join("{path} ({label})".format_map(index.rows[member]) for member in members)
        for members in find_label_conflicts(index.get_duplicate_ids(), index.get_column("label"))
    ]:
        logger.warning(
            f"label conflict: duplicates have different labels:{format_list(conflicts, 10)}"
        )
    for split, count in report["leaks"].items():
        if count:
            logger.warning(
                f"data leakage: {count:,} of {report['sizes'][split]:,} {split} images have a "
                "duplicate, near-duplicate or group member in train; an audit lists them"
            )


def _format_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {split}" for split, count in counts.items())


def _get_resolved_params(info: DataInfo) -> dict[str, object]:
    spec = info.input_spec
    white_level = info.pixel_max or spec.white_level
    params: dict[str, object] = {
        "size": f"{spec.height}x{spec.width}",
        "color": "grey" if spec.channels == 1 else "rgb",
        "form": spec.style,
        "mirror": info.mirror,
        "jitter": info.jitter,
        "pixel_max": white_level and f"{white_level:g}",
        "backdrop": spec.background,
    }
    return {key: value for key, value in params.items() if value is not None} | info.resolved


def _encode_samples(index: SampleIndex) -> dict[str, str]:
    # A group is encoded as the offset back to its first member, which is usually 0.
    offsets = np.arange(len(index)) - index.get_group_ids()
    return {"ids": " ".join(index.get_column("id")), "groups": " ".join(map(str, offsets))}


def _count_duplicates(index: SampleIndex) -> dict[str, int]:
    duplicate_ids = index.get_duplicate_ids()
    by_split = {
        name: duplicate_ids[mask] for name in SPLITS if (mask := index.get_split_mask(name)).any()
    }
    return {f"within {name}": len(ids) - len(np.unique(ids)) for name, ids in by_split.items()} | {
        f"{later} also in {earlier}": int(np.isin(by_split[later], by_split[earlier]).sum())
        for earlier, later in combinations(by_split, 2)
    }
