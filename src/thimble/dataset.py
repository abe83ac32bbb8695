"""The prepared data set: image tensors by split, their metadata, and the sample index."""

import base64
import hashlib
import io
import json
import math
import os
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from thimble.core.cache import Cache, DiskCache, MemoryCache
from thimble.core.config import BaseConfig
from thimble.core.files import read_csv, write_tensors
from thimble.core.memmap import needs_memory_map
from thimble.core.paths import SAMPLES
from thimble.errors import ThimbleError

Images = NDArray[np.uint8]  # (count, height, width, channels)
Labels = NDArray[np.int64]  # (count,), indices into the class names
Mask = NDArray[np.bool_]  # (count,), selects samples
Framing = Literal["photo", "ink", "ink-tight", "product"]

SPLITS = ("train", "val", "test")
MAX_BLANK_CONTRAST = 6  # gray levels
REBUILD_ADVICE = "run `dvc repro preprocess` in the project"


class InputSpec(BaseConfig):
    """The shape and preprocessing of a model's input. `preprocess_image` applies it."""

    height: int
    width: int
    channels: int
    style: Framing = "photo"
    white_level: float | None = Field(default=None, alias="white")  # of images over 8 bits
    background: int | None = Field(default=None, alias="backdrop")  # gray behind transparency

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels


class DataInfo(BaseConfig):
    """The data set metadata that training needs, and that the model file stores."""

    classes: list[str]
    input_spec: InputSpec = Field(alias="form")
    mean: list[float]  # per channel, of the train split, with pixels in [0, 1]
    std: list[float]
    mirror: bool  # whether a horizontal flip preserves the class
    jitter: int  # the variation of an object's position, in pixels
    pixel_max: float | None = None  # the white level of an array source
    transpose: bool = False
    val_is_test: bool = False
    has_blank_images: bool = Field(default=False, alias="has_flat_images")
    resolved: dict[str, str] = {}  # the values of the other `auto` data params


@dataclass(frozen=True)
class Split:
    images: Images
    labels: Labels

    def __len__(self) -> int:
        return len(self.labels)

    def compute_fingerprint(self) -> str:
        digest = hashlib.sha256(self.images.data)
        digest.update(self.labels.data)
        return digest.hexdigest()


@dataclass(frozen=True, repr=False)
class SampleIndex:
    """The identity of each sample: `id`, `path`, `label`, `group`, `split` and `leak_group`.

    Rows are ordered by split, and within a split as its tensors are. A `group` is kept within one
    split. A `leak_group` is the stricter grouping by which data leakage is counted.
    """

    rows: list[dict[str, str]]

    def __len__(self) -> int:
        return len(self.rows)

    def select_split(self, split: str) -> SampleIndex:
        """Return the index whose row `i` describes image `i` of that split."""
        return SampleIndex([row for row in self.rows if row["split"] == split])

    def get_column(self, name: str) -> list[str]:
        return [row[name] for row in self.rows]

    def get_split_mask(self, split: str) -> Mask:
        return np.array([row["split"] == split for row in self.rows])

    def get_group_ids(self, column: str = "group") -> Labels:
        """Return, for each sample, the index of the first sample with the same `column` value."""
        return number_groups(self.get_column(column))

    def get_duplicate_ids(self) -> Labels:
        """Return group ids for exact duplicates, whose sample ids differ only in a `-N` suffix."""
        return number_groups(row["id"].partition("-")[0] for row in self.rows)

    def count_leaks(self, split: str) -> int:
        """Count the samples of `split` that share a leak group with a train sample."""
        train_groups = set(self.select_split("train").get_column("leak_group"))
        return sum(row["leak_group"] in train_groups for row in self.select_split(split).rows)


