"""From out-of-fold scores and duplicate groups to a ranked list of findings."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import torch

from thimble.audit.cross_validation import OutOfFoldScores
from thimble.audit.label_noise import estimate_mislabel_probability
from thimble.data.splitting.groups import find_label_conflicts
from thimble.dataset import MAX_BLANK_CONTRAST, Images, Labels, Mask

MIN_MISLABEL_PROBABILITY = 0.3
OUTLIER_THRESHOLD = 2.6


class Finding(NamedTuple):
    sample: int
    # As written to audit.csv: `clash` is a label conflict, and `stranger` an outlier.
    kind: Literal["label", "clash", "blank", "stranger", "leak"]
    score: float  # in [0, 1]; for `label`, the probability that the label is wrong
    suggested: int | None = None
    other: int | None = None  # the conflicting sample, or the leaking one in train


def find_sample_issues(
    images: Images,
    labels: Labels,
    duplicate_ids: Labels,
    near_duplicate_ids: Labels,
    scores: OutOfFoldScores,
) -> list[Finding]:
    """Return at most one finding per sample."""
    mislabel = estimate_mislabel_probability(scores.logits, torch.from_numpy(labels)).numpy()
    predicted, ood_scores = scores.logits.argmax(dim=1).numpy(), scores.ood_scores.numpy()
    is_suspect = (mislabel > MIN_MISLABEL_PROBABILITY) & (predicted != labels)
    findings: dict[int, Finding] = {}
    for finding in (  # in order of precedence
        *_find_conflicts(duplicate_ids, labels, mislabel, score=1),
        *_find_blanks(images, labels),
        *(
            Finding(
                index,
                "stranger",
                max(mislabel[index], 1 - 0.8 * OUTLIER_THRESHOLD / ood_scores[index]),
            )
            for index in np.flatnonzero(ood_scores > OUTLIER_THRESHOLD).tolist()
        ),
        *(
            Finding(index, "label", mislabel[index], predicted[index])
            for index in np.flatnonzero(is_suspect).tolist()
        ),
        *_find_conflicts(near_duplicate_ids, labels, mislabel, score=0.45),
    ):
        findings.setdefault(finding.sample, finding)
    return list(findings.values())


def _find_conflicts(
    group_ids: Labels, labels: Labels, mislabel: np.ndarray, score: float
) -> Iterator[Finding]:
    # The member with the most plausible label is listed too, at a lower score.
    for members in find_label_conflicts(group_ids, labels.tolist()):
        votes = Counter(labels[members].tolist())
        best = max(members, key=lambda member: (votes[labels[member]], -mislabel[member]))
        others = [member for member in members if labels[member] != labels[best]]
        yield from (Finding(other, "clash", score, labels[best], best) for other in others)
        yield Finding(best, "clash", 0.4 * score, None, others[0])


def _find_blanks(images: Images, labels: Labels) -> Iterator[Finding]:
    is_blank = np.array([np.ptp(image) <= MAX_BLANK_CONTRAST for image in images])
    is_blank_class = 2 * np.bincount(labels, is_blank) > np.bincount(labels)  # such as "empty"
    unexpected = np.flatnonzero(is_blank & ~is_blank_class[labels])
    return (Finding(index, "blank", 1) for index in unexpected.tolist())


def find_leaks(group_ids: Labels, is_train: Mask) -> Iterator[Finding]:
    train_member = {group_ids[index]: index for index in np.flatnonzero(is_train).tolist()}
    for index in np.flatnonzero(~is_train).tolist():
        if group_ids[index] in train_member:
            yield Finding(index, "leak", 0.1, None, train_member[group_ids[index]])
