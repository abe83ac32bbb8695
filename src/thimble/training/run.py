"""`train_model`: assembling and running the training loop for a data set and a model config."""

import logging
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import torch
from torch import nn

from thimble.dataset import DataInfo, Dataset, require_splits
from thimble.errors import ThimbleError
from thimble.hardware.device import Hardware, resolve_hardware
from thimble.hardware.distributed import ProcessGroup, join_process_group
from thimble.hardware.torch_state import seed_generators, use_hardware
from thimble.model import Model
from thimble.modeling.classifier import Classifier, ModelSpec
from thimble.training import memory
from thimble.training.augmentation import Augmentation
from thimble.training.balance import compute_class_margins, resolve_balance
from thimble.training.batches import BatchLoader
from thimble.training.checkpoint import Checkpoint
from thimble.training.config import RunConfig, parse_run_config
from thimble.training.inputs import create_inputs
from thimble.training.logger import TrainingLogger
from thimble.training.loop import Trainer
from thimble.training.ood_fit import fit_ood_detector
from thimble.training.optimizers import Optimizer
from thimble.training.recipes import read_recipe_model
from thimble.training.sampler import Sampler
from thimble.training.schedule import plan_steps


def train_model(
    dataset: Dataset,
    model_params: Mapping[str, Any] | str,
    seed: int = 0,
    *,
    hardware: Mapping[str, Any] | None = None,
    name: str = "model",
    checkpoint: Checkpoint | None = None,
) -> Model:
    """Train a model on the train split, and calibrate it on the val split.

    The weights are bit-identical to those of `dvc repro` with the same data, params and hardware.
    The caller's torch settings and random state are restored afterwards.

    Args:
        dataset: The result of `load_dataset` or `Dataset.load`.
        model_params: One block of `models` in params.yaml, such as
            `{"kind": "cnn", "epochs": 5, "batch_size": 128, "lr": 0.001}`; or a recipe's name,
            such as `"photos"` or `"default/mlp"`.
        seed: Seeds the initial weights, sample order, augmentation and dropout.
        hardware: Keys of the `hardware` block, such as `{"device": "cpu", "threads": 4}`.
        name: The model's name in logs and errors.
        checkpoint: Where the train stage saves and resumes its state. By default, nowhere.

    Raises:
        ThimbleError: If a param is invalid, the model does not fit in memory, pretrained weights
            are unavailable, or the loss diverges.
    """
    require_splits(dataset, "train", "val")
    hardware = hardware or {}
    if isinstance(model_params, str):
        name, model_params, recipe_hardware = read_recipe_model(model_params, dataset)
        hardware = recipe_hardware | dict(hardware)
    params = {"seed": seed, "hardware": hardware, "models": {name: model_params}}
    config = parse_run_config(params, name)
    with (
        use_hardware(resolve_hardware(config.hardware)) as resolved,
        join_process_group(config.hardware, resolved.device) as group,
    ):
        log_level = logging.INFO if group.rank == 0 else logging.DEBUG
        return run_training(config, dataset, resolved, group, checkpoint, log_level)


def run_training(
    config: RunConfig,
    dataset: Dataset,
    hardware: Hardware,
    group: ProcessGroup,
    checkpoint: Checkpoint | None = None,
    log_level: int = logging.INFO,
) -> Model:
    """Build, train and calibrate a classifier. Call this within `use_hardware`."""
    classifier = _create_classifier(config, dataset, hardware)
    settings = config.dump_settings() | config.architecture.initialize(classifier.network)
    trainer = create_trainer(
        config, classifier.to(hardware.device), dataset, hardware, group, log_level
    )
    resolved = _get_resolved_params(trainer)
    trainer.logger.log_setup(classifier, hardware, trainer.loader, resolved)

    environment = hardware.get_environment() | {"processes": group.size}
    if checkpoint:
        fingerprints = [dataset.splits[name].compute_fingerprint() for name in ("train", "val")]
        checkpoint = checkpoint.extend_key(
            settings, dataset.info.model_dump(), fingerprints, group.broadcast(environment)
        )
    try:
        history = trainer.fit(torch.from_numpy(dataset.splits["val"].labels), checkpoint)
    except torch.OutOfMemoryError as error:
        raise ThimbleError(
            f"the GPU ran out of memory; {memory.format_memory_advice(config)}"
        ) from error
    classifier.ood_detector = fit_ood_detector(
        classifier, trainer.loader.inputs, dataset.splits["train"].labels
    )
    record = {
        "settings": settings,
        "resolved": resolved,
        "hardware": config.hardware.model_dump(),
        "environment": environment,
    }
    return Model(classifier, record, history)


