"""Estimating the probability that each label is wrong, from out-of-fold logits."""

import math
from itertools import product

import torch
from torch import Tensor

NOISE_RATES = (0.02, 0.04, 0.07, 0.1, 0.15, 0.2, 0.3, 0.4)


def estimate_mislabel_probability(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the posterior (count,) under uniform label noise, from `logits` (count, classes).

    The noise rate and the scale of the logits are fitted by maximum a posteriori on a grid.
    """
    logits = logits.double() / logits.std(dim=1).median().clamp(min=1e-9)
    label_probabilities = {
        scale: (logits * scale).softmax(dim=1).gather(1, labels[:, None])[:, 0]
        for scale in torch.logspace(-0.5, 1.3, 24).tolist()
    }

    def compute_likelihoods(scale: float, rate: float) -> tuple[Tensor, Tensor]:
        probability = label_probabilities[scale]
        return (1 - rate) * probability, rate * (1 - probability) / (logits.shape[1] - 1)

    def compute_log_posterior(candidate: tuple[float, float]) -> float:
        # On easy data a low scale explains the labels as well as noise; the prior breaks the tie.
        likelihoods = torch.add(*compute_likelihoods(*candidate))
        return float(likelihoods.log().sum()) + 2 * math.log(candidate[0])

    best = max(product(label_probabilities, NOISE_RATES), key=compute_log_posterior)
    if_correct, if_wrong = compute_likelihoods(*best)
    return torch.div(if_wrong, if_correct + if_wrong).float()
