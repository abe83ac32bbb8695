"""`audit_dataset`: the entry point of the audit."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from thimble.audit.cross_validation import cross_validate_features, cross_validate_images
from thimble.audit.findings import find_leaks, find_sample_issues
from thimble.core.log import logger
from thimble.core.memmap import concatenate_arrays
from thimble.data.samples import Thumbnails
from thimble.data.splitting.groups import find_groups
from thimble.dataset import Dataset, require_splits
from thimble.errors import ThimbleError
from thimble.hardware.config import parse_hardware_config
from thimble.hardware.device import resolve_hardware
from thimble.hardware.torch_state import use_hardware
from thimble.model import Model
from thimble.modeling.hooks import pool_spatial

COLUMNS = ["id", "path", "finding", "label", "suggested", "score", "other"]
MAX_FEATURES = 12_000  # any further ones are the activation map that unfrozen blocks consume


def audit_dataset(
    dataset: Dataset, model: Model | None = None, *, hardware: Mapping[str, Any] | None = None
) -> list[dict[str, Any]]:
    """Find probable label errors, label conflicts, blank images, outliers and data leakage.

    Args:
        dataset: The result of `load_dataset` or `Dataset.load`, with all three splits.
        model: A model with a frozen backbone, whose features are cross-validated. Without one,
            three small CNNs are trained instead, which finds fewer errors.
        hardware: Keys of the `hardware` block of params.yaml.

    Returns:
        The rows of reports/audit.csv by descending `score`, as dicts with the keys in COLUMNS.

    Raises:
        ThimbleError: If the data has too few groups, or the backbone expects another input.
    """
    require_splits(dataset, "train", "val", "test")
    index, info = dataset.index, dataset.info
    splits = [dataset.splits[name] for name in dict.fromkeys(index.get_column("split"))]
    images = concatenate_arrays([split.images for split in splits])
    labels = concatenate_arrays([split.labels for split in splits])
    group_ids, is_test = index.get_group_ids(), index.get_split_mask("test")

    duplicate_ids, leak_ids = index.get_duplicate_ids(), index.get_group_ids("leak_group")
    near_duplicate_ids = leak_ids
    if (grouping := info.resolved["groups"]) != "by pixels":  # loading did not search for them
        thumbnails = Thumbnails.from_images(images, background=None)
        near_duplicate_ids = find_groups(duplicate_ids, labels.tolist(), None, thumbnails).strict
        leak_ids = leak_ids if grouping == "given" else near_duplicate_ids

    config = parse_hardware_config({"hardware": hardware or {}})
    with use_hardware(resolve_hardware(config)) as resolved:
        if model and model.classifier.frozen:
            features = _extract_features(model, dataset)
            scores = cross_validate_features(features, labels, group_ids, is_test)
        else:
            logger.info("no frozen backbone: cross-validating three small CNNs")
            scores = cross_validate_images(images, labels, group_ids, is_test, info, resolved)
        findings = find_sample_issues(images, labels, duplicate_ids, near_duplicate_ids, scores)
    findings += find_leaks(leak_ids, index.get_split_mask("train"))
    return [
        {
            "id": sample["id"],
            "path": sample["path"],
            "finding": finding.kind,
            "label": sample["label"],
            "suggested": "" if finding.suggested is None else info.classes[finding.suggested],
            "score": round(float(finding.score), 4),
            "other": "" if finding.other is None else index.rows[finding.other]["path"],
        }
        for finding in sorted(findings, key=lambda finding: -finding.score)
        for sample in [index.rows[finding.sample]]
    ]


def _extract_features(model: Model, dataset: Dataset) -> Tensor:
    # The frozen part has never seen a label, so its features leak none.
    if model.info.input_spec != dataset.info.input_spec:
        raise ThimbleError(
            f"the model expects {model.info.input_spec}, and the data set has "
            f"{dataset.info.input_spec}; load it with the model's size and color"
        )
    return torch.cat(
        [
            pool_spatial(views[0], is_channels_last=False)[:, :MAX_FEATURES].to("cpu", copy=True)
            for name in dict.fromkeys(dataset.index.get_column("split"))
            for views in model.classifier.batch_images(
                dataset.splits[name].images, dataset.feature_cache
            )
        ]
    )
