"""Reading a source's image files into samples with one input spec."""

from contextlib import suppress
from pathlib import Path

from thimble.core.cache import Cache
from thimble.core.memmap import allocate_array
from thimble.data.config import DataConfig
from thimble.data.discovery.directory_layout import ImageEntry
from thimble.data.images import decode
from thimble.data.images.levels import MAX_UNIT_FLOAT, choose_background, infer_white_level
from thimble.data.readers.parallel_decode import DecodedImage, decode_files
from thimble.data.samples import Samples, Thumbnails, unpack_hashes
from thimble.dataset import InputSpec
from thimble.errors import ThimbleError, format_list


def find_common_size(paths: list[Path], max_side: int) -> tuple[int, int] | None:
    """Return (height, width) if all images have that size and no side exceeds `max_side`."""
    sizes = set()
    for path in paths:
        with suppress(ThimbleError), decode.open_image(path) as image:  # decoding reports these
            sizes.add(decode.get_oriented_size(image))
        if len(sizes) > 1 or any(max(size) > max_side for size in sizes):
            return None
    return sizes.pop() if sizes else None


def has_color_image(paths: list[Path]) -> bool:
    for path in paths:
        with suppress(ThimbleError), decode.open_image(path) as image:
            if image.mode not in decode.GRAYSCALE_MODES:
                return True
    return False


def read_image_files(
    entries: list[ImageEntry], input_spec: InputSpec, config: DataConfig, cache: Cache | None
) -> Samples:
    """Decode the files, with one white level and one background for the whole data set."""
    paths = [config.source / entry.path for entry in entries]
    images = allocate_array((len(paths), *input_spec.shape))
    thumbnails, hashes = Thumbnails(len(paths)), [b""] * len(paths)
    level_dependent: dict[int, DecodedImage] = {}

    def decode_samples(indices: list[int], spec: InputSpec) -> None:
        selected = [paths[index] for index in indices]
        for position, result in decode_files(selected, spec, config.split_seed, cache):
            index = indices[position]
            images[index], hashes[index] = result.image, result.hashes
            if result.thumbnail is not None:
                thumbnails[index] = result.thumbnail
            if result.depends_on_levels:
                level_dependent[index] = result._replace(image=images[index])  # frees the copy

    decode_samples(list(range(len(paths))), input_spec)
    if (resolved_spec := _resolve_levels(input_spec, level_dependent, paths, config)) != input_spec:
        decode_samples(list(level_dependent), resolved_spec)
    return Samples(
        paths=[entry.path.as_posix() for entry in entries],
        labels=[entry.label or "" for entry in entries],
        splits=[entry.split for entry in entries],
        groups=[entry.group for entry in entries],
        hashes=unpack_hashes(hashes),
        thumbnails=thumbnails,
        images=images,
        input_spec=resolved_spec,
    )


def _resolve_levels(
    input_spec: InputSpec, decoded: dict[int, DecodedImage], paths: list[Path], config: DataConfig
) -> InputSpec:
    white_level, background = input_spec.white_level, input_spec.background
    maxima = {
        index: image.max_value for index, image in decoded.items() if image.max_value is not None
    }
    if maxima and white_level is None:
        white_level = (
            infer_white_level(
                max(maxima.values()), any(decoded[index].is_float for index in maxima)
            )
            if config.pixel_max == "auto"
            else config.pixel_max
        )
        if mismatches := [
            f"{paths[index]}: up to {maximum:g}"
            for index, maximum in maxima.items()
            if maximum > max(white_level, MAX_UNIT_FLOAT)
            or (decoded[index].is_float and 0 < maximum <= MAX_UNIT_FLOAT < white_level / 8)
        ]:
            raise ThimbleError(
                f"the white level of this data set is {white_level:g} (data.pixel_max), and these "
                f"images are on another scale; rescale them to match:{format_list(mismatches, 20)}"
            )
    shades = [image.foreground for image in decoded.values() if image.foreground]
    if shades and background is None:
        background = choose_background(shades)
    return input_spec.model_copy(update={"white_level": white_level, "background": background})
