"""Pairing a source's image arrays with their label and group arrays, and inferring their splits."""

import filecmp
import re
from collections import defaultdict
from pathlib import Path

from thimble.data.config import ReadOptions
from thimble.data.discovery.names import (
    LABEL_KEYWORDS,
    SPLIT_KEYWORDS,
    extract_content_tokens,
    infer_split,
    tokenize_name,
)
from thimble.data.discovery.scan import ReadLog
from thimble.data.discovery.table_layout import NotPixelTableError
from thimble.data.readers.array_files import (
    convert_to_label_names,
    get_array_stem,
    infer_array_role,
    read_arrays,
    read_label_list,
)
from thimble.data.readers.arrays import SourceArray
from thimble.errors import ThimbleError, format_list


def discover_labeled_arrays(
    root: Path, files: list[Path], options: ReadOptions, read_log: ReadLog
) -> list[SourceArray]:
    """Return the image arrays in `files`, with their labels, groups and splits set.

    `files` are relative to `root`. Unused files and arrays are recorded in `read_log`.

    Raises:
        ThimbleError: The files contain several datasets, or labels are missing or ambiguous.
    """
    arrays_by_split: dict[str | None, dict[str | None, list[SourceArray]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for file in _deduplicate_files(root, files, read_log):
        for array in _read_file(root, file, options, read_log, is_only_file=len(files) == 1):
            # A single file's name implies no split: mnist_test.csv may be the entire dataset.
            names = [
                array.key,
                *([get_array_stem(file), *file.parts[-2::-1]] if len(files) > 1 else []),
            ]
            split = next(filter(None, map(infer_split, names)), None)
            arrays_by_split[split][infer_array_role(array, options)].append(array)

    labeled: list[tuple[SourceArray, str | None]] = []
    unlabeled: list[tuple[SourceArray, str | None]] = []
    for split, arrays_by_role in arrays_by_split.items():
        image_arrays = arrays_by_role.pop("images", [])
        if (
            len(image_arrays) > 1
            and not arrays_by_role["labels"]
            and all(map(_is_single_class_file, image_arrays))
        ):
            for array in image_arrays:
                array.labels = [_infer_class_name(array)] * len(array.values)
        elif len({_get_dataset_key(array) for array in image_arrays}) > 1:
            raise ThimbleError(
                f"{root} contains several datasets. Set data.source to one of them, or add train, "
                f"val or test to their file names:{format_list(image_arrays)}"
            )
        for array in image_arrays:
            array.labels = array.labels or _pop_matching_labels(
                array, arrays_by_role["labels"], len(image_arrays)
            )
            array.groups = array.groups or _pop_matching_labels(
                array, arrays_by_role["groups"], len(image_arrays)
            )
            array.splits = array.splits or [split] * len(array.values)
            (labeled if array.labels else unlabeled).append((array, split))
        unused = (str(array) for arrays in arrays_by_role.values() for array in arrays)
        read_log.record_skipped("not an image array or its labels", unused)

    for array, split in unlabeled:
        if split != "test" or not labeled:
            raise ThimbleError(
                f"{array}: labels are missing, and training requires them. Add a `label` column "
                "or a labels array; `thimble predict` accepts the file without labels"
            )
        read_log.record_skipped("unlabeled test set, for `thimble predict`", [array])
    return [array for array, _ in labeled]


def _deduplicate_files(root: Path, files: list[Path], read_log: ReadLog) -> list[Path]:
    # Extraction can leave a file next to its .gz, or a copy in a directory of the same name.
    unique_by_name: dict[str, list[Path]] = defaultdict(list)
    for file in sorted(files, key=lambda file: (len(file.parts), file.suffix == ".gz")):
        same_name = unique_by_name[file.name.removesuffix(".gz").replace(".idx", "-idx")]
        if any(
            (file.suffix == ".gz" and other.parent == file.parent)
            or (
                infer_split(str(other)) == infer_split(str(file))
                and filecmp.cmp(root / other, root / file, shallow=False)
            )
            for other in same_name
        ):
            read_log.record_skipped("duplicate file", [file])
        else:
            same_name.append(file)
    return [file for file in files if any(file in paths for paths in unique_by_name.values())]


def _read_file(
    root: Path, file: Path, options: ReadOptions, read_log: ReadLog, is_only_file: bool
) -> list[SourceArray]:
    try:
        return read_arrays(root / file, options)
    except NotPixelTableError:
        if is_only_file:
            raise
    if LABEL_KEYWORDS & set(tokenize_name(file.name)) and (labels := read_label_list(root / file)):
        return [labels]
    read_log.record_skipped("not a pixel table", [file])
    return []


def _is_single_class_file(array: SourceArray) -> bool:
    # `bolt.npy` and `7.npy` are named after a class; `x_1.npy` is a shard.
    stem = get_array_stem(array.path)
    is_shard = bool(tokenize_name(stem)) and set(extract_content_tokens(stem)) <= {
        "part",
        "batch",
        "shard",
        "chunk",
    }
    return not array.labels and array.key in ("", "arr_0") and not is_shard


def _infer_class_name(array: SourceArray) -> str:
    tokens = re.split(r"([-_ .])", get_array_stem(array.path))
    return "".join(token for token in tokens if token.lower() not in SPLIT_KEYWORDS).strip("-_ .")


def _get_dataset_key(array: SourceArray) -> tuple[str, ...]:
    # Tokens exclude digits, so the numbered shards of a dataset have the same key.
    return (*tokenize_name(get_array_stem(array.path)), array.key)


def _pop_matching_labels(
    images: SourceArray, candidates: list[SourceArray], image_array_count: int
) -> list[str] | None:
    """Remove the label or group array for `images` from `candidates`, and return its values.

    A candidate matches if it is in the same file or, failing that, has the same shard number.
    """

    def extract_numbers(array: SourceArray) -> list[str]:
        return re.findall(r"\d+", f"{array.path.parent}/{get_array_stem(array.path)}")

    matches = [array for array in candidates if array.path == images.path] or [
        array
        for array in candidates
        if image_array_count == 1 or extract_numbers(array) == extract_numbers(images)
    ]
    if len(matches) > 1:
        same_length = [array for array in matches if len(array.values) == len(images.values)]
        matches = same_length or matches[:1]
    if len(matches) > 1:
        raise ThimbleError(f"several arrays match {images}; keep only one:{format_list(matches)}")
    if not matches:
        return None
    candidates[:] = [array for array in candidates if array is not matches[0]]
    labels = convert_to_label_names(matches[0])
    if len(labels) != len(images.values):
        raise ThimbleError(
            f"{images} has {len(images.values):,} images and {len(labels):,} labels in "
            f"{matches[0]}; provide one label per image"
        )
    return labels
