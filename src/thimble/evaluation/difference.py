"""Paired significance test for the accuracy of two recipes. docs/comparing.md validates it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from thimble.dataset import Labels
from thimble.evaluation.predictions import Predictions
from thimble.evaluation.statistics import Z_95, compute_design_effect

# McNemar's test compares two fixed sets of weights. Users compare two recipes, and a new seed
# changes many predictions at once. This factor inflates the standard error to cover that.
SEED_NOISE_FACTOR = 1.3

Verdict = Literal["better", "worse", "within noise", "cannot tell"]
CorrectnessMatrix = NDArray[np.bool_]  # (seeds, samples): whether each prediction is correct


@dataclass(frozen=True)
class Difference:
    sample_count: int
    fixed_count: float  # incorrect before, correct after; for several seeds, the mean of run pairs
    broken_count: float  # correct before, incorrect after
    design_effect: float = 1  # sample_count / effective sample size
    multi_seed_margin: float | None = None  # 95% margin of error, if a side has several seeds
    is_converged: bool = True  # if false, SEED_NOISE_FACTOR underestimates a single run's noise

    @classmethod
    def from_runs(
        cls,
        before: CorrectnessMatrix,
        after: CorrectnessMatrix,
        groups: Labels,
        is_converged: bool = True,
    ) -> Difference:
        """Compare two sets of runs on the same samples. `groups` holds each sample's group."""
        mean_before, mean_after = before.mean(axis=0), after.mean(axis=0)
        return cls(
            sample_count=len(groups),
            fixed_count=float(np.sum(mean_after * (1 - mean_before))),
            broken_count=float(np.sum(mean_before * (1 - mean_after))),
            design_effect=compute_design_effect(mean_after - mean_before, groups),
            multi_seed_margin=(
                _compute_multi_seed_margin(before, after, groups)
                if len(before) + len(after) > 2
                else None
            ),
            is_converged=is_converged,
        )

    @property
    def discordant_count(self) -> float:
        return self.fixed_count + self.broken_count

    @property
    def change(self) -> float:
        return (self.fixed_count - self.broken_count) / self.sample_count

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of `change`: Agresti and Min's (2005) paired one, or the multi-seed."""
        if self.multi_seed_margin is not None:
            return self.change - self.multi_seed_margin, self.change + self.multi_seed_margin
        fixed, broken = (
            count / self.design_effect + 0.5 for count in (self.fixed_count, self.broken_count)
        )
        total = self.sample_count / self.design_effect + 2
        center = (fixed - broken) / total
        half_width = Z_95 * (fixed + broken - (fixed - broken) ** 2 / total) ** 0.5 / total
        return max(-1.0, center - half_width), min(1.0, center + half_width)

    @property
    def p_value(self) -> float:
        """McNemar's exact test: a two-sided binomial test of the discordant samples, at p = 0.5."""
        counts = [
            round(count / self.design_effect) for count in (self.fixed_count, self.broken_count)
        ]
        trials, successes = sum(counts), np.arange(1, min(counts) + 1)
        log_binomials = np.concatenate(
            [[0], np.cumsum(np.log((trials - successes + 1) / successes))]
        )
        return min(1.0, 2 * float(np.exp(log_binomials - trials * np.log(2)).sum()))

    @property
    def noise_margin(self) -> float:
        """The largest absolute `change` that sampling noise and seed noise explain."""
        if self.multi_seed_margin is not None:
            return self.multi_seed_margin
        variance = self.discordant_count * self.design_effect
        return float(Z_95 * SEED_NOISE_FACTOR * variance**0.5 / self.sample_count)

    @property
    def verdict(self) -> Verdict:
        if not self.is_converged and self.discordant_count:
            return "cannot tell"
        if abs(self.change) <= self.noise_margin or (
            self.multi_seed_margin is None and self.p_value >= 0.05
        ):
            return "within noise"
        return "better" if self.change > 0 else "worse"


def are_single_runs_converged(*sides: list[Predictions]) -> bool:
    """Return false if a side has only one run, and that run used a constant learning rate.

    Without learning-rate decay, the final weights depend heavily on the last few steps.
    """
    return all(
        runs[0].model["settings"].get("schedule") != "constant" for runs in sides if len(runs) == 1
    )


def _compute_multi_seed_margin(
    before: CorrectnessMatrix, after: CorrectnessMatrix, groups: Labels
) -> float:
    """Combine Student's t on the per-seed accuracies with the sampling variance of the groups."""
    from scipy.special import stdtrit

    sides, degrees_of_freedom = (before, after), len(before) + len(after) - 2
    weight = (1 / len(before) + 1 / len(after)) / degrees_of_freedom
    seed_variance = weight * sum(len(runs) * runs.mean(axis=1).var() for runs in sides)
    group_changes = np.bincount(groups, after.mean(axis=0) - before.mean(axis=0))
    # Subtract each sample's variance across seeds, which seed_variance already includes.
    per_sample_variance = weight * sum(len(runs) * runs.var(axis=0).sum() for runs in sides)
    group_variance = max(0, np.square(group_changes).sum() - per_sample_variance) / len(groups) ** 2
    return float(
        np.sqrt(stdtrit(degrees_of_freedom, 0.975) ** 2 * seed_variance + Z_95**2 * group_variance)
    )
