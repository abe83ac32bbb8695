"""A trained model: what `thimble.load` and `thimble.train_model` return.

The readers in thimble.inference are imported only by the methods that need them, so that they are
not a dependency of the train and evaluate stages.
"""

import os
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from thimble.dataset import Images
from thimble.hardware.device import select_device, supports_bf16
from thimble.hardware.torch_state import isolate_tensor_defaults
from thimble.modeling.classifier import Classifier
from thimble.modeling.serialization import load_classifier, save_classifier


@dataclass(frozen=True)
class Prediction:
    """A model's output for one image. For a blank image, `label` and `confidence` are None."""

    path: str | None
    index: int | None  # the row, if the image came from an array or a table
    label: str | None
    confidence: float | None
    unknown: bool  # the image is out-of-distribution, so `label` is unreliable
    probabilities: dict[str, float] = field(repr=False)  # by class, in descending order
    image: Images = field(repr=False, compare=False)  # the preprocessed input

    @property
    def blank(self) -> bool:
        return self.label is None

    def top(self, k: int) -> list[tuple[str, float]]:
        """Return the `k` most probable classes, each with its probability."""
        return list(islice(self.probabilities.items(), k))

    def to_json(self, top_k: int) -> dict[str, Any]:
        return {
            "path": self.path,
            "index": self.index,
            "label": self.label,
            "confidence": self.confidence and round(self.confidence, 4),
            "blank": self.blank,
            "top": [
                {"label": name, "confidence": round(probability, 4)}
                for name, probability in self.top(top_k)
            ],
            "unknown": self.unknown,
        }


class Model:
    """A classifier together with its preprocessing.

    Attributes:
        classes: The class names, by label index.
        info: The metadata of the training data, including the input shape.
        training: The params and environment that trained it.
        history: Loss and accuracy per epoch. It is not stored in the model file.
        classifier: The underlying torch module.
    """

    def __init__(
        self,
        classifier: Classifier,
        training: dict[str, Any],
        history: list[dict[str, float]] | None = None,
    ) -> None:
        self.classifier, self.training, self.history = classifier.eval(), training, history or []
        self.info, self.classes = classifier.spec.data, list(classifier.spec.data.classes)
        was_bf16 = training.get("environment", {}).get("precision") == "bf16"
        is_bf16 = was_bf16 and supports_bf16(classifier.device)
        classifier.configure_extractor(torch.bfloat16 if is_bf16 else torch.float32)

    def __repr__(self) -> str:
        return (
            f"Model({self.classifier.spec.kind}, input={self.info.input_spec.shape}, "
            f"{len(self.classes)} classes, device={self.classifier.device})"
        )

    def predict(self, images: object) -> list[Prediction]:
        """Return one prediction per image, in order.

        Args:
            images: The path of an image, directory, CSV or NPZ file; a PIL image; an array of one
                image or of a batch; or a list of any of these.

        Raises:
            ThimbleError: If an input cannot be read.
        """
        from thimble.inference.inputs import read_inputs
        from thimble.inference.predict import iterate_predictions, raise_errors

        return list(raise_errors(iterate_predictions(self, read_inputs(images, self.info))))

    def compute_embeddings(self, images: object) -> NDArray[np.float32]:
        """Return the input of the output layer for each image, as (count, dimensions).

        `images` and the errors are as for `predict`. There is no test-time augmentation.
        """
        from thimble.inference.predict import compute_embeddings

        return compute_embeddings(self, images)

    @isolate_tensor_defaults()
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a self-contained .safetensors file, atomically replacing any file at `path`.

        Raises ThimbleError if it cannot be written.
        """
        save_classifier(Path(path), self.classifier, self.training)


@isolate_tensor_defaults()
def load(path: str | os.PathLike[str], device: str | torch.device = "cpu") -> Model:
    """Open a model file.

    Args:
        path: A file that `Model.save` or the train stage wrote.
        device: `cpu`, `cuda`, `cuda:N`, `mps` or `auto`.

    Raises:
        ThimbleError: If the file is missing, damaged or of a newer format, if the code of its
            kind has changed, or if the device is unavailable.
    """
    classifier, training = load_classifier(Path(path))
    return Model(classifier.to(select_device(device)), training)
