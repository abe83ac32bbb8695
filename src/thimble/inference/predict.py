"""Running a model over a stream of inputs, one batch at a time."""

from collections.abc import Iterable, Iterator
from itertools import batched

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from thimble.dataset import MAX_BLANK_CONTRAST, Images
from thimble.errors import ThimbleError
from thimble.hardware.torch_state import isolate_tensor_defaults
from thimble.inference.inputs import InputImage, read_inputs
from thimble.model import Model, Prediction
from thimble.modeling.classifier import Views
from thimble.modeling.hooks import pool_spatial

BATCH_SIZE = 256


def iterate_predictions(
    model: Model, inputs: Iterable[InputImage | ThimbleError]
) -> Iterator[Prediction | ThimbleError]:
    """Yield a prediction for each image, and pass each error through at its position."""
    for batch in batched(inputs, BATCH_SIZE, strict=False):
        images = [item.image for item in batch if isinstance(item, InputImage)]
        scores = iter(_score_images(model, np.stack(images)) if images else [])
        for item in batch:
            yield (
                _create_prediction(model, item, *next(scores))
                if isinstance(item, InputImage)
                else item
            )


def raise_errors[T](results: Iterable[T | ThimbleError]) -> Iterator[T]:
    for result in results:
        if isinstance(result, ThimbleError):
            raise result
        yield result


def _score_images(model: Model, images: Images) -> Iterator[tuple[list[float], bool]]:
    classifier = model.classifier
    with isolate_tensor_defaults():
        logits, ood_scores = classifier.map_batches(
            classifier.forward_with_ood_score, classifier.batch_images(images)
        )
    return zip(logits.softmax(dim=1).tolist(), (ood_scores > 1).tolist(), strict=True)


def _create_prediction(
    model: Model, item: InputImage, probabilities: list[float], is_unknown: bool
) -> Prediction:
    if np.ptp(item.image) <= MAX_BLANK_CONTRAST and not model.info.has_blank_images:
        return Prediction(item.path, item.index, None, None, is_unknown, {}, item.image)
    ranked = sorted(zip(model.classes, probabilities, strict=True), key=lambda pair: -pair[1])
    return Prediction(item.path, item.index, *ranked[0], is_unknown, dict(ranked), item.image)


@isolate_tensor_defaults()
def compute_embeddings(model: Model, images: object) -> NDArray[np.float32]:
    """See `Model.compute_embeddings`."""
    classifier = model.classifier
    *_, output_layer = (
        classifier.trainable,
        *(
            layer
            for layer in classifier.trainable.modules()
            if isinstance(layer, nn.Linear | nn.Conv2d)
        ),
    )

    def embed_batch(views: Views) -> tuple[Tensor]:
        inputs: list[Tensor] = []
        with output_layer.register_forward_pre_hook(lambda _, args: inputs.append(args[0])):
            classifier.trainable(views[0])
        return (pool_spatial(inputs[-1], is_channels_last=isinstance(output_layer, nn.Linear)),)

    batches = (
        views
        for batch in batched(
            raise_errors(read_inputs(images, model.info)), BATCH_SIZE, strict=False
        )
        for views in classifier.batch_images(np.stack([item.image for item in batch]))
    )
    (embeddings,) = classifier.map_batches(embed_batch, batches) or [torch.empty(0, 0)]
    return embeddings.numpy()