def _create_classifier(config: RunConfig, dataset: Dataset, hardware: Hardware) -> Classifier:
    spec = create_model_spec(config, dataset.info)
    if not config.architecture.get_normalization():  # a pretrained network has a fixed size
        memory.check_parameter_count(config, spec)
    seed_generators(config.seed, hardware.device)
    classifier = Classifier(spec)
    if classifier.frozen and spec.shift_tta:
        raise ThimbleError(
            f"models.{config.name}.average_shifts cannot be used with a frozen part, whose "
            "features are cached only for each image and its horizontal flip; remove it"
        )
    # A GPU raises an error, but the kernel would kill the process.
    if hardware.device.type == "cpu":
        batch_size = min(config.training.batch_size, len(dataset.splits["train"]))
        memory.check_step_memory(config, classifier, batch_size, hardware.dtype)
    return classifier


def create_model_spec(config: RunConfig, info: DataInfo) -> ModelSpec:
    normalize = config.training.normalize
    if normalize == "auto" and (pretrained := config.architecture.get_normalization()):
        is_rgb = info.input_spec.channels == 3
        mean, std = (values if is_rgb else [sum(values) / len(values)] for values in pretrained)
    elif normalize == "auto" or normalize == "data":
        mean, std = info.mean, info.std
    else:
        mean, std = ([value] for value in ((0.0, 1.0) if normalize == "none" else normalize))
    return ModelSpec(
        kind=config.kind,
        architecture=config.architecture.model_dump(),
        data=info,
        gamma=config.training.gamma,
        mean=mean,
        std=std,
        flip_tta=info.mirror and config.training.flip is not False,
        shift_tta=config.training.average_shifts,
    )


def create_trainer(
    config: RunConfig,
    classifier: Classifier,
    dataset: Dataset,
    hardware: Hardware,
    group: ProcessGroup,
    log_level: int = logging.INFO,
) -> Trainer:
    training, info, labels = config.training, dataset.info, dataset.splits["train"].labels
    batch_norms = _list_batch_norms(classifier.trainable)
    min_batch_size = group.size * (2 if batch_norms else 1)
    if min(training.batch_size, len(labels)) < min_batch_size:
        raise ThimbleError(
            f"models.{config.name}.batch_size ({training.batch_size}) and the training set size "
            f"({len(labels)}) must be at least {min_batch_size}: each process needs one image, or "
            "two with BatchNorm"
        )
    if batch_norms:  # a tiny final batch would corrupt the running statistics
        min_batch_size = max(min_batch_size, training.batch_size // 4)
    plan = plan_steps(training, len(labels), info.input_spec, min_batch_size)
    for layer in batch_norms:  # in a short epoch, the default momentum lags far behind the weights
        layer.momentum = min(max(0.1, 4 / len(plan.batch_sizes[0])), 0.6)

    augmentation = Augmentation.from_config(
        training, info, plan.pass_count > 1, bool(classifier.frozen)
    )
    balance = resolve_balance(training, labels)
    loader = BatchLoader(
        inputs=create_inputs(classifier, dataset, augmentation, hardware, group),
        labels=torch.from_numpy(labels).to(hardware.device),
        augmentation=augmentation,
        shuffle=training.shuffle,
        sampler=Sampler(labels, balance, training.label_smoothing, plan),
        plan=plan,
        seed=config.seed,
        group=group,
    )
    margins = compute_class_margins(labels, len(info.classes), balance)
    diagonal = torch.tensor(margins).float().diag().to(hardware.device) if any(margins) else None
    return Trainer(
        config=config,
        classifier=classifier,
        optimizer=Optimizer(classifier.trainable, training, hardware.dtype),
        loader=loader,
        hardware=hardware,
        logger=TrainingLogger(config.name, log_level),
        margins=diagonal,
    )


def _get_resolved_params(trainer: Trainer) -> dict[str, Any]:
    config, loader = trainer.config, trainer.loader
    values = asdict(loader.augmentation) | {
        "balance": loader.sampler.balance,
        "min_epoch_images": loader.plan.min_epoch_images,
        "normalize": "the weights' own" if config.architecture.get_normalization() else "data",
    }
    resolved = {key: values[key] for key in values if getattr(config.training, key) == "auto"}
    if batch_norms := _list_batch_norms(trainer.classifier.trainable):
        resolved["batch_norm_momentum"] = round(batch_norms[0].momentum or 0, 4)
    return resolved


def _list_batch_norms(module: nn.Module) -> list[nn.BatchNorm1d | nn.BatchNorm2d]:
    return [
        layer for layer in module.modules() if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d)
    ]
