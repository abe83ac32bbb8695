"""Explaining a prediction: an occlusion heat map, and vectors for nearest-neighbor search."""

from itertools import product

import numpy as np
import torch
from torch import Tensor

from thimble.core.cache import Cache
from thimble.dataset import Images
from thimble.modeling.classifier import Classifier, Views

GRID_SIZE = 8  # cells per side; an occluding patch covers 2x2 cells


def compute_occlusion_map(classifier: Classifier, image: Images) -> list[list[float]]:
    """Return how much occluding each cell lowers the predicted class's log-odds, scaled to [0, 1].

    It needs only forward passes, so it works for every model kind.
    """
    ys, xs = (np.linspace(0, side, GRID_SIZE + 1).round().astype(int) for side in image.shape[:2])
    corners = list(product(range(GRID_SIZE - 1), repeat=2))
    images, fill = np.repeat(image[None], len(corners) + 1, axis=0), np.median(image, axis=(0, 1))
    for occluded, (row, column) in zip(images[1:], corners, strict=True):
        occluded[ys[row] : ys[row + 2], xs[column] : xs[column + 2]] = fill
    logits = classifier.compute_logits(classifier.batch_images(images))
    predicted = logits[0].argmax()
    other_logits = logits[:, torch.arange(logits.shape[1]) != predicted]
    log_odds = logits[:, predicted] - other_logits.logsumexp(dim=1)

    totals, counts = np.zeros((2, GRID_SIZE, GRID_SIZE))
    for drop, (row, column) in zip((log_odds[0] - log_odds[1:]).tolist(), corners, strict=True):
        totals[row : row + 2, column : column + 2] += drop
        counts[row : row + 2, column : column + 2] += 1
    means = (totals / counts).clip(min=0)
    rows: list[list[float]] = (means / max(means.max(), 1e-3)).round(3).tolist()
    return rows


def compute_search_vectors(
    classifier: Classifier, images: Images, cache: Cache | None = None
) -> Tensor:
    """Return unit vectors (count, axes): activations projected on the OOD detector's axes."""
    detector = classifier.ood_detector

    def project_batch(views: Views) -> tuple[Tensor]:
        values = classifier.forward_with_activations(views)[1]
        return ((values - detector.mean) * detector.scale @ detector.axes if detector else values,)

    (vectors,) = classifier.map_batches(project_batch, classifier.batch_images(images, cache))
    return torch.nn.functional.normalize(vectors)
