"""Selecting the samples on which a trained model's OOD detector is fitted."""

import numpy as np
import torch

from thimble.dataset import Labels
from thimble.modeling.classifier import Classifier
from thimble.modeling.ood import MahalanobisDetector
from thimble.training.inputs import TrainingInputs

MAX_SAMPLES = 2000  # for the fit, and again for the threshold
MIN_THRESHOLD_SAMPLES = 50
CHUNK_SIZE = 500


def fit_ood_detector(
    classifier: Classifier, inputs: TrainingInputs, labels: Labels
) -> MahalanobisDetector:
    rng = np.random.default_rng(0)
    train, val = rng.permutation(len(labels)), rng.permutation(len(inputs.val))[:MAX_SAMPLES]
    # If validation is small, or is the test set, training samples outside the fit supplement it.
    shortfall = MIN_THRESHOLD_SAMPLES - len(val)
    if classifier.spec.data.val_is_test:
        val, shortfall = val[:0], MAX_SAMPLES
    reserved, train = np.split(train, [np.clip(shortfall, 0, max(1, len(train) // 4))])
    # Sample round-robin by class, so that minority classes are not scored as out-of-distribution.
    by_class = train[np.argsort(labels[train], kind="stable")]
    rank_in_class = np.arange(len(train)) - np.searchsorted(labels[by_class], labels[by_class])
    train = by_class[np.argsort(rank_in_class, kind="stable")[:MAX_SAMPLES]]

    def compute_activations(*selections: tuple[torch.Tensor, Labels]) -> torch.Tensor:
        batches = (
            views
            for source, indices in selections
            for start in range(0, len(indices), CHUNK_SIZE)
            for views in inputs.batch_views(source[indices[start : start + CHUNK_SIZE]])
        )
        return classifier.map_batches(classifier.forward_with_activations, batches)[1]

    held_out = compute_activations((inputs.val, val), (inputs.train, reserved))
    detector = MahalanobisDetector.fit(compute_activations((inputs.train, train)), held_out)
    return detector.to(classifier.device)
