"""Capturing and pooling the activations of a network's layers."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn


@contextmanager
def capture_outputs(
    layers: Iterable[nn.Module], callback: Callable[[nn.Module, Tensor], None]
) -> Iterator[None]:
    """Call `callback(layer, output)` for each forward pass of `layers` on the current thread."""
    thread_id = threading.get_ident()

    def forward_hook(layer: nn.Module, inputs: object, output: object) -> None:
        if threading.get_ident() == thread_id and isinstance(output, Tensor):
            callback(layer, output)

    with ExitStack() as stack:
        for layer in layers:
            stack.enter_context(layer.register_forward_hook(forward_hook))
        yield


def pool_spatial(activations: Tensor, is_channels_last: bool) -> Tensor:
    """Reduce the spatial axes to each channel's mean and std: (batch, 2 * channels).

    `activations` is (batch, ..., channels) or (batch, channels, ...). Without spatial axes, it is
    only copied.
    """
    if activations.ndim == 2:
        return activations.to(torch.float32, copy=True)  # the next layer may work in place
    activations = activations if is_channels_last else activations.movedim(1, -1)
    activations = activations.flatten(1, -2).float()
    mean = activations.mean(dim=1)
    std = (activations - mean[:, None]).square().mean(dim=1).clamp(min=1e-8).sqrt()
    return torch.cat([mean, std], dim=1)
