"""The base class of a model kind.

A kind is a file in this package, or in a project's kinds/, that defines a subclass of
`Architecture` named `Config`. Its fields are its params. It imports torch inside its methods, so
that validating params.yaml does not wait for that import.
"""

from typing import TYPE_CHECKING

from thimble.core.config import BaseConfig
from thimble.dataset import InputSpec

if TYPE_CHECKING:
    from torch import nn


class Architecture(BaseConfig):
    def build(self, input_spec: InputSpec, class_count: int, /) -> nn.Module:
        """Return a network from floats (batch, channels, height, width) to (batch, class_count)."""
        raise NotImplementedError

    def initialize(self, network: nn.Module) -> dict[str, str]:
        """Load the weights that training starts from, and return metadata for the model file."""
        return {}

    def get_normalization(self) -> tuple[list[float], list[float]] | None:
        """Return the mean and std that pretrained weights expect, for pixels in [0, 1]."""
        return None

    def split(self, network: nn.Module) -> tuple[nn.Module, nn.Module] | None:
        """Return (frozen part, trainable part), if the network starts with a frozen part."""
        return None
