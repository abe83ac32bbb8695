"""Handling class imbalance: the oversampling strength, and logit margins for minority classes."""

import numpy as np

from thimble.dataset import Labels
from thimble.training.config import TrainingConfig

# Ratios of the majority class's size to a minority class's.
OVERSAMPLING_RATIO, MARGIN_RATIO = 3, 10
MARGIN_SCALE = 7.5  # tuned on held-out MNIST digits, with 40 images against 4,000


def resolve_balance(config: TrainingConfig, labels: Labels) -> float:
    if config.balance != "auto":
        return config.balance
    counts = np.bincount(labels)
    return 1.0 if counts.max() > OVERSAMPLING_RATIO * counts[counts > 0].min() else 0.0


def compute_class_margins(labels: Labels, class_count: int, balance: float) -> list[float]:
    """Return the margin by which each class's logit must lead in training (LDAM, Cao et al., 2019).

    An oversampled minority class is memorized, so its unseen images fall just outside the boundary.
    """
    counts = np.bincount(labels, minlength=class_count).clip(1)
    ratios = np.maximum(counts.max() / counts / MARGIN_RATIO, 1)
    return list(balance * MARGIN_SCALE * np.log(ratios))
