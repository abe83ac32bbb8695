"""Rejecting a model that cannot fit in memory, before it is allocated."""

import math

import torch
from torch import Tensor, nn

from thimble.core.limits import MAX_PARAMETERS, get_available_memory
from thimble.errors import ThimbleError
from thimble.modeling.classifier import Classifier, ModelSpec
from thimble.modeling.hooks import capture_outputs
from thimble.modeling.initialization import SkipWeightInit
from thimble.training.config import RunConfig


def check_parameter_count(config: RunConfig, spec: ModelSpec) -> None:
    # Random initialization on the meta device would import sympy, which is slow.
    with torch.device("meta"), SkipWeightInit():
        network = config.architecture.build(spec.data.input_spec, len(spec.data.classes))
    if (count := sum(parameter.numel() for parameter in network.parameters())) > MAX_PARAMETERS:
        widths = [key for key in ("hidden", "layers") if spec.architecture.get(key)]
        keys = ["data.size", *(f"models.{config.name}.{key}" for key in widths)]
        raise ThimbleError(
            f"models.{config.name} would have {count:,} parameters, and the limit is "
            f"{MAX_PARAMETERS:,}; lower {' or '.join(keys)}"
        )


def check_step_memory(
    config: RunConfig, classifier: Classifier, batch_size: int, dtype: torch.dtype
) -> None:
    """Estimate a training step's memory from the activations of one blank image."""
    outputs: dict[int, Tensor] = {}  # by address, since an in-place layer allocates nothing

    def record_output(layer: nn.Module, output: Tensor) -> None:
        if output.requires_grad:
            outputs[output.data_ptr()] = output

    image = torch.zeros(1, *classifier.spec.data.input_spec.shape, dtype=torch.uint8)
    with capture_outputs(classifier.network.modules(), record_output):
        classifier.network.eval()(classifier.normalize(image))
    sizes = [output.numel() for output in outputs.values()]
    # Add the widest layer's gradient and workspace, and the input as floats.
    image_bytes = (sum(sizes) + 2 * max(sizes, default=0)) * dtype.itemsize + 8 * image.numel()
    # Four float32 values per parameter: the weight, its gradient and two optimizer moments.
    weight_bytes = sum(
        4 * 4 * parameter.numel()
        for parameter in classifier.parameters()
        if parameter.requires_grad
    )
    required, available = weight_bytes + batch_size * image_bytes, get_available_memory()
    if required > available:
        raise ThimbleError(
            f"models.{config.name} needs about {math.ceil(required / 1e9)} GB per step, and "
            f"{available / 1e9:.1f} GB are free; {format_memory_advice(config)}"
        )


def format_memory_advice(config: RunConfig) -> str:
    return f"lower data.size or models.{config.name}.batch_size"
