"""Choosing each epoch's samples: class-balanced oversampling and hard-example mining."""

import numpy as np
import torch
from numpy.typing import NDArray

from thimble.dataset import Labels
from thimble.training.schedule import StepPlan

Floats = NDArray[np.float64]

# A sample's weight falls from 1 to EASY_WEIGHT as the probability of its label comes within
# HARD_GAP of the maximum that label smoothing allows.
HARD_GAP, EASY_WEIGHT = 0.3, 0.12
MISLABEL_PROBABILITY_THRESHOLD = 0.03  # a less probable label is likely wrong, and is not mined


class Sampler:
    def __init__(
        self, labels: Labels, balance: float, label_smoothing: float, plan: StepPlan
    ) -> None:
        self.labels, self.balance, self.plan = labels, balance, plan
        self.max_probability = 1 - label_smoothing
        # From each sample's latest training step. Part of the checkpoint.
        self.label_probabilities = torch.full([len(labels)], 0.5)

    def sample_indices(self, epoch: int, rng: np.random.Generator) -> tuple[Labels, Floats]:
        """Return sorted indices (passes, count), and each sample's expected count per pass."""
        count, passes = self.plan.subset_size if epoch else len(self.labels), self.plan.pass_count
        weights = np.bincount(self.labels)[self.labels].astype(float) ** -self.balance
        if count < len(self.labels):
            weights *= self._compute_hardness()
        expected = weights * count / weights.sum()
        if not self.balance and count == len(self.labels):
            return np.tile(np.arange(count), (passes, 1)), expected
        indices = [self._sample_systematically(expected, count, rng) for _ in range(passes)]
        return np.stack(indices), expected

    def record_losses(self, indices: Labels, losses: Floats) -> None:
        self.label_probabilities.numpy()[indices] = np.exp(-losses)

    def _compute_hardness(self) -> Floats:
        probabilities = self.label_probabilities.double().numpy()
        hardness = ((self.max_probability - probabilities) / HARD_GAP).clip(EASY_WEIGHT, 1)
        threshold = min(MISLABEL_PROBABILITY_THRESHOLD, 0.3 / (self.labels.max() + 1))
        return np.where(probabilities < threshold, EASY_WEIGHT, hardness)

    def _sample_systematically(
        self, expected: Floats, count: int, rng: np.random.Generator
    ) -> Labels:
        # Evenly spaced draws give each sample its expected count, rounded up or down.
        order = np.argsort(self.labels + rng.random(len(expected)))
        positions = np.searchsorted(np.cumsum(expected[order]), np.arange(count) + rng.random())
        return np.sort(order[positions.clip(max=len(expected) - 1)])
