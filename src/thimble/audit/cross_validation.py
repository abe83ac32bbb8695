"""Out-of-fold scores: each sample is scored by a model that was not trained on its group.

No model is trained on the test set, which would otherwise influence the training labels.
"""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from thimble.audit.label_noise import estimate_mislabel_probability
from thimble.core.memmap import take_rows
from thimble.data.splitting.folds import assign_folds
from thimble.dataset import DataInfo, Dataset, Images, Labels, Mask, Split
from thimble.errors import ThimbleError
from thimble.hardware.device import Hardware
from thimble.hardware.distributed import ProcessGroup
from thimble.modeling.ood import MahalanobisDetector
from thimble.training.config import parse_run_config
from thimble.training.run import run_training

RIDGE_PENALTY, REFIT_ROUNDS = 0.7, 3
MAX_GROUP_CHUNK_SIZE = 500
SMALL_CNN = {
    "kind": "cnn", "layers": [32, "pool", 64, "pool"], "hidden": [128], "epochs": 2,
    "batch_size": 256, "optimizer": "muon", "lr": 0.03, "momentum": 0.85, "weight_decay": 0.2,
    "label_smoothing": 0.1, "zoom": "auto", "light": "auto",
}  # fmt: skip


class OutOfFoldScores(NamedTuple):
    logits: Tensor  # (count, classes)
    ood_scores: Tensor  # (count,): 0 at the median, and 1 at the 90th percentile


def cross_validate_features(
    features: Tensor, labels: Labels, group_ids: Labels, is_test: Mask
) -> OutOfFoldScores:
    """Run leave-one-group-out ridge regression on `features` (count, dimensions)."""
    ood_scores = torch.zeros(len(labels))
    for _ in range(REFIT_ROUNDS):  # without the outliers so far, which would mask each other
        is_inlier = (ood_scores <= 0.8).numpy()
        for train, held_out in _iterate_folds(labels, group_ids, is_test, 4):
            train = train[is_inlier[train]] if is_inlier[train].sum() > 1 else train
            subsample = features[train[:: 1 + len(train) // 4000]]
            detector = MahalanobisDetector.fit(subsample, features[held_out])
            ood_scores[held_out] = _standardize_distances(detector(features[held_out]))

    inputs = _create_design_matrix((features - features.mean(dim=0)) / (features.std(dim=0) + 1e-4))
    targets = torch.nn.functional.one_hot(torch.from_numpy(labels)).float()
    group_sizes = np.unique(group_ids, return_counts=True)[1]
    chunks = [
        members[start : start + MAX_GROUP_CHUNK_SIZE]
        for members in np.split(np.argsort(group_ids, kind="stable"), np.cumsum(group_sizes)[:-1])
        for start in range(0, len(members), MAX_GROUP_CHUNK_SIZE)
    ]
    # The held-out predictions follow in closed form from each group's leverage.
    label_weights = torch.ones(len(labels))
    for _ in range(REFIT_ROUNDS):  # each round downweights the labels that look wrong
        weights = label_weights * torch.from_numpy(~is_test)
        gram = inputs.T @ (weights[:, None] * inputs) + RIDGE_PENALTY * torch.eye(inputs.shape[1])
        cholesky = torch.linalg.cholesky(gram)
        whitened = torch.linalg.solve_triangular(cholesky, inputs.T, upper=False).T
        residuals = targets - whitened @ (whitened.T @ (weights[:, None] * targets))
        logits = targets.clone()
        for rows in chunks:
            leverage = whitened[rows] @ whitened[rows].T * weights[rows]
            logits[rows] -= torch.linalg.solve(torch.eye(len(rows)) - leverage, residuals[rows])
        label_weights = 1 - estimate_mislabel_probability(logits, torch.from_numpy(labels))
    return OutOfFoldScores(logits, ood_scores)


def _create_design_matrix(features: Tensor) -> Tensor:
    """Return rows of about unit norm plus an intercept, in no more columns than there are rows."""
    inputs = torch.cat([features / features.shape[1] ** 0.5, torch.ones(len(features), 1)], dim=1)
    if len(inputs) >= inputs.shape[1]:
        return inputs
    gram = (inputs @ inputs.T).double() + 1e-3 * torch.eye(len(inputs))
    factor: Tensor = torch.linalg.cholesky(gram)
    return factor.float()  # its rows have the same inner products


def cross_validate_images(
    images: Images,
    labels: Labels,
    group_ids: Labels,
    is_test: Mask,
    info: DataInfo,
    hardware: Hardware,
) -> OutOfFoldScores:
    """Train a small CNN for each of three folds."""
    stride = min(8, max(1, min(images.shape[1:3]) // 32))
    models = {"audit": SMALL_CNN | {"first_stride": stride, "first_kernel": stride + 2}}
    config = parse_run_config({"seed": 0, "hardware": {}, "models": models}, "audit")
    logits, ood_scores = torch.zeros(len(labels), len(info.classes)), torch.zeros(len(labels))
    for train, held_out in _iterate_folds(labels, group_ids, is_test, 3):
        indices = {"train": train, "val": held_out[:: 1 + len(held_out) // 1000]}
        splits = {
            name: Split(take_rows(images, rows), labels[rows]) for name, rows in indices.items()
        }
        classifier = run_training(
            config, Dataset(info, splits), hardware, ProcessGroup(), log_level=logging.DEBUG
        ).classifier
        logits[held_out], distances = classifier.map_batches(
            classifier.forward_with_ood_score, classifier.batch_images(take_rows(images, held_out))
        )
        ood_scores[held_out] = _standardize_distances(distances)
    return OutOfFoldScores(logits, ood_scores)


def _standardize_distances(distances: Tensor) -> Tensor:
    # Not relative to the `unknown` threshold, which a few outliers in the data would raise.
    logs = distances.clamp(min=1e-9).log()
    return (logs - logs.median()) / (logs.quantile(0.9) - logs.median()).clamp(min=0.1)


def _iterate_folds(
    labels: Labels, group_ids: Labels, is_test: Mask, fold_count: int
) -> Iterator[tuple[Labels, Labels]]:
    folds = assign_folds(2 * labels + is_test, group_ids, fold_count)
    for fold in range(fold_count):
        if len(train := np.flatnonzero((folds != fold) & ~is_test)) < 2:
            raise ThimbleError("an audit needs more groups of training images; check data.groups")
        yield train, np.flatnonzero(folds == fold)
