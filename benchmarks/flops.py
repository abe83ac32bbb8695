"""Measure the FLOP/s of a model's training steps, and of a large matrix product. Usage: MODEL."""

import json
import sys
import time
from dataclasses import replace

from thimble.pipeline.process import tune_process

MATRIX_SIZE = 2048


def measure_seconds(function):
    """Return the duration of `function()`. Reading the tensor that it returns waits for a GPU."""
    start = time.perf_counter()
    function().sum().item()
    return time.perf_counter() - start


def main(name):
    # Imported here, because tune_process() must run before torch is imported.
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from thimble.core import paths
    from thimble.core.config import read_yaml
    from thimble.dataset import Dataset
    from thimble.hardware.device import resolve_hardware
    from thimble.hardware.distributed import ProcessGroup
    from thimble.hardware.torch_state import use_hardware
    from thimble.modeling.classifier import Classifier
    from thimble.training.config import parse_run_config
    from thimble.training.run import create_model_spec, create_trainer

    config = parse_run_config(read_yaml(), name)
    config = replace(config, training=config.training.model_copy(update={"epochs": 0.25}))
    dataset = Dataset.load(paths.DATASET)
    with use_hardware(resolve_hardware(config.hardware)) as hardware:
        classifier = Classifier(create_model_spec(config, dataset.info)).to(hardware.device)
        trainer = create_trainer(config, classifier, dataset, hardware, ProcessGroup())
        samples = trainer.loader.sample_epoch(0)

        def train_epoch():
            return trainer.train_epoch(classifier.network, 0, samples, lambda step_count: None)

        with FlopCounterMode(display=False) as counter:
            train_epoch()
        training_flops = counter.get_total_flops() / measure_seconds(train_epoch)

        matrix = torch.randn(MATRIX_SIZE, MATRIX_SIZE, device=hardware.device, dtype=hardware.dtype)
        product_seconds = min(measure_seconds(lambda: matrix @ matrix) for _ in range(8))
    flops = {"training": training_flops, "peak": 2 * MATRIX_SIZE**3 / product_seconds}
    print(json.dumps(flops | {"hardware": hardware.get_environment()}))


if __name__ == "__main__":
    tune_process()
    main(*sys.argv[1:])
