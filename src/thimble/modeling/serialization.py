"""The model file: weights, JSON metadata, and probe outputs that detect changed model code."""

import hashlib
import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from thimble.core.files import write_tensors
from thimble.errors import ThimbleError
from thimble.modeling.classifier import Classifier, ModelSpec, create_probe_images
from thimble.modeling.kinds import load_kind
from thimble.modeling.ood import MahalanobisDetector

FORMAT_VERSION = 2  # format 1 lacks only the OOD detector, and fields that have defaults
STORED_OOD_PREFIX = "novelty."


def save_classifier(path: Path, classifier: Classifier, training: dict[str, Any]) -> None:
    """Write the classifier with `training`, the record of its params and environment."""
    device, probe = classifier.device, create_probe_images(classifier.spec.data.input_spec.shape)
    try:
        tensors = {
            name.replace("ood_detector.", STORED_OOD_PREFIX): tensor.contiguous()
            for name, tensor in classifier.cpu().state_dict().items()
        } | {"probe.images": probe, "probe.logits": _compute_probe_logits(classifier, probe)}
    finally:
        classifier.to(device)
    spec = classifier.spec.model_dump(mode="json")
    metadata = {"format": FORMAT_VERSION, **spec, "training": training}
    metadata["checksum"] = _compute_checksum(metadata, tensors)
    # One key, because safetensors writes several in random order.
    write_tensors(path, save_file, tensors, {"thimble": json.dumps(metadata, sort_keys=True)})


def load_classifier(path: Path) -> tuple[Classifier, dict[str, Any]]:
    """Return the classifier, on the CPU, and its training record."""
    metadata, tensors = _read_model_file(path)
    probe, expected = tensors.pop("probe.images"), tensors.pop("probe.logits")
    load_kind(metadata["kind"], f"the kind of {path}")
    ood_buffers = {
        name.removeprefix(STORED_OOD_PREFIX): tensors.pop(name)
        for name in list(tensors)
        if name.startswith(STORED_OOD_PREFIX)
    }
    try:
        spec = {key: metadata[key] for key in metadata.keys() - {"format", "training"}}
        classifier = Classifier(ModelSpec(**spec))
        classifier.load_state_dict(tensors)
        difference = (_compute_probe_logits(classifier, probe) - expected).abs().max()
        if not difference <= 1e-3 * max(1, expected.abs().max().item()):  # rounding gives 1e-6
            raise ThimbleError("its outputs for the stored probe images differ")
    except (ThimbleError, RuntimeError) as error:
        raise ThimbleError(
            f"{path} was trained with other code for the kind {metadata['kind']!r} than this "
            f"Thimble has ({' '.join(str(error).split())[:200]}). Load it in the project and at "
            "the commit that trained it, or retrain it with `dvc repro`"
        ) from error
    classifier.ood_detector = MahalanobisDetector(**ood_buffers) if ood_buffers else None
    return classifier, metadata["training"]


def _read_model_file(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    if not path.is_file():
        raise ThimbleError(f"{path}: no such model file; `dvc repro` or `dvc pull` creates it")
    message = f"{path} is damaged or is not a Thimble model file; get a new copy or retrain it"
    try:
        with safe_open(path, "pt") as file:
            metadata = json.loads(file.metadata()["thimble"])
            if metadata["format"] > FORMAT_VERSION:
                raise ThimbleError(
                    f"{path} has format {metadata['format']}, and this Thimble reads up to "
                    f"{FORMAT_VERSION}; upgrade Thimble"
                )
            # Cloned, because the file is memory-mapped and may be overwritten later.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if metadata.pop("checksum") != _compute_checksum(metadata, tensors):
            raise ThimbleError(message)
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ThimbleError(message) from error
    return metadata, tensors


def _compute_checksum(metadata: dict[str, Any], tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].numpy().data)
    return digest.hexdigest()


@torch.no_grad()
def _compute_probe_logits(classifier: Classifier, images: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        logits: Tensor = classifier.eval()(images)
    return logits
