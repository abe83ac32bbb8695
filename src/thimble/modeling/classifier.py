"""A network with its normalization, test-time augmentation, calibration and OOD detector.

The trainable part of the network consumes *views*: one tensor per test-time augmentation of a
batch. `batch_images` makes them from uint8 images, and `batch_features` from cached features.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from thimble.core.cache import Cache
from thimble.core.config import BaseConfig, parse_config
from thimble.dataset import DataInfo, Images
from thimble.modeling.features import FeatureExtractor
from thimble.modeling.hooks import capture_outputs, pool_spatial
from thimble.modeling.kinds import load_kind
from thimble.modeling.ood import MahalanobisDetector

Views = Sequence[Tensor]

OOD_LAYER_TYPES = (nn.Conv2d, nn.Linear, nn.BatchNorm1d)
FEATURE_BATCH_SIZE = 256


class ModelSpec(BaseConfig):
    """Everything needed to rebuild a classifier, except its weights."""

    kind: str
    architecture: dict[str, Any]
    data: DataInfo
    gamma: float  # pixels in [0, 1] are raised to this power
    mean: list[float]  # and then normalized per channel
    std: list[float]
    flip_tta: bool = Field(alias="average_mirror")  # average over a horizontal flip
    shift_tta: bool = Field(default=False, alias="average_shifts")  # and over one-pixel shifts


class Classifier(nn.Module):
    scale: Tensor
    offset: Tensor
    temperature: Tensor

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.spec = spec
        architecture = parse_config(
            load_kind(spec.kind, "the model's kind"), spec.architecture, spec.kind
        )
        self.network = architecture.build(spec.data.input_spec, len(spec.data.classes))
        # Convolution and pooling run up to several times faster in this layout.
        self.network.to(memory_format=torch.channels_last)
        self._parts = architecture.split(self.network) or (None, self.network)
        if self.frozen:
            self.frozen.requires_grad_(False).eval()
        self.extractor: FeatureExtractor | None = None
        self.ood_detector: MahalanobisDetector | None = None  # until trained, and in format 1
        mean, std = (torch.tensor(values).view(-1, 1, 1) for values in (spec.mean, spec.std))
        self.register_buffer("scale", 1 / (255**spec.gamma * std), persistent=False)
        self.register_buffer("offset", mean / std, persistent=False)
        self.register_buffer("temperature", torch.ones(()))

    @property
    def frozen(self) -> nn.Module | None:
        return self._parts[0]

    @property
    def trainable(self) -> nn.Module:
        """The network after its frozen part, or all of it."""
        return self._parts[1]

    @property
    def device(self) -> torch.device:
        return self.temperature.device

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def configure_extractor(self, dtype: torch.dtype) -> None:
        """Run any frozen part in `dtype` from now on. Call this on the final device."""
        if self.frozen:
            probe_image = create_probe_images(self.spec.data.input_spec.shape)[0]
            self.extractor = FeatureExtractor(self.frozen, self.normalize, probe_image, dtype)

    def normalize(self, images: Tensor) -> Tensor:
        """Convert uint8 (batch, height, width, channels) to normalized floats, channels first."""
        pixels = images.permute(0, 3, 1, 2).float()
        if self.spec.gamma != 1:
            pixels.pow_(self.spec.gamma)
        return pixels.mul_(self.scale).sub_(self.offset)

    def forward_frozen(self, images: Tensor) -> Tensor:
        """Return the input of the trainable part for a batch of uint8 images."""
        pixels = self.normalize(images)
        return self.frozen(pixels) if self.frozen else pixels

    def create_views(self, images: Tensor) -> Views:
        variants = [images]
        if self.spec.shift_tta:  # pooling combines different pixels in these
            variants += [_shift_diagonally(images, 1), _shift_diagonally(images, -1)]
        if self.spec.flip_tta:
            variants += [variant.flip(2) for variant in variants]
        return list(map(self.forward_frozen, variants))

    def forward(self, images: Tensor) -> Tensor:
        """Return calibrated logits (batch, classes) for one batch of uint8 images."""
        return self.forward_views(self.create_views(images))

    def forward_views(self, views: Views) -> Tensor:
        return self._average_logits(list(map(self.trainable, views)))

    def forward_with_activations(self, views: Views) -> tuple[Tensor, Tensor]:
        """Return the logits, and the pooled outputs of all trainable layers for the first view."""
        pooled = []

        def collect_output(layer: nn.Module, output: Tensor) -> None:
            pooled.append(pool_spatial(output, is_channels_last=isinstance(layer, nn.Linear)))

        layers = (layer for layer in self.trainable.modules() if isinstance(layer, OOD_LAYER_TYPES))
        with capture_outputs(layers, collect_output):
            logits = self.trainable(views[0])
        activations = torch.cat(pooled or [logits], dim=1)
        return self._average_logits([logits, *map(self.trainable, views[1:])]), activations

    def forward_with_ood_score(self, views: Views) -> tuple[Tensor, Tensor]:
        """Return the logits, and an OOD score per image. A score above 1 is `unknown`."""
        logits, activations = self.forward_with_activations(views)
        if self.ood_detector is None:
            return logits, torch.zeros_like(logits[:, 0])
        return logits, self.ood_detector(activations)

    def batch_images(self, images: Tensor | Images, cache: Cache | None = None) -> Iterator[Views]:
        """Yield the views of any number of uint8 images, in batches that fit the CPU cache."""
        images = torch.as_tensor(images)
        if self.extractor is None:
            pixel_budget = 2**18 if self.device.type == "cpu" else 2**21
            for batch in images.split(math.ceil(pixel_budget / math.prod(images.shape[1:3]))):
                yield self.create_views(batch.to(self.device))
            return
        for batch in images.split(FEATURE_BATCH_SIZE):
            features = [
                self.extractor.extract(batch, range(len(batch)), is_flipped, cache)
                for is_flipped in [False, True][: 1 + self.spec.flip_tta]
            ]
            yield from self.batch_features(torch.stack(features, dim=1))

    def batch_features(self, features: Tensor) -> Iterator[Views]:
        """Yield the views of the frozen part's features, given as (count, views, ...)."""
        return (batch.to(self.device).unbind(1) for batch in features.split(FEATURE_BATCH_SIZE))

    @torch.no_grad()
    def map_batches(
        self, function: Callable[[Views], tuple[Tensor, ...]], batches: Iterable[Views]
    ) -> list[Tensor]:
        """Apply `function` in eval mode, and concatenate each of its outputs on the CPU."""
        self.eval()
        return [torch.cat(outputs).cpu() for outputs in zip(*map(function, batches), strict=True)]

    def compute_logits(self, batches: Iterable[Views]) -> Tensor:
        return self.map_batches(lambda views: (self.forward_views(views),), batches)[0]

    def _average_logits(self, logits: list[Tensor]) -> Tensor:
        return torch.stack(logits).float().mean(dim=0) / self.temperature


def _shift_diagonally(images: Tensor, offset: int) -> Tensor:
    # Edge pixels are replicated into the gap, as in training.
    for axis in (1, 2):
        indices = torch.arange(images.shape[axis], device=images.device)
        images = images.index_select(axis, (indices - offset).clamp(0, len(indices) - 1))
    return images


def create_probe_images(shape: tuple[int, int, int]) -> Tensor:
    """Return two fixed synthetic images, which reveal nothing about the data."""
    ramp = torch.arange(math.prod(shape))
    return torch.stack([ramp * 7 % 251, ramp**2 // 97 % 256]).to(torch.uint8).view(2, *shape)
