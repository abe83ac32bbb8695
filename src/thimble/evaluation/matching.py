"""Align the predictions of several runs on the samples that they have in common."""

from dataclasses import dataclass

import numpy as np

from thimble.dataset import Labels
from thimble.evaluation.difference import CorrectnessMatrix, Difference, are_single_runs_converged
from thimble.evaluation.predictions import Predictions


@dataclass(frozen=True)
class MatchedRuns:
    before: CorrectnessMatrix
    after: CorrectnessMatrix
    labels: Labels  # from the newer side
    classes: list[str]
    groups: Labels
    split_sizes: tuple[int, int]  # of each side, including the samples that the other lacks
    relabeled_count: int
    is_converged: bool

    @property
    def difference(self) -> Difference:
        return Difference.from_runs(self.before, self.after, self.groups, self.is_converged)

    def find_changed_classes(self) -> dict[str, Difference]:
        """Return the classes whose recall changed, by descending absolute net change in samples."""
        changed = {}
        for label in np.unique(self.labels):
            mask = self.labels == label
            difference = Difference.from_runs(
                self.before[:, mask], self.after[:, mask], self.groups[mask]
            )
            if abs(difference.change) > 1e-9:
                changed[self.classes[label]] = difference
        return dict(
            sorted(
                changed.items(), key=lambda item: -abs(item[1].fixed_count - item[1].broken_count)
            )
        )


def match_runs(
    before: list[Predictions], after: list[Predictions], split: str, is_after_newer: bool = True
) -> MatchedRuns | None:
    """Score every run on the samples of `split` that all runs have, against the newer labels.

    Args:
        before: The runs of the base side, one per seed.
        after: The runs of the other side, one per seed.
        split: "val" or "test".
        is_after_newer: Whether `after` supplies the labels and groups; otherwise `before` does.

    Returns:
        The aligned runs, or None if they have no sample of `split` in common.
    """
    runs, newer_run = [*before, *after], (after if is_after_newer else before)[0]
    if any(split not in run.splits for run in runs):
        return None
    run_splits, reference = [run.splits[split] for run in runs], newer_run.splits[split]
    if all(predictions.ids for predictions in run_splits):
        id_maps = [
            {sample_id: index for index, sample_id in enumerate(predictions.ids or [])}
            for predictions in run_splits
        ]
        common_ids = [
            sample_id
            for sample_id in reference.ids or []
            if all(sample_id in id_map for id_map in id_maps)
        ]
        indices_by_run = [
            np.array([id_map[sample_id] for sample_id in common_ids], np.int64)
            for id_map in id_maps
        ]
    elif len({(run.test_set, len(run.test.actual)) for run in runs}) == 1:  # format 1 has no ids
        indices_by_run = [np.arange(len(reference.actual))] * len(runs)
    else:
        return None
    if not len(reference_indices := indices_by_run[len(before) if is_after_newer else 0]):
        return None

    # Match classes by name, because adding a class shifts the indices of the others.
    class_to_index = {name: index for index, name in enumerate(newer_run.classes)}
    labels, is_correct, relabeled_count = reference.actual[reference_indices], [], 0
    for run, predictions, indices in zip(runs, run_splits, indices_by_run, strict=True):
        label_map = np.array([class_to_index.get(name, -1) for name in run.classes])
        if run.test_set == newer_run.test_set and len(run.classes) == len(newer_run.classes):
            label_map = np.arange(len(run.classes))  # identical labels; classes may be renamed
        is_correct.append(label_map[predictions.predicted[indices]] == labels)
        relabeled_count = max(
            relabeled_count, int(np.sum(label_map[predictions.actual[indices]] != labels))
        )
    return MatchedRuns(
        before=np.array(is_correct[: len(before)]),
        after=np.array(is_correct[len(before) :]),
        labels=labels,
        classes=newer_run.classes,
        groups=reference.groups[reference_indices],
        split_sizes=(len(run_splits[0].actual), len(run_splits[-1].actual)),
        relabeled_count=relabeled_count,
        is_converged=are_single_runs_converged(before, after),
    )
