"""Choosing the reader for a source, and the size and channel count of its images."""

import math
from dataclasses import replace
from pathlib import Path

from thimble.core.cache import Cache
from thimble.core.limits import check_decoded_size
from thimble.core.memmap import concatenate_arrays
from thimble.data.config import DataConfig
from thimble.data.discovery.array_layout import discover_labeled_arrays
from thimble.data.discovery.directory_layout import ImageEntry
from thimble.data.discovery.image_layout import discover_labeled_images
from thimble.data.discovery.scan import ReadLog, list_files
from thimble.data.images.decode import allow_large_images, classify_foreground
from thimble.data.images.levels import choose_background
from thimble.data.images.preprocess import preprocess_images
from thimble.data.readers.array_files import is_array_file
from thimble.data.readers.arrays import SourceArray, convert_to_images, infer_array_white_level
from thimble.data.readers.image_files import find_common_size, has_color_image, read_image_files
from thimble.data.samples import Samples, Thumbnails, hash_content, unpack_hashes
from thimble.dataset import DataInfo, InputSpec, to_pil_image
from thimble.errors import ThimbleError, format_list

MAX_NATIVE_SIDE = 64  # with `size: auto`, images that share a size up to this are not resized
DEFAULT_SIDE = 32
SUPPORTED_LAYOUTS = (
    "Use <class>/<image>, with or without train/, val/ and test/ above it; images and a table of "
    "their names and labels; or CSV, NPZ, NPY or IDX files"
)


@allow_large_images()
def read_source(
    config: DataConfig,
    like: DataInfo | None = None,
    cache: Cache | None = None,
    dvc_root: Path | None = None,
) -> tuple[Samples, ReadLog]:
    """Read and preprocess the labeled samples of `config.source`, a directory or a file.

    With `like`, the images get the input spec of that training data.
    """
    source, read_log = config.source, ReadLog()
    root, files = source.parent, [Path(source.name)]
    if source.is_dir():
        root, files = source, list_files(source, read_log, dvc_root)
        image_log = ReadLog(skipped=read_log.skipped.copy())
        entries = discover_labeled_images(files, config, image_log)
        array_files = list(filter(is_array_file, files))
        # Images of one class beside array files are only illustrations.
        if len({entry.label for entry in entries}) > 1 or (entries and (like or not array_files)):
            return _read_entries(entries, config, like, cache), image_log
        others = (file for file in files if not is_array_file(file))
        read_log.record_skipped("not arrays or tables", others)
        files = array_files
    if not (arrays := discover_labeled_arrays(root, files, config, read_log)):
        skipped = [f"{names[0]}: {reason}" for reason, names in read_log.skipped.items() if files]
        raise ThimbleError(
            f"{source} has no labeled images. {SUPPORTED_LAYOUTS}{format_list(skipped)}"
        )
    return convert_arrays(root, arrays, config, like, read_log), read_log


def _read_entries(
    entries: list[ImageEntry], config: DataConfig, like: DataInfo | None, cache: Cache | None
) -> Samples:
    paths = [config.source / entry.path for entry in entries]
    if like:
        input_spec = like.input_spec
    else:
        size = find_common_size(paths, MAX_NATIVE_SIDE) if config.size == "auto" else None
        has_color = config.color == "auto" and has_color_image(paths)
        input_spec = _choose_input_spec(config, size, has_color)
    check_decoded_size(len(paths) * math.prod(input_spec.shape), config.source)
    return _collapse_gray_channels(
        read_image_files(entries, input_spec, config, cache), config, like
    )


def convert_arrays(
    root: Path,
    arrays: list[SourceArray],
    config: DataConfig,
    like: DataInfo | None,
    read_log: ReadLog,
) -> Samples:
    """Preprocess labeled arrays, whose sample paths are given relative to `root`."""
    white_level = infer_array_white_level(arrays, config, like.pixel_max if like else None)
    paths: list[str] = []
    for array in arrays:
        array.values = convert_to_images(array, config, white_level)
        name = str(replace(array, path=array.path.relative_to(root))).replace("\\", "/")
        count, *shape = array.values.shape
        paths += [f"{name}#{row}" for row in range(count)]
        details = [f"{count:,} images of {'x'.join(map(str, shape))}", array.layout]
        read_log.notes.append(f"{name}: {', '.join(filter(None, details))}")

    sizes = {array.values.shape[1:3] for array in arrays}
    size = sizes.pop() if len(sizes) == 1 else None
    has_color = any(array.values.shape[3] > 1 for array in arrays)
    spec = like.input_spec if like else _choose_input_spec(config, size, has_color)
    check_decoded_size(len(paths) * math.prod(spec.shape), config.source)
    images = [image for array in arrays for image in array.values]
    shades = [classify_foreground(to_pil_image(image)) for image in images if image.shape[2] == 4]
    if spec.background is None and any(shades):
        spec = spec.model_copy(update={"background": choose_background(filter(None, shades))})
    samples = Samples(
        paths=paths,
        labels=[label for array in arrays for label in array.labels or []],
        splits=[split for array in arrays for split in array.splits or []],
        groups=[group for array in arrays for group in array.groups or [None] * len(array.values)],
        hashes=unpack_hashes([hash_content(image, config.split_seed) for image in images]),
        thumbnails=Thumbnails.from_images(
            images if config.groups == "auto" else [], spec.background
        ),
        images=concatenate_arrays([preprocess_images(array.values, spec) for array in arrays]),
        input_spec=spec,
        pixel_max=white_level,
    )
    return _collapse_gray_channels(samples, config, like)


def _choose_input_spec(
    config: DataConfig, native_size: tuple[int, ...] | None, has_color: bool
) -> InputSpec:
    style = "photo" if config.form == "auto" else config.form
    if config.size == "auto":
        is_small = native_size is not None and max(native_size) <= MAX_NATIVE_SIDE
        height, width = native_size if native_size and is_small else (DEFAULT_SIDE, DEFAULT_SIDE)
    else:
        height, width = (config.size,) * 2 if isinstance(config.size, int) else config.size
    is_rgb = has_color if config.color == "auto" else config.color == "rgb"
    return InputSpec(height=height, width=width, channels=3 if is_rgb else 1, style=style)


def _collapse_gray_channels(samples: Samples, config: DataConfig, like: DataInfo | None) -> Samples:
    # Grayscale images are often saved as RGB.
    is_candidate = not like and config.color == "auto" and samples.input_spec.channels == 3
    if not is_candidate or any((image != image[..., :1]).any() for image in samples.images):
        return samples
    spec = samples.input_spec.model_copy(update={"channels": 1})
    return replace(samples, images=concatenate_arrays([samples.images[..., :1]]), input_spec=spec)
