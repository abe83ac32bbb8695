"""Small data sets and run configs for training in the test process."""

import torch

from tests.helpers.projects import PARAMS
from tests.helpers.samples import create_bar_images
from thimble.dataset import DataInfo, Dataset, InputSpec, Split
from thimble.hardware.device import Hardware
from thimble.hardware.distributed import ProcessGroup
from thimble.hardware.torch_state import use_hardware
from thimble.training.config import parse_run_config
from thimble.training.run import run_training

INPUT_SPEC = InputSpec(height=8, width=8, channels=1)

CPU = Hardware(torch.device("cpu"), torch.float32, 1)


def create_bar_dataset(count=129, channels=1, **info_overrides):
    input_spec = INPUT_SPEC.model_copy(update={"channels": channels})
    defaults = {"mean": [0.3] * channels, "std": [0.3] * channels, "mirror": True, "jitter": 0}
    splits = {
        "train": create_bar_images(count, channels=channels),
        "val": create_bar_images(30, channels=channels, seed=1),
    }
    info = DataInfo(classes=["a", "b", "c"], input_spec=input_spec, **defaults | info_overrides)
    return Dataset(info, {name: Split(*split) for name, split in splits.items()})


def create_run_config(name="cnn", seed=0, **settings):
    models = {name: PARAMS["models"][name] | settings}
    return parse_run_config(PARAMS | {"seed": seed, "models": models}, name)


def flatten_weights(model):
    return torch.cat([tensor.flatten() for tensor in model.classifier.state_dict().values()])


def train_in_process(config, dataset=None, hardware=CPU, checkpoint=None):
    with use_hardware(hardware):
        return run_training(
            config, dataset or create_bar_dataset(), hardware, ProcessGroup(), checkpoint
        )


def compute_logits(classifier, images):
    return classifier.compute_logits(classifier.batch_images(images))
