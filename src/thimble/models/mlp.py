"""A multilayer perceptron on the flattened pixels."""

import math
from typing import TYPE_CHECKING

from thimble.dataset import InputSpec
from thimble.modeling.heads import DenseHead, Width

if TYPE_CHECKING:
    from torch import nn


class Config(DenseHead):
    hidden: list[Width] = [512, 256]

    def build(self, input_spec: InputSpec, class_count: int) -> nn.Module:
        from torch import nn

        return nn.Sequential(*self.create_dense_layers(math.prod(input_spec.shape), class_count))
