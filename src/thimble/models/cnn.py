"""A convolutional network: convolution, pooling, BatchNorm and activation, then a head."""

from itertools import zip_longest
from typing import TYPE_CHECKING, Literal

from pydantic import Field, field_validator

from thimble.dataset import InputSpec
from thimble.modeling.heads import DenseHead, Width

if TYPE_CHECKING:
    from torch import nn

Layers = list[Width | Literal["pool"]]


class Config(DenseHead):
    layers: Layers = [32, "pool", 64, "pool"]  # a number is a convolution with that many channels
    first_kernel: int = Field(3, ge=1, le=11)  # all the others are 3x3
    first_stride: int = Field(1, ge=1, le=8)
    pad_first: bool = True  # unnecessary for images with empty margins

    @field_validator("layers")
    @classmethod
    def _validate_pool_positions(cls, layers: Layers) -> Layers:
        if not layers or ("pool", "pool") in zip(["pool", *layers], layers, strict=False):
            raise ValueError("should start with a number, and have one before each `pool`")
        return layers

    def build(self, input_spec: InputSpec, class_count: int) -> nn.Module:
        from torch import nn

        height, width, channels = input_spec.shape
        kernel, stride = self.first_kernel, self.first_stride
        blocks: list[nn.Module] = []
        for layer, next_layer in zip_longest(self.layers, self.layers[1:]):
            if layer == "pool":
                continue
            kernel_fits = min(height, width) >= kernel
            padding = 0 if kernel_fits and not (blocks or self.pad_first) else (kernel - 1) // 2
            blocks.append(
                nn.Conv2d(channels, layer, kernel, stride, padding, bias=not self.batch_norm)
            )
            height, width = (
                (side + 2 * padding - kernel) // stride + 1 for side in (height, width)
            )
            # Pooling first leaves BatchNorm and the activation a quarter of the work.
            if next_layer == "pool" and min(height, width) > 1:
                blocks.append(nn.MaxPool2d(2))
                height, width = height // 2, width // 2
            if self.batch_norm:
                blocks.append(nn.BatchNorm2d(layer))
            blocks.append(self.create_activation())
            channels, kernel, stride = layer, 3, 1
        return nn.Sequential(
            *blocks, *self.create_dense_layers(channels * height * width, class_count)
        )
