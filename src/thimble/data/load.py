"""`load_dataset`: the entry point of the data package."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from thimble.core import paths
from thimble.core.cache import DiskCache
from thimble.core.config import parse_config
from thimble.core.log import logger
from thimble.core.random_state import preserve_random_state
from thimble.data.config import DataConfig, get_read_options
from thimble.data.corrections import read_corrections
from thimble.data.discovery.scan import ReadLog
from thimble.data.download.manifest import Manifest, read_manifest
from thimble.data.download.transfer import download_files
from thimble.data.prepare import prepare_dataset, prepare_test_set
from thimble.data.readers.in_memory import wrap_arrays
from thimble.data.readers.source import convert_arrays, read_source
from thimble.data.samples import Samples
from thimble.data.summary import create_data_report, log_summary
from thimble.dataset import DataInfo, Dataset, open_feature_cache
from thimble.errors import ThimbleError

IMAGE_CACHE_NAME = "pictures.sqlite"

PathLike = str | os.PathLike[str]


class HasDataInfo(Protocol):
    """A `Model` or a `Dataset`. Naming `Model` here would import torch."""

    @property
    def info(self) -> DataInfo: ...


@preserve_random_state()
def load_dataset(
    source: PathLike | tuple[Any, ...] | Mapping[str, tuple[Any, ...]],
    *,
    like: HasDataInfo | None = None,
    corrections: PathLike | None = None,
    cache_directory: PathLike | None = None,
    download_directory: Path | None = None,
    dvc_root: Path | None = None,
    **data_params: Any,
) -> Dataset:
    """Read, preprocess and split labeled images, as the `preprocess` stage does.

    Args:
        source: A built-in name (`digits`, `mnist`, `fashion-mnist`); the path of a directory,
            table, array file or manifest; `(images, labels)` or `(images, labels, groups)`; or a
            dict of such tuples by split name. `images` is (count, height, width), with an
            optional channel axis first or last, or (count, pixels); `labels` is (count,).
        like: A trained model. The result then has only a `test` split, with that model's
            preprocessing and classes. It holds every sample, unless the source has both train
            and test splits.
        corrections: A corrections.csv to apply. It cannot be combined with `like`.
        cache_directory: Where to keep decoded images and backbone features between runs. By
            default, features stay in memory for as long as the data set does.
        download_directory: A directory that already holds the manifest's verified files.
        dvc_root: The absolute root of a DVC project whose .dvcignore applies to `source`.
        **data_params: Any other key of the `data` block of params.yaml, such as `size=224`.

    Raises:
        ThimbleError: If a param is invalid, or the source is missing, ambiguous or unreadable.
    """
    if like and corrections:
        raise ThimbleError("`corrections` applies to training data, and cannot be used with `like`")
    path = _resolve_source(source) if isinstance(source, str | os.PathLike) else None
    params = parse_config(DataConfig, data_params | {"source": path or "arrays"}, "data")
    manifest = read_manifest(path) if path else None
    config, info = (
        params.apply_defaults(manifest) if manifest else params,
        like.info if like else None,
    )
    if info:
        config = config.apply_defaults(get_read_options(info))
        if config.class_folder == "auto" and "class_folder" in info.resolved:
            config = config.model_copy(update={"class_folder": info.resolved["class_folder"]})

    corrections_file = read_corrections(Path(corrections)) if corrections else None
    image_cache = DiskCache(Path(cache_directory, IMAGE_CACHE_NAME)) if cache_directory else None
    if manifest:
        samples, read_log = _read_manifest_files(manifest, config, info, download_directory)
    elif path:
        samples, read_log = read_source(config, info, image_cache, dvc_root)
    else:
        read_log = ReadLog()
        samples = convert_arrays(Path(), wrap_arrays(source), config, info, read_log)

    if info:
        dataset, corrected = prepare_test_set(samples, read_log, config, manifest, info), None
    else:
        dataset, corrected = prepare_dataset(samples, read_log, config, manifest, corrections_file)
    dataset = replace(
        dataset, feature_cache=open_feature_cache(cache_directory), skipped=dict(read_log.skipped)
    )
    logger.info(read_log.format_summary())
    if corrected:
        dataset.report.update(create_data_report(dataset, params, manifest, corrected))
        log_summary(dataset)
    return dataset


def _resolve_source(source: PathLike) -> Path:
    builtin = paths.list_templates("datasets")
    path = builtin[source] if isinstance(source, str) and source in builtin else Path(source)
    if not (source and path.expanduser().exists()):
        raise ThimbleError(
            f"{str(source)!r}: no such file or directory, and not a built-in data set "
            f"({', '.join(builtin)})"
        )
    return path.expanduser()


def _read_manifest_files(
    manifest: Manifest, config: DataConfig, like: DataInfo | None, directory: Path | None
) -> tuple[Samples, ReadLog]:
    with TemporaryDirectory(prefix="thimble-") as temporary:
        if directory is None:
            download_files(manifest, directory := Path(temporary))
        # A manifest's `form` describes how its images are already framed.
        return read_source(config.model_copy(update={"source": directory, "form": "photo"}), like)
