"""The log lines of a training run."""

import time

from thimble.core.log import logger
from thimble.hardware.device import Hardware
from thimble.modeling.classifier import Classifier
from thimble.training.batches import BatchLoader

COLUMNS = ("train_loss", "train_accuracy", "val_loss", "val_accuracy")


class TrainingLogger:
    def __init__(self, model_name: str, level: int) -> None:
        self.model_name, self.level, self._last_logged = model_name, level, time.perf_counter()

    def log(self, message: str) -> None:
        logger.log(self.level, message)
        self._last_logged = time.perf_counter()

    def log_setup(
        self,
        classifier: Classifier,
        hardware: Hardware,
        loader: BatchLoader,
        resolved: dict[str, object],
    ) -> None:
        environment, plan = hardware.get_environment(), loader.plan
        self.log(
            f"{self.model_name}: {classifier.parameter_count:,} parameters, {plan.step_count:,} "
            f"steps on {environment['device']} in {environment['precision']}, "
            f"{loader.group.size} x {hardware.threads} threads"
        )
        if resolved:
            self.log(f"auto: {', '.join(f'{key} {value}' for key, value in resolved.items())}")
        if loader.inputs.description:
            self.log(loader.inputs.description)
        if plan.pass_count > 1:
            self.log(f"small data set: each epoch makes {plan.pass_count} passes")
        if plan.subset_size < len(loader.labels):
            self.log(f"hard-example mining: epochs after the first use {plan.subset_size:,} images")
        if classifier.spec.data.val_is_test:
            self.log("data.validation is `test`: the val columns hold test metrics")

    def log_header(self, finished_epochs: int) -> None:
        if finished_epochs:
            self.log(f"resuming an interrupted run after epoch {finished_epochs}")
        self.log("  ".join(["epoch", *COLUMNS, "seconds"]))

    def log_epoch(self, metrics: dict[str, float]) -> None:
        cells = [f"{metrics[column]:{len(column)}.4f}" for column in COLUMNS]
        seconds = time.perf_counter() - self._last_logged
        self.log("  ".join([f"{metrics['epoch']:5g}", *cells, f"{seconds:7.1f}"]))
