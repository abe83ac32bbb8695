"""Time Thimble on the training clock, in a preprocessed project. Usage: MODEL SEED.

It calls what stages/train.py calls, with determinism, validation and checkpoints on.
"""

import json
import sys
import time
from dataclasses import replace
from functools import partial

from thimble.pipeline.process import configure_logging, tune_process

WARMUP_IMAGE_COUNT = 1024
WARMUP_PARAMS = {"epochs": 1, "min_epoch_images": 0}


def main(name, seed):
    # Imported here, because tune_process() must run before torch is imported.
    from thimble import train_model
    from thimble.core import paths
    from thimble.core.config import read_yaml
    from thimble.dataset import Dataset, Split
    from thimble.hardware.config import parse_hardware_config
    from thimble.hardware.device import resolve_hardware
    from thimble.hardware.torch_state import use_hardware
    from thimble.training.checkpoint import Checkpoint

    checkpoint_seconds = []

    class TimedCheckpoint(Checkpoint):
        def save(self, *arguments):
            start = time.perf_counter()
            super().save(*arguments)
            checkpoint_seconds.append(time.perf_counter() - start)

    params, dataset = read_yaml(), Dataset.load(paths.DATASET)
    model_params, test = params["models"][name], dataset.splits["test"]
    checkpoint = TimedCheckpoint(paths.get_checkpoint_path(name))
    train = partial(
        train_model, seed=int(seed), hardware=params["hardware"], name=name, checkpoint=checkpoint
    )
    warmup_splits = {
        key: Split(split.images[:WARMUP_IMAGE_COUNT], split.labels[:WARMUP_IMAGE_COUNT])
        for key, split in dataset.splits.items()
    }

    with use_hardware(resolve_hardware(parse_hardware_config(params))) as hardware:
        train(replace(dataset, splits=warmup_splits), model_params | WARMUP_PARAMS)
        checkpoint.path.unlink()
        checkpoint_seconds.clear()

        start = time.perf_counter()
        model = train(dataset, model_params)
        # Only test accuracy, as in the baselines. evaluate_model would also predict the val split,
        # import scikit-learn and build the reports.
        with hardware.autocast():
            logits = model.classifier.compute_logits(model.classifier.batch_images(test.images))
        accuracy = (logits.argmax(dim=1).numpy() == test.labels).mean()
        seconds = time.perf_counter() - start
    checkpoint.path.unlink()
    details = {"checkpoints": sum(checkpoint_seconds), "history": model.history}
    print(json.dumps({"clock": seconds, "accuracy": accuracy, **details}))


if __name__ == "__main__":
    tune_process()
    configure_logging("stdout")
    main(*sys.argv[1:])
