"""Temperature scaling, which calibrates confidences: 90% is then correct nine times in ten."""

from torch import Tensor


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """Return the temperature in [1/20, 20] that minimizes the cross-entropy of `logits`."""
    logits = logits.double()
    # Platt's correction: smooth the targets as if one more sample were misclassified. Otherwise a
    # small validation set without errors would drive every confidence to 1.
    smoothing = 1 / (len(labels) + 2)
    true_logits = logits.gather(1, labels[:, None])[:, 0]
    other_logits = (logits.sum(dim=1) - true_logits) / (logits.shape[1] - 1)
    target = ((1 - smoothing) * true_logits + smoothing * other_logits).mean()

    # Bisect: at the minimum the expected logit equals the target, and it falls with temperature.
    low, high = 1 / 20, 20.0
    for _ in range(16):
        middle = (low * high) ** 0.5
        expected = ((logits / middle).softmax(dim=1) * logits).sum(dim=1).mean()
        low, high = (middle, high) if expected > target else (low, middle)
    return round(float((low * high) ** 0.5), 3)
