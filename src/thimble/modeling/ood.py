"""Out-of-distribution (OOD) detection by the Mahalanobis distance of a network's activations.

The training activations are modeled as one Gaussian, with a few principal axes and isotropic
variance in the remaining directions (probabilistic PCA). It stores no image and no class mean.
"""

import math

import torch
from torch import Tensor, nn

MAX_AXES, SAMPLES_PER_AXIS = 128, 8
TARGET_PASS_RATE, Z_90 = 0.95, 1.28


class MahalanobisDetector(nn.Module):
    mean: Tensor  # (dimensions,)
    scale: Tensor  # (dimensions,)
    axes: Tensor  # (dimensions, axis count)
    weights: Tensor  # the fraction of the squared distance to discount along each axis
    threshold: Tensor

    def __init__(self, **buffers: Tensor) -> None:
        super().__init__()
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor)

    @classmethod
    def fit(cls, train: Tensor, held_out: Tensor) -> MahalanobisDetector:
        """Fit on `train` and set the threshold on `held_out`: (count, dimensions) on the CPU."""
        mean, std = train.mean(dim=0), train.std(dim=0, correction=0)
        scale = 1 / (std + 0.01 * std.median() + 1e-6)
        centered = (train - mean) * scale
        axis_count = max(1, min(MAX_AXES, len(train) // SAMPLES_PER_AXIS, train.shape[1] // 2))
        torch.default_generator.manual_seed(0)
        _, singular_values, axes = torch.svd_lowrank(centered, axis_count, niter=3)
        axis_variances = singular_values.square() / len(train) + 1e-6
        total_variance = centered.square().sum() / len(train)
        residual_variance = (total_variance - axis_variances.sum()) / (len(mean) - axis_count)
        weights = (1 - residual_variance.clamp(min=1e-3) / axis_variances).clamp(min=0)
        detector = cls(mean=mean, scale=scale, axes=axes, weights=weights, threshold=torch.ones(()))
        distances = detector(held_out).sort().values
        # A quantile of a few hundred samples is noisy, so reach the rate with 90% confidence.
        standard_error = (TARGET_PASS_RATE * (1 - TARGET_PASS_RATE) / len(distances)) ** 0.5
        quantile = TARGET_PASS_RATE + Z_90 * standard_error
        rank = min(math.ceil(quantile * (len(distances) + 1)), len(distances))
        detector.threshold = 1.001 * distances[rank - 1] + 1e-6  # with a margin for rounding
        return detector

    def forward(self, activations: Tensor) -> Tensor:
        """Return the OOD score: the squared distance over the threshold. Above 1 is `unknown`."""
        centered = (activations - self.mean) * self.scale
        discount = ((centered @ self.axes).square() * self.weights).sum(dim=1)
        return (centered.square().sum(dim=1) - discount) / self.threshold
