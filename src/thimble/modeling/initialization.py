"""Skipping the random initialization of weights that will be loaded, or only counted."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

RANDOM_FILL_FUNCTIONS = ("uniform_", "normal_", "kaiming_uniform_", "erfinv_")


class SkipWeightInit(TorchFunctionMode):
    """Fills weights with NaN instead, so that any that a checkpoint lacks can be detected."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__name__", "") not in RANDOM_FILL_FUNCTIONS:
            return func(*args, **(kwargs or {}))
        tensor = args[0] if args else kwargs["tensor"]
        tensor.detach().fill_(torch.nan)
        return tensor
