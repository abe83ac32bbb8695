"""The batch size and learning rate of each step."""

import math
from dataclasses import dataclass

from thimble.dataset import InputSpec
from thimble.training.config import TrainingConfig


@dataclass(frozen=True)
class StepPlan:
    min_epoch_images: int
    pass_count: int  # passes over the training set per epoch; above 1 for a small data set
    subset_size: int  # images per pass after the first epoch
    batch_sizes: list[list[int]]  # by epoch, then by step

    @property
    def step_count(self) -> int:
        return self.count_steps_before(len(self.batch_sizes))

    def count_steps_before(self, epoch: int) -> int:
        return sum(map(len, self.batch_sizes[:epoch]))


def plan_steps(
    config: TrainingConfig, image_count: int, input_spec: InputSpec, min_batch_size: int
) -> StepPlan:
    """Plan every batch. A final batch under `min_batch_size` is merged into the previous one."""
    min_images = config.min_epoch_images
    if min_images == "auto":  # larger images need more steps
        min_images = 400 * min(max(input_spec.height, input_spec.width), 32)
    pass_count = max(1, math.ceil(min_images / image_count))
    subset_size = min(
        image_count, max(round(config.subset * image_count), min_images, min_batch_size)
    )

    def list_batch_sizes(epoch: int) -> list[int]:
        full_count = (subset_size if epoch else image_count) * pass_count
        fraction = min(1, config.epochs - epoch)
        count = min(full_count, max(round(fraction * full_count), min_batch_size))
        full_batches, remainder = divmod(count, config.batch_size)
        sizes = [config.batch_size] * full_batches
        if sizes and remainder < min_batch_size:
            return [*sizes[:-1], sizes[-1] + remainder]
        return [*sizes, remainder]

    batch_sizes = list(map(list_batch_sizes, range(math.ceil(config.epochs))))
    return StepPlan(min_images, pass_count, subset_size, batch_sizes)


def compute_learning_rate(config: TrainingConfig, step: int, step_count: int) -> float:
    """Warm up linearly to `config.lr`, then follow `config.schedule` toward zero."""
    warmup_steps = int(config.warmup * step_count)
    if step < warmup_steps:
        return config.lr * (step + 1) / warmup_steps
    progress = (step - warmup_steps) / (step_count - warmup_steps)
    match config.schedule:
        case "constant":
            return config.lr
        case "linear":
            return config.lr * (1 - progress)
        case "cosine":
            return config.lr * (1 + math.cos(math.pi * progress)) / 2
