"""Grouped, stratified cross-validation folds."""

import warnings

import numpy as np
from sklearn.model_selection import StratifiedKFold

from thimble.dataset import Labels
from thimble.errors import ThimbleError


def assign_folds(strata: Labels, group_ids: Labels, fold_count: int) -> Labels:
    """Return each sample's fold. A group stays in one fold, in the stratum of its first sample.

    Raises ThimbleError if no stratum has `fold_count` groups.
    """
    # Splitting one representative per group is many times faster than StratifiedGroupKFold.
    _, first, inverse = np.unique(group_ids, return_index=True, return_inverse=True)
    if np.bincount(strata[first]).max() < fold_count:
        raise ThimbleError(
            f"cross-validation needs {fold_count} groups of images in at least one class, and the "
            f"data has {len(first)} groups in all; add images, or check data.groups"
        )
    splitter, folds = (
        StratifiedKFold(fold_count, shuffle=True, random_state=0),
        np.zeros_like(first),
    )
    with warnings.catch_warnings(action="ignore"):  # about classes with fewer groups than folds
        for fold, (_, held_out) in enumerate(splitter.split(first, strata[first])):
            folds[held_out] = fold
    return folds[inverse]
