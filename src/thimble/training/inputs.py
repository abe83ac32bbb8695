"""The input of a network's trainable part: augmented images, or their cached features."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from thimble.core.cache import Cache
from thimble.dataset import Dataset
from thimble.hardware.device import Hardware
from thimble.hardware.distributed import ProcessGroup
from thimble.modeling.classifier import Classifier, Views
from thimble.modeling.features import FeatureExtractor
from thimble.training.augmentation import Augmentation

MAX_FEATURE_BYTES = 4 * 2**30  # a constant, so that free memory never affects a result


@dataclass(frozen=True)
class TrainingInputs:
    train: Tensor  # uint8 images, or features of (count, views, ...)
    val: Tensor
    take_batch: Callable[[Tensor, Tensor, Tensor], Tensor]  # see Augmentation.augment_batch
    batch_views: Callable[[Tensor], Iterator[Views]]  # for evaluation, from rows of train or val
    description: str = ""


def create_inputs(
    classifier: Classifier,
    dataset: Dataset,
    augmentation: Augmentation,
    hardware: Hardware,
    group: ProcessGroup,
) -> TrainingInputs:
    """Use precomputed features if there is a frozen part and they are reusable; else images."""
    classifier.configure_extractor(hardware.dtype)
    extractor, feature_count = (
        classifier.extractor,
        (1 + augmentation.flip) * len(dataset.splits["train"]),
    )
    use_images = partial(_create_image_inputs, classifier, dataset, augmentation, hardware)
    fallback = "the frozen part runs at every step, since"
    if extractor is None:
        return use_images(None, "")
    if augmentation != Augmentation(flip=augmentation.flip):
        return use_images(dataset.feature_cache, f"{fallback} augmentation changes its input")
    if 4 * extractor.shape.numel() * feature_count > MAX_FEATURE_BYTES:
        return use_images(None, f"{fallback} its features exceed {MAX_FEATURE_BYTES >> 30} GiB")
    return _create_feature_inputs(classifier, extractor, dataset, augmentation.flip, group)


def _create_feature_inputs(
    classifier: Classifier,
    extractor: FeatureExtractor,
    dataset: Dataset,
    flip: bool,
    group: ProcessGroup,
) -> TrainingInputs:
    def extract_split(split: str, view_count: int) -> Tensor:
        images = torch.from_numpy(dataset.splits[split].images)
        features = torch.zeros(len(images), view_count, *extractor.shape)
        if shard := range(group.rank, len(images), group.size):
            for view in range(view_count):
                values = extractor.extract(images, shard, view == 1, dataset.feature_cache)
                features[group.rank :: group.size, view] = values
        return group.all_reduce(features.to(classifier.device))

    tta_views = 1 + classifier.spec.flip_tta
    train, val = extract_split("train", 1 + flip), extract_split("val", tta_views)
    misses = int(group.all_reduce(torch.tensor(extractor.computed_count, device=classifier.device)))
    hits = train.shape[:2].numel() + val.shape[:2].numel() - misses
    return TrainingInputs(
        train=train[:, :tta_views],
        val=val,
        take_batch=lambda indices, is_flipped, _: train[indices, (is_flipped & flip).long()],
        batch_views=classifier.batch_features,
        description=f"features: {misses:,} extracted, {hits:,} from the cache",
    )


def _create_image_inputs(
    classifier: Classifier,
    dataset: Dataset,
    augmentation: Augmentation,
    hardware: Hardware,
    cache: Cache | None,
    description: str,
) -> TrainingInputs:
    train, val = (torch.from_numpy(dataset.splits[name].images) for name in ("train", "val"))
    if hardware.device.type != "cuda" or train.nbytes < torch.cuda.mem_get_info()[0] / 2:
        train, val = train.to(hardware.device), val.to(hardware.device)

    @torch.no_grad()
    def take_batch(*selection: Tensor) -> Tensor:
        images = augmentation.augment_batch(
            train, *(values.to(train.device) for values in selection)
        )
        with hardware.autocast():
            return classifier.forward_frozen(images.to(hardware.device))

    return TrainingInputs(
        train, val, take_batch, partial(classifier.batch_images, cache=cache), description
    )
