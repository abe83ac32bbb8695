"""Batching the training set, which is one tensor on the device."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from thimble.dataset import Labels
from thimble.hardware.distributed import ProcessGroup
from thimble.training.augmentation import RANDOM_VALUES_PER_IMAGE, Augmentation
from thimble.training.inputs import TrainingInputs
from thimble.training.sampler import Sampler
from thimble.training.schedule import StepPlan

# Preparing several batches per call amortizes Python's overhead. This many values fit a CPU cache.
CHUNK_SIZE = 2**20


@dataclass(frozen=True)
class EpochSamples:
    """An epoch's samples in order, determined by the seed and the sampler's state."""

    indices: Labels
    is_flipped: NDArray[np.bool_]
    random_values: NDArray[np.float32]
    weights: NDArray[np.float64]  # importance weights, which undo the sampler's bias in a mean
    local_positions: list[Labels]  # per batch, the positions in `indices` that this process takes
    batch_sizes: list[int]  # across all processes


@dataclass(frozen=True)
class BatchLoader:
    inputs: TrainingInputs
    labels: Tensor
    sampler: Sampler
    augmentation: Augmentation
    shuffle: bool
    plan: StepPlan
    seed: int
    group: ProcessGroup

    def sample_epoch(self, epoch: int) -> EpochSamples:
        batch_sizes, pass_count = self.plan.batch_sizes[epoch], self.plan.pass_count
        rng = np.random.default_rng([self.seed, 1, epoch])
        order, expected_counts = self.sampler.sample_indices(epoch, rng)
        if self.shuffle:
            order = rng.permuted(order, axis=1)
        # Flipping each image on alternate passes is less redundant than flipping at random.
        flip_parity = np.random.default_rng([self.seed, 2]).integers(2, size=len(expected_counts))
        pass_numbers = epoch * pass_count + np.arange(pass_count)[:, None]
        indices = order.ravel()[: sum(batch_sizes)]
        positions = np.split(np.arange(len(indices)), np.cumsum(batch_sizes)[:-1])
        return EpochSamples(
            indices=indices,
            is_flipped=((flip_parity[order] + pass_numbers) % 2 == 1).ravel(),
            random_values=rng.random((order.size, RANDOM_VALUES_PER_IMAGE), "float32"),
            weights=1 / expected_counts[indices],
            local_positions=[batch[self.group.rank :: self.group.size] for batch in positions],
            batch_sizes=batch_sizes,
        )

    def iterate_batches(self, samples: EpochSamples) -> Iterator[tuple[Tensor, Tensor, float]]:
        """Yield this process's shard of each batch: inputs, labels and the weight of its loss."""
        shards, positions = samples.local_positions, np.concatenate(samples.local_positions)
        indices, is_flipped, random_values = (
            torch.from_numpy(values[positions]).to(self.labels.device)
            for values in (samples.indices, samples.is_flipped, samples.random_values)
        )
        steps_per_chunk = max(1, CHUNK_SIZE // (self.inputs.train[0].numel() * len(shards[0])))
        start = 0
        for step in range(0, len(shards), steps_per_chunk):
            sizes = [len(shard) for shard in shards[step : step + steps_per_chunk]]
            chunk = slice(start, start + sum(sizes))
            inputs = self.inputs.take_batch(indices[chunk], is_flipped[chunk], random_values[chunk])
            labels = self.labels[indices[chunk]]
            weights = [
                size * self.group.size / samples.batch_sizes[step + offset]
                for offset, size in enumerate(sizes)
            ]
            yield from zip(inputs.split(sizes), labels.split(sizes), weights, strict=True)
            start = chunk.stop

    def gather_scores(self, samples: EpochSamples, local_scores: Tensor) -> NDArray[np.float64]:
        """Combine every process's per-sample scores, in the order of `samples.indices`."""
        scores = local_scores.new_zeros(len(samples.indices), local_scores.shape[1])
        positions = torch.from_numpy(np.concatenate(samples.local_positions))
        scores[positions.to(scores.device)] = local_scores
        return self.group.all_reduce(scores).cpu().double().numpy()