@dataclass(frozen=True, repr=False)
class Dataset:
    """Preprocessed images and labels. `thimble.load_dataset` and `Dataset.load` create one.

    Attributes:
        info: Class names, input shape and pixel statistics.
        splits: The `train`, `val` and `test` splits.
        index_source: The value of `index`, or the samples.csv to read it from on first use.
        corrected_test_count: The number of test samples that corrections relabeled or dropped.
        feature_cache: Where a frozen backbone's features of these images are kept.
        report: The content of reports/data.json. Empty after `Dataset.load`.
        skipped: The names of unread files, arrays and columns, by reason. Likewise.
    """

    info: DataInfo
    splits: dict[str, Split]
    index_source: SampleIndex | Path | None = None
    corrected_test_count: int = 0
    feature_cache: Cache = field(default_factory=MemoryCache)
    report: dict[str, Any] = field(default_factory=dict)
    skipped: dict[str, list[str]] = field(default_factory=dict)

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name}={split.images.shape}" for name, split in self.splits.items())
        return f"Dataset({shapes}, {len(self.info.classes)} classes)"

    @cached_property
    def index(self) -> SampleIndex:
        # Read lazily and stored apart, so that renaming a source file retrains nothing.
        if isinstance(source := self.index_source, SampleIndex):
            return source
        index = SampleIndex(read_csv(source) if source and source.is_file() else [])
        if not (index and "leak_group" in index.rows[0]) or any(
            len(split) != len(index.select_split(name))
            for name, split in self.splits.items()
            if not (name == "val" and self.info.val_is_test)
        ):
            raise ThimbleError(f"{source} is missing or out of date; {REBUILD_ADVICE}")
        return index

    def save(self, path: Path) -> None:
        """Write the tensors and metadata as a safetensors file, without the sample index."""
        tensors = {
            f"{name}.{key}": array
            for name, split in self.splits.items()
            for key, array in vars(split).items()
        }
        metadata = self.info.model_dump() | {"corrected_test_count": self.corrected_test_count}
        write_tensors(path, save_file, tensors, {"thimble": json.dumps(metadata)})

    @classmethod
    def load(
        cls, path: str | Path, splits: tuple[str, ...] = SPLITS, cache_directory: Path | None = None
    ) -> Dataset:
        """Open a project's build/dataset.safetensors, with the samples.csv beside it.

        Large splits are memory-mapped read-only. `cache_directory` is as for `load_dataset`.
        Raises ThimbleError if the file is unreadable.
        """
        path = Path(path)
        try:
            with safe_open(path, "numpy") as file:
                metadata = json.loads(file.metadata()["thimble"])
                tensors = {
                    name: Split(_read_images(path, file, name), file.get_tensor(f"{name}.labels"))
                    for name in splits
                }
        except (FileNotFoundError, SafetensorError, TypeError, KeyError) as error:
            raise ThimbleError(f"{path} is missing or damaged; {REBUILD_ADVICE}") from error
        corrected_count = metadata.pop("corrected_test_count", 0)
        return cls(
            DataInfo(**metadata),
            tensors,
            index_source=path.absolute().with_name(SAMPLES.name),
            corrected_test_count=corrected_count,
            feature_cache=open_feature_cache(cache_directory),
        )


def require_splits(dataset: object, *names: str) -> None:
    """Raise ThimbleError unless `dataset` is a Dataset that has these splits."""
    if not isinstance(dataset, Dataset):
        raise ThimbleError(
            f"dataset has the type {type(dataset).__name__}; pass the result of load_dataset"
        )
    if missing := [name for name in names if name not in dataset.splits]:
        raise ThimbleError(
            f"dataset has no {' or '.join(missing)} split; load it without `like` or `splits`"
        )


def open_feature_cache(directory: str | os.PathLike[str] | None) -> Cache:
    return DiskCache(Path(directory, "features.sqlite")) if directory else MemoryCache()


def _read_images(path: Path, file: Any, split: str) -> Images:
    key = f"{split}.images"
    shape = file.get_slice(key).get_shape()
    if not needs_memory_map(math.prod(shape)):
        return np.asarray(file.get_tensor(key))
    with path.open("rb") as raw:  # 8 bytes of header length, the JSON header, then the tensors
        header = json.loads(raw.read(int.from_bytes(raw.read(8), "little")))
        offset = raw.tell() + header[key]["data_offsets"][0]
    return np.asarray(np.memmap(path, np.uint8, "r", offset, tuple(shape)))


def number_groups(keys: Iterable[Hashable]) -> Labels:
    """Return, for each key, the index of its first occurrence."""
    first: dict[Hashable, int] = {}
    return np.array([first.setdefault(key, index) for index, key in enumerate(keys)], np.int64)


def to_pil_image(image: Images) -> Image.Image:
    return Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)


def encode_data_url(image: Images, max_side: int) -> str:
    thumbnail, content = to_pil_image(image), io.BytesIO()
    thumbnail.thumbnail((max_side, max_side))
    thumbnail.save(content, "PNG", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"


def is_imbalanced(class_counts: Labels) -> bool:
    """Return whether class sizes differ enough for plain accuracy to mislead."""
    return bool(class_counts.max() > 1.5 * class_counts[class_counts > 0].min())
