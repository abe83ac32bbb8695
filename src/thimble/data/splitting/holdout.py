"""Creating the splits that a source does not define: stratified, seeded and group-aware."""

import numpy as np
from numpy.typing import NDArray

from thimble.data.config import DataConfig
from thimble.dataset import SPLITS, Labels, Mask
from thimble.errors import ThimbleError, format_list

MAX_AUTO_VALIDATION_IMAGES = 5000
TRAIN, VAL, TEST = range(3)  # indices into SPLITS


def assign_splits(
    source_splits: list[str | None],
    labels: Labels,
    groups: Labels,
    sort_keys: NDArray[np.uint64],
    classes: list[str],
    config: DataConfig,
    allow_ungrouping: bool,
) -> tuple[Labels, list[str]]:
    """Assign each sample to a split, holding out val and test from train if the source has none.

    Args:
        source_splits: Each sample's split name in the source, or None.
        labels: Class indices, of shape (count,).
        groups: Group ids, of shape (count,). A group is held out as a unit.
        sort_keys: Seeded content hashes, of shape (count,). Selecting in this order makes the
            result independent of file order, and adding an image reassigns few others.
        classes: Class names, by class index.
        config: Provides the `validation` and `test` sizes.
        allow_ungrouping: Whether a class with too few groups may be grouped by duplicates only.

    Returns:
        Each sample's index into SPLITS, and the names of the classes whose groups were divided.

    Raises:
        ThimbleError: A class cannot be represented in every split, or a holdout is too large.
    """
    initial_splits = np.array([SPLITS.index(split or "train") for split in source_splits])
    if config.validation == "test":
        initial_splits[initial_splits == VAL] = TRAIN
    duplicate_groups = np.unique(sort_keys, return_inverse=True)[1] + len(sort_keys)
    ungrouped_labels: list[int] = []
    while True:
        effective_groups = np.where(np.isin(labels, ungrouped_labels), duplicate_groups, groups)
        splits, missing_labels = _create_missing_splits(
            initial_splits.copy(), labels, effective_groups, sort_keys, len(classes), config
        )
        if not missing_labels:
            return splits, [classes[label] for label in ungrouped_labels]
        if not allow_ungrouping or set(missing_labels) & set(ungrouped_labels):
            unit = "distinct images" if allow_ungrouping else "groups (data.groups)"
            names = [
                classes[label]
                for label in missing_labels
                if label in ungrouped_labels or not allow_ungrouping
            ]
            raise ThimbleError(
                f"these classes have too few {unit} to have one in each of train, validation "
                f"and test; add images or remove the class:{format_list(names)}"
            )
        ungrouped_labels += missing_labels


def _create_missing_splits(
    splits: Labels,
    labels: Labels,
    groups: Labels,
    sort_keys: NDArray[np.uint64],
    class_count: int,
    config: DataConfig,
) -> tuple[Labels, list[int]]:
    """Return `splits`, updated in place, and the labels that a holdout failed to include."""
    for split, key, size in ((TEST, "test", config.test), (VAL, "validation", config.validation)):
        if split in splits or size == "test":
            continue
        pool = np.flatnonzero(splits == TRAIN)
        if size == "auto":
            size = min(MAX_AUTO_VALIDATION_IMAGES, max(1, len(pool) // 10))
        count = round(size if size >= 1 else size * len(pool))
        if count >= len(pool):
            raise ThimbleError(
                f"data.{key}={size} holds out {count:,} of {len(pool):,} images, which leaves none "
                "for training; lower it"
            )
        is_eligible = ~np.isin(groups[pool], groups[splits != TRAIN])
        reserved_groups = (
            2 if split == TEST and VAL not in splits and config.validation != "test" else 1
        )
        is_holdout = select_holdout(
            sort_keys[pool], labels[pool], groups[pool], is_eligible, count, reserved_groups
        )
        if missing_labels := sorted(
            set(range(class_count)) - set(labels[pool][is_holdout].tolist())
        ):
            return splits, missing_labels
        splits[pool[is_holdout]] = split
    return splits, []


def select_holdout(
    sort_keys: NDArray[np.uint64],
    labels: Labels,
    groups: Labels,
    is_eligible: Mask,
    count: int,
    reserved_groups: int = 1,
) -> Mask:
    """Return a mask that selects about `count` samples, stratified by class, in whole groups.

    Each class contributes at least one group where possible. All arrays have one value per sample.

    Args:
        sort_keys: Groups are considered in ascending order of their smallest key.
        labels: Class indices.
        groups: Group ids.
        is_eligible: Whether the sample's group may be selected.
        count: The target number of samples.
        reserved_groups: The minimum number of groups per class to leave unselected.
    """
    order = np.argsort(sort_keys, kind="stable")
    _, first_indices, inverse = np.unique(groups[order], return_index=True, return_inverse=True)
    group_ranks, labels = first_indices[inverse], labels[order]  # identify each group by its rank
    class_sizes = np.bincount(labels)
    # One element per distinct (group, label) pair, sorted by group rank.
    pairs, pair_sizes = np.unique(group_ranks * len(class_sizes) + labels, return_counts=True)
    pair_groups, pair_labels = np.divmod(pairs, len(class_sizes))
    quotas, remaining_groups = _compute_quotas(class_sizes, count), np.bincount(pair_labels)
    is_pair_eligible = is_eligible[order][pair_groups]
    is_group_selected = np.zeros(len(order), bool)
    is_class_covered = np.zeros(len(class_sizes), bool)

    # Smallest class first, since a group may contain several classes.
    for label in np.argsort(class_sizes, kind="stable"):
        is_candidate = (pair_labels == label) & is_pair_eligible & ~is_group_selected[pair_groups]
        if is_candidate.any() and not is_class_covered[label]:
            quotas[label] = max(quotas[label], pair_sizes[is_candidate].min())
        for group, size in zip(
            pair_groups[is_candidate].tolist(), pair_sizes[is_candidate].tolist(), strict=True
        ):
            if quotas[label] <= 0:
                break
            span = slice(*np.searchsorted(pair_groups, [group, group + 1]))
            group_labels = pair_labels[span]
            if size <= quotas[label] and (remaining_groups[group_labels] > reserved_groups).all():
                is_group_selected[group], is_class_covered[group_labels] = True, True
                quotas[group_labels] -= pair_sizes[span]
                remaining_groups[group_labels] -= 1
    is_holdout = np.empty(len(order), bool)
    is_holdout[order] = is_group_selected[group_ranks]
    return is_holdout


def _compute_quotas(class_sizes: Labels, count: int) -> Labels:
    # Largest remainder method: proportional integers that sum to `count`.
    quotas, remainders = np.divmod(class_sizes * count, class_sizes.sum())
    quotas[np.argsort(-remainders, kind="stable")[: count - quotas.sum()]] += 1
    return quotas
