"""Confidence intervals for accuracy, balanced accuracy, and calibration metrics.

Every array has shape (samples,). `groups` holds each sample's group index.
"""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Z_95 = NormalDist().inv_cdf(0.975)
CALIBRATION_BIN_COUNT = 15


def compute_wilson_interval(correct_count: float, sample_count: float) -> tuple[float, float]:
    """Return the 95% Wilson score interval, which stays valid near 100% and for small samples."""
    center = (correct_count + Z_95**2 / 2) / (sample_count + Z_95**2)
    variance = correct_count * (sample_count - correct_count) / sample_count
    half_width = Z_95 * (variance + Z_95**2 / 4) ** 0.5 / (sample_count + Z_95**2)
    return max(0.0, center - half_width), min(1.0, center + half_width)


def compute_grouped_interval(
    is_correct: NDArray[np.bool_], groups: NDArray[np.int64]
) -> tuple[float, float]:
    """Return the 95% Wilson interval of the accuracy, at the effective sample size.

    Errors within a group of near-duplicates are correlated, which lowers that size.
    """
    residuals = is_correct - is_correct.mean()
    # With zero variance the correlation cannot be estimated, so assume that it is perfect.
    effective_size = len(is_correct) / compute_design_effect(
        residuals if residuals.any() else np.ones(len(is_correct)), groups
    )
    return compute_wilson_interval(float(is_correct.mean()) * effective_size, effective_size)


def compute_design_effect(values: NDArray[np.float64], groups: NDArray[np.int64]) -> float:
    """Return the variance ratio of sum(values), cluster over independent sampling; at least 1."""
    independent_variance = float(np.square(values).sum())
    cluster_variance = float(np.square(np.bincount(groups, values)).sum())
    return max(1.0, cluster_variance / independent_variance) if independent_variance else 1.0


def compute_balanced_accuracy(
    is_correct: NDArray[np.float64 | np.bool_], actual: NDArray[np.int64]
) -> float:
    """Return the mean recall of the classes in `actual`. `is_correct` may be a mean over seeds."""
    support, correct_counts = np.bincount(actual), np.bincount(actual, is_correct.astype(float))
    return float(np.mean(correct_counts[support > 0] / support[support > 0]))


def compute_reliability_bins(
    confidence: NDArray[np.float64], is_correct: NDArray[np.bool_]
) -> list[dict[str, float]]:
    """Return the mean confidence, accuracy and image count of each non-empty, equal-width bin."""
    bin_indices = np.minimum(
        (confidence * CALIBRATION_BIN_COUNT).astype(int), CALIBRATION_BIN_COUNT - 1
    )
    return [
        {
            "confidence": round(float(confidence[bin_indices == index].mean()), 4),
            "accuracy": round(float(is_correct[bin_indices == index].mean()), 4),
            "images": int(np.sum(bin_indices == index)),
        }
        for index in np.unique(bin_indices)
    ]


def compute_calibration_error(
    confidence: NDArray[np.float64], is_correct: NDArray[np.bool_]
) -> float:
    """Return the expected calibration error (ECE): |confidence - accuracy|, weighted by bin."""
    bins = compute_reliability_bins(confidence, is_correct)
    weighted_gaps = [abs(row["confidence"] - row["accuracy"]) * row["images"] for row in bins]
    return sum(weighted_gaps) / len(is_correct)
