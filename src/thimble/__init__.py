"""Thimble trains image classifiers, as a Python library or as a reproducible DVC pipeline."""

import importlib
from typing import TYPE_CHECKING, Any

from thimble import errors

if TYPE_CHECKING:
    from thimble.audit.run import audit_dataset
    from thimble.data.load import load_dataset
    from thimble.evaluation.evaluate import evaluate_model
    from thimble.model import load
    from thimble.training.run import train_model

__all__ = ["audit_dataset", "errors", "evaluate_model", "load", "load_dataset", "train_model"]

# Imported on first use, so that `import thimble` does not wait for torch.
_MODULE_BY_NAME = {
    "audit_dataset": "thimble.audit.run",
    "evaluate_model": "thimble.evaluation.evaluate",
    "load": "thimble.model",
    "load_dataset": "thimble.data.load",
    "train_model": "thimble.training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'thimble' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULE_BY_NAME[name]), name)


def __dir__() -> list[str]:
    return __all__
