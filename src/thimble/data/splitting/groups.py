"""Grouping duplicates and related samples, which must stay in one split to prevent leakage."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from thimble.core.memmap import take_rows
from thimble.data.samples import Samples, Thumbnails
from thimble.data.splitting.similarity import find_similar_pairs
from thimble.dataset import Labels, number_groups
from thimble.errors import ThimbleError, format_list

# Similarity scores. Between the two lie most repeated photos of one tile, but also two different
# T-shirts on the same floor. Keeping those in one split costs nothing.
LOOSE_THRESHOLD, STRICT_THRESHOLD = 0.35, 0.7
MAX_LOOSE_GROUP_SIZE = 30  # or a chain of similar images would merge most of a class


class GroupIds(NamedTuple):
    """For each sample, the index of the first sample in its group."""

    loose: Labels  # favors recall: kept within one split
    strict: Labels  # favors precision: counted as leakage


class DisjointSets:
    """Union-find over sample indices."""

    def __init__(self, count: int) -> None:
        self._parents, self._sizes = list(range(count)), [1] * count

    def merge(self, first: int, second: int, max_size: float = np.inf) -> None:
        root, other = sorted((self._find_root(first), self._find_root(second)))
        if root != other and self._sizes[root] + self._sizes[other] <= max_size:
            self._parents[other] = root
            self._sizes[root] += self._sizes[other]

    def merge_equal(self, keys: Sequence[int | str | None]) -> None:
        for index, first in enumerate(number_groups(keys).tolist()):
            if first != index and keys[index] not in (None, ""):
                self.merge(first, index)

    def get_roots(self) -> Labels:
        return np.array([self._find_root(index) for index in range(len(self._parents))])

    def _find_root(self, index: int) -> int:
        while self._parents[index] != index:
            self._parents[index] = self._parents[self._parents[index]]
            index = self._parents[index]
        return index


def read_explicit_groups(samples: Samples, setting: str) -> list[str | None] | None:
    """Return each sample's group from a column or from the pattern in `data.groups`, if any."""
    if setting != "none" and any(samples.groups):
        return samples.groups
    if setting in ("auto", "none"):
        return None
    try:
        matches = [re.search(setting, path) for path in samples.paths]
    except re.error as error:
        raise ThimbleError(
            f"data.groups is {setting!r}, which is neither a column nor a valid regular "
            f"expression ({error})"
        ) from error
    if unmatched := [path for path, match in zip(samples.paths, matches, strict=True) if not match]:
        raise ThimbleError(
            f"data.groups is {setting!r}, which is not a column, and as a regular expression "
            f"does not match these paths:{format_list(unmatched, 5)}"
        )
    return ["/".join(match.groups("")) or match[0] for match in matches if match]


def find_groups(
    content_hashes: NDArray[Any],
    labels: Sequence[object],
    explicit_groups: list[str | None] | None = None,
    thumbnails: Thumbnails | None = None,
) -> GroupIds:
    """Group exact duplicates, and then by `explicit_groups` or else by similar `thumbnails`."""
    sets, loose_pairs = DisjointSets(len(labels)), []
    sets.merge_equal(content_hashes.tolist())
    if explicit_groups:
        sets.merge_equal(explicit_groups)
    elif thumbnails:
        # One per distinct image, in hash order, so that file names do not affect the result.
        distinct = np.unique(content_hashes, return_index=True)[1]
        if len(indices := distinct[thumbnails.is_present[distinct]]) > 2:
            pairs = find_similar_pairs(take_rows(thumbnails.pixels, indices), LOOSE_THRESHOLD)
            columns = indices[pairs.first], indices[pairs.second], pairs.score
            for first, second, score in zip(*(column.tolist() for column in columns), strict=True):
                if score >= STRICT_THRESHOLD:
                    sets.merge(first, second)
                elif labels[first] == labels[second]:
                    loose_pairs.append((first, second))
    strict = sets.get_roots()
    for first, second in loose_pairs:
        sets.merge(first, second, MAX_LOOSE_GROUP_SIZE)
    return GroupIds(sets.get_roots(), strict)


def find_label_conflicts(group_ids: Labels, labels: Sequence[object]) -> list[list[int]]:
    """Return the sample indices of each group whose members have more than one label."""
    groups = defaultdict(list)
    for index in np.flatnonzero(np.bincount(group_ids)[group_ids] > 1).tolist():
        groups[group_ids[index]].append(index)
    return [
        members for members in groups.values() if len({labels[member] for member in members}) > 1
    ]
