"""The training loop: the same for every model, device and number of processes."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from thimble.core.progress import track_progress
from thimble.errors import ThimbleError
from thimble.hardware.device import Hardware
from thimble.hardware.torch_state import seed_generators
from thimble.modeling.classifier import Classifier
from thimble.training.batches import BatchLoader, EpochSamples
from thimble.training.calibration import fit_temperature
from thimble.training.checkpoint import Checkpoint, History
from thimble.training.config import RunConfig
from thimble.training.logger import TrainingLogger
from thimble.training.optimizers import Optimizer
from thimble.training.running_metrics import RunningMetrics, average_scores, score_samples
from thimble.training.schedule import compute_learning_rate


class DivergenceError(ThimbleError):
    """The loss became infinite or NaN."""


@dataclass(frozen=True)
class Trainer:
    config: RunConfig
    classifier: Classifier
    optimizer: Optimizer
    loader: BatchLoader
    hardware: Hardware
    logger: TrainingLogger
    margins: Tensor | None  # diagonal (classes, classes); None unless a class is very rare

    def fit(self, val_labels: Tensor, checkpoint: Checkpoint | None) -> History:
        """Train for all epochs, or resume from `checkpoint`, and return each epoch's metrics."""
        classifier, loader, group = self.classifier, self.loader, self.loader.group
        state = [
            *classifier.trainable.state_dict().values(),
            *self.optimizer.get_state(),
            classifier.temperature,
            loader.sampler.label_probabilities,
        ]
        history = checkpoint.restore(state, group) if checkpoint else []
        self.logger.log_header(len(history))
        network = group.wrap_network(classifier.trainable)
        epoch_count = len(loader.plan.batch_sizes)

        with track_progress(self.config.name, loader.plan.step_count, group.rank == 0) as advance:
            advance(loader.plan.count_steps_before(len(history)))
            for epoch in range(len(history), epoch_count):
                samples = loader.sample_epoch(epoch)
                local_scores = self.train_epoch(network, epoch, samples, advance)
                scores = loader.gather_scores(samples, local_scores)
                loader.sampler.record_losses(samples.indices, scores[:, 0])
                with self.hardware.autocast():
                    val_logits = classifier.compute_logits(
                        loader.inputs.batch_views(loader.inputs.val)
                    )
                metrics = {
                    "epoch": min(epoch + 1, self.config.training.epochs),  # the last may be partial
                    **average_scores("train", scores, samples.weights),
                    **average_scores("val", score_samples(val_logits, val_labels).double().numpy()),
                }
                self.check_loss(metrics["train_loss"] + metrics["val_loss"], epoch)
                # Never calibrate on the test set, which only reports.
                if epoch == epoch_count - 1 and not classifier.spec.data.val_is_test:
                    classifier.temperature.fill_(fit_temperature(val_logits, val_labels))
                history.append(metrics)
                if checkpoint:
                    checkpoint.save(state, history, group)
                self.logger.log_epoch(metrics)
                advance(0, f"epoch {epoch + 1}, val accuracy {metrics['val_accuracy']:.2%}")
        return history

    def train_epoch(
        self,
        network: nn.Module,
        epoch: int,
        samples: EpochSamples,
        advance_progress: Callable[[int], object],
    ) -> Tensor:
        """Run one epoch, and return each local sample's loss and correctness: (count, 2)."""
        config, plan = self.config.training, self.loader.plan
        step, step_count = plan.count_steps_before(epoch), plan.step_count
        # Dropout is seeded per epoch, so that a resumed run draws the same masks.
        rng = np.random.default_rng([self.config.seed, 3, epoch, self.loader.group.rank])
        seed_generators(int(rng.integers(2**63)), self.hardware.device)
        metrics = RunningMetrics()
        network.train()

        for inputs, labels, weight in self.loader.iterate_batches(samples):
            with self.hardware.autocast():
                logits = network(inputs)  # (batch, classes)
                scores = logits if self.margins is None else logits - self.margins[labels]
                loss = cross_entropy(scores, labels, label_smoothing=config.label_smoothing)
            # The weight is 1 unless a batch divides unevenly between processes.
            (loss if weight == 1 else loss * weight).backward()
            self.optimizer.step(compute_learning_rate(config, step, step_count))

            if loss.is_cpu:  # reading it would stall a GPU, which is checked after the epoch
                self.check_loss(loss.item(), epoch)
            metrics.add_batch(logits, labels)
            step += 1
            advance_progress(1)
        return metrics.get_scores()

    def check_loss(self, loss: float, epoch: int) -> None:
        if not math.isfinite(loss):
            raise DivergenceError(
                f"the loss became {loss} in epoch {epoch + 1}; lower models.{self.config.name}.lr "
                f"from {self.config.training.lr:g} to a tenth of that or less"
            )
