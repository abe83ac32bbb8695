"""`evaluate_model`: running a model over a data set's held-out splits."""

import numpy as np

from thimble.core.files import stringify_lists
from thimble.dataset import Dataset, require_splits
from thimble.errors import ThimbleError
from thimble.evaluation.predictions import Metrics, Predictions, SplitPredictions
from thimble.hardware.config import HardwareConfig
from thimble.hardware.device import resolve_hardware
from thimble.hardware.torch_state import use_hardware
from thimble.model import Model


def evaluate_model(model: Model, dataset: Dataset) -> Metrics:
    """Compute a model's metrics on the test split, and its accuracy on any val split.

    Args:
        model: The result of `train_model` or `load`. It runs on its own device.
        dataset: The data set that it was trained on, or `load_dataset(source, like=model)`.

    Returns:
        A dict with the keys of reports/metrics/NAME.json, such as `accuracy`. Its attribute
        `reports` has the per-class scores, the confusion matrix and the predictions.

    Raises:
        ThimbleError: If the classes or the preprocessing of `dataset` differ from the model's.
    """
    from thimble.evaluation.metrics import compute_metrics  # the stage imports it in parallel

    require_splits(dataset, "test")
    with use_hardware(resolve_hardware(HardwareConfig(), model.classifier.device)):
        return compute_metrics(predict_held_out(model, dataset), dataset)


def predict_held_out(model: Model, dataset: Dataset) -> Predictions:
    """Predict the test split and any val split, in the precision that `Model.predict` uses."""
    classifier, info = model.classifier, dataset.info
    for key in ("classes", "input_spec"):
        if (actual := getattr(info, key)) != (expected := getattr(model.info, key)):
            raise ThimbleError(
                f"the data set has {key} {str(actual)[:200]}, and the model has "
                f"{str(expected)[:200]}; load it with load_dataset(source, like=model)"
            )
    splits = {}
    for name in ["test", "val"] if "val" in dataset.splits and not info.val_is_test else ["test"]:
        split = dataset.splits[name]
        logits = classifier.compute_logits(
            classifier.batch_images(split.images, dataset.feature_cache)
        )
        confidence, predicted = logits.softmax(dim=1).max(dim=1)
        splits[name] = SplitPredictions(
            split.labels, predicted.numpy(), confidence.double().numpy(), np.arange(len(split))
        )
    return Predictions(
        test_set=dataset.splits["test"].compute_fingerprint(),
        classes=info.classes,
        model={
            "parameters": classifier.parameter_count,
            "temperature": round(classifier.temperature.item(), 3),
            "average_mirror": classifier.spec.flip_tta,
            "val_is_test": info.val_is_test,
            "settings": stringify_lists(model.training.get("settings", {})),
            **{key: model.training.get(key, {}) for key in ("resolved", "hardware", "environment")},
        },
        splits=splits,
    )
