"""Inferring each image's split and class from its parent directories.

Each directory is a split, a wrapper around the entire dataset, or part of the class path. This rule
covers splits above or inside the class directories, repeated names such as `train/train`, and the
extra levels that extracting an archive creates.
"""

import filecmp
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from thimble.data.discovery.names import extract_content_tokens, infer_split
from thimble.data.discovery.scan import ReadLog
from thimble.errors import ThimbleError, format_list

UNLABELED_DIRECTORY_TOKENS = {(), ("unknown",), ("unlabeled",), ("unlabelled",), ("all",)}


@dataclass
class ImageEntry:
    path: Path  # relative to the source
    class_path: tuple[str, ...]  # parent directories, excluding splits and wrappers
    split: str | None
    is_outside_splits: bool = False  # under a sibling of the train directory that is not a split
    label: str | None = None
    group: str | None = None


def create_image_entries(image_paths: list[Path]) -> list[ImageEntry]:
    """Return an unlabeled entry for each relative path, with its class path and split."""
    directories = {path.parts[:-1] for path in image_paths}
    children: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for directory in directories:
        for depth, name in enumerate(directory):
            children[directory[:depth]].add(name)
    splits_by_parent = {
        parent: _find_split_directories(parent, children) for parent in list(children)
    }

    parsed = {}
    for directory in directories:
        class_path: list[str] = []
        split, is_outside_splits = None, False
        for depth, name in enumerate(directory):
            splits = splits_by_parent[directory[:depth]]
            if name in splits:
                split, is_outside_splits = splits[name], False
            elif class_path[-1:] != [name]:
                class_path.append(name)
                is_outside_splits |= "train" in splits.values()
        parsed[directory] = class_path, split, is_outside_splits
    # Strip wrapper directories: the prefix common to all class paths.
    class_paths = [parts for parts, _, is_outside in parsed.values() if not is_outside]
    while len({parts[0] for parts in class_paths if parts}) == 1 and max(map(len, class_paths)) > 1:
        for parts in class_paths:
            del parts[:1]
    fields = {directory: (tuple(parts), *rest) for directory, (parts, *rest) in parsed.items()}
    return [ImageEntry(path, *fields[path.parts[:-1]]) for path in image_paths]  # type: ignore[arg-type]


def _find_split_directories(
    parent: tuple[str, ...], children: dict[tuple[str, ...], set[str]]
) -> dict[str, str]:
    names = children[parent]
    candidates = {name: split for name in names if (split := infer_split(name))}

    # A split keyword is not sufficient: `train` next to `bus` is a class, and so is `test tube`.
    def is_split(name: str) -> bool:
        is_paired = any(
            extract_content_tokens(other) == extract_content_tokens(name)
            and candidates[other] != candidates[name]
            for other in candidates
        )
        is_only_child, has_subdirectories = len(names) == 1, bool(children.get((*parent, name)))
        repeats_parent = is_only_child and parent[-1:] == (name,)
        is_keyword_only = not extract_content_tokens(name) and (
            candidates[name] != "train" or is_only_child or has_subdirectories
        )
        return is_paired or is_keyword_only or repeats_parent

    return {name: split for name, split in candidates.items() if is_split(name)}


def has_class_directories(entries: list[ImageEntry]) -> bool:
    """Return whether the entries have at least two distinct class paths."""
    return (
        len(
            {
                entry.class_path
                for entry in entries
                if entry.class_path and not entry.is_outside_splits
            }
        )
        > 1
    )


def assign_directory_labels(
    source: Path, entries: list[ImageEntry], setting: str, read_log: ReadLog
) -> list[ImageEntry]:
    """Label the entries by class directory, and return those that have one.

    Raises:
        ThimbleError: Class directories are nested and `setting` (`data.class_folder`) is `auto`, or
            a directory outside the splits contains their classes.
    """
    entries = _filter_entries_with_class(source, entries, read_log)
    class_paths = {entry.class_path for entry in entries}
    top_names, leaf_names = ({parts[level] for parts in class_paths} for level in (0, -1))
    if setting == "auto" and len(class_paths) > len(top_names):
        _reject_nested_copy(source, entries)
        nested = sorted("/".join(parts) for parts in class_paths if len(parts) > 1)
        raise ThimbleError(
            f"the class directories in {source} have subdirectories. Set data.class_folder to "
            f"`top` for {len(top_names)} classes, such as {min(top_names)}, or to `leaf` for "
            f"{len(leaf_names)}, such as {min(leaf_names - top_names or leaf_names)}. Move out any "
            f"that are not training images, such as masks:{format_list(nested, 6)}"
        )
    read_log.resolved["class_folder"] = "leaf" if setting == "leaf" else "top"
    level = -1 if setting == "leaf" else 0
    for entry in entries:
        entry.label = unicodedata.normalize("NFC", entry.class_path[level])  # macOS uses NFD
    if entries:
        read_log.notes.append(
            f"{len(entries):,} images in class directories, such as {entries[0].path.as_posix()}"
        )
    if setting == "leaf" and len(leaf_names) < len(class_paths):
        read_log.notes.append("subdirectories with the same name are merged into one class")
    return entries


def _filter_entries_with_class(
    source: Path, entries: list[ImageEntry], read_log: ReadLog
) -> list[ImageEntry]:
    train_classes = {
        entry.class_path[0]
        for entry in entries
        if entry.class_path and entry.split in ("train", None) and not entry.is_outside_splits
    }
    is_unlabeled = {}  # by class path: a competition's test/ may have one directory, like images/
    labeled_entries = []
    for entry in entries:
        class_path = entry.class_path
        if class_path not in is_unlabeled:
            is_unlabeled[class_path] = not class_path or (
                class_path[-1] not in train_classes
                and len(class_path) == 1
                and extract_content_tokens(class_path[0]) in UNLABELED_DIRECTORY_TOKENS
                and not class_path[0].isdigit()
            )
        if entry.is_outside_splits and train_classes & set(class_path[1:]):
            raise ThimbleError(
                f"{source / entry.path.parent} is outside the split directories but has their "
                "classes; move it into train, val or test, or out of data.source"
            )
        if entry.is_outside_splits:
            read_log.record_skipped("outside train, val and test", [entry.path])
        elif is_unlabeled[class_path]:
            reason = (
                "unlabeled test set, for `thimble predict`"
                if entry.split == "test"
                else "not in a class directory"
            )
            read_log.record_skipped(reason, [entry.path])
        else:
            labeled_entries.append(entry)
    return labeled_entries


def _reject_nested_copy(source: Path, entries: list[ImageEntry]) -> None:
    # A copy of the dataset inside itself would otherwise be reported as a nested class directory.
    first_images = {entry.class_path: entry.path for entry in reversed(entries)}
    for class_path, path in first_images.items():
        original = first_images.get(class_path[-1:]) if len(class_path) > 1 else None
        if original and filecmp.cmp(source / path, source / original, shallow=False):
            raise ThimbleError(
                f"the same images are in two classes, {class_path[-1]} and {class_path[0]}, such "
                f"as {original} and {path}; move the copy out of {source}"
            )
