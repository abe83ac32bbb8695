"""Per-sample loss and correctness, accumulated without synchronizing a GPU."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

FLUSH_INTERVAL = 64  # in batches; scoring each small batch separately slows training by 10%


class RunningMetrics:
    def __init__(self) -> None:
        self._scores: list[Tensor] = []
        self._pending: list[tuple[Tensor, Tensor]] = []

    def add_batch(self, logits: Tensor, labels: Tensor) -> None:
        self._pending.append((logits.detach(), labels))
        if len(self._pending) == FLUSH_INTERVAL:
            self._flush_pending()

    def get_scores(self) -> Tensor:
        self._flush_pending()
        return torch.cat(self._scores)

    def _flush_pending(self) -> None:
        if self._pending:
            logits, labels = map(torch.cat, zip(*self._pending, strict=True))
            self._scores.append(score_samples(logits, labels))
            self._pending.clear()


def score_samples(logits: Tensor, labels: Tensor) -> Tensor:
    """Return (count, 2): cross-entropy without label smoothing, and 1 for a correct prediction."""
    losses = cross_entropy(logits.float(), labels, reduction="none")
    return torch.stack([losses, (logits.argmax(dim=1) == labels).float()], dim=1)


def average_scores(
    split: str, scores: NDArray[np.float64], weights: NDArray[np.float64] | None = None
) -> dict[str, float]:
    loss, accuracy = np.average(scores, axis=0, weights=weights).tolist()
    return {f"{split}_loss": round(loss, 4), f"{split}_accuracy": round(accuracy, 4)}
