"""Selecting the label source for image files: class directories or a label table."""

from pathlib import Path

from thimble.core.text import get_natural_sort_key
from thimble.data.config import DataConfig
from thimble.data.discovery import label_table
from thimble.data.discovery.directory_layout import (
    ImageEntry,
    assign_directory_labels,
    create_image_entries,
    has_class_directories,
)
from thimble.data.discovery.names import infer_split, tokenize_name
from thimble.data.discovery.scan import ReadLog
from thimble.data.images.decode import is_image_file
from thimble.errors import ThimbleError, format_list

MAX_LABEL_TABLES = 50  # above this, .txt files are per-image annotations, as in detection datasets


def discover_labeled_images(
    files: list[Path], config: DataConfig, read_log: ReadLog
) -> list[ImageEntry]:
    """Return an entry for each image in `files` that a class directory or a table labels.

    `files` are relative to `config.source`. Unused files are recorded in `read_log`.

    Raises:
        ThimbleError: The label source is ambiguous, or a table conflicts with the directories.
    """
    # Sort by file name, not by path, so that numbered files keep their order across classes.
    entries = create_image_entries(
        sorted(filter(is_image_file, files), key=lambda path: get_natural_sort_key(path.name))
    )
    table_paths = _apply_label_tables(files, entries, config, read_log) if entries else []
    if table_paths and config.labels == "auto" and has_class_directories(entries):
        _check_labels_match_directories(entries, table_paths, config)
        entries = assign_directory_labels(config.source, entries, config.class_folder, read_log)
    elif table_paths:
        read_log.resolved["labels"] = "a table"
        for entry in (entry for entry in entries if entry.label is None):
            reason = (
                "unlabeled test set, for `thimble predict`"
                if entry.split == "test"
                else "no label in the label table"
            )
            read_log.record_skipped(reason, [entry.path])
        entries = [entry for entry in entries if entry.label is not None]
    else:
        entries = assign_directory_labels(config.source, entries, config.class_folder, read_log)
    read_log.record_skipped(
        "not an image file",
        (file for file in files if not is_image_file(file) and file not in table_paths),
    )
    return entries


def _apply_label_tables(
    files: list[Path], entries: list[ImageEntry], config: DataConfig, read_log: ReadLog
) -> list[Path]:
    """Update `entries` from the label tables in `files`, and return the paths of those used."""
    if config.labels == "none":
        return []
    image_index, is_explicit = label_table.ImageNameIndex(entries), config.labels != "auto"
    tables = []
    for file in _find_candidate_tables(files, config):
        try:
            table = label_table.read_label_table(config.source, file, image_index)
        except ThimbleError:
            if is_explicit or file.suffix.lower() != ".txt":  # a README may be in any encoding
                raise
            continue
        if table is None and is_explicit:
            raise ThimbleError(
                f"data.labels is {config.labels!r}, but no column of {config.source / file} "
                "matches the image file names; add such a column, or select another table"
            )
        tables += [table] if table else []

    splits = [infer_split(table.path.as_posix()) for table in tables]
    if len(tables) > 1 and not is_explicit and (None in splits or len(set(splits)) < len(splits)):
        raise ThimbleError(
            f"several tables list the images in {config.source}. Set data.labels to one of them, "
            "to a glob pattern such as '*.csv', or to `none` to use the directory names:"
            f"{format_list([table.path for table in tables])}"
        )
    table_paths = []
    for table in tables:
        try:
            if label_table.assign_table_labels(
                table, image_index, config, read_log, len(tables) == 1
            ):
                table_paths.append(table.path)
        except label_table.AmbiguousLabelColumnError as error:
            if is_explicit or not has_class_directories(entries):
                raise
            raise ThimbleError(
                f"{error}\nOr set data.labels to `none` to use the directory names"
            ) from error
    return table_paths


def _find_candidate_tables(files: list[Path], config: DataConfig) -> list[Path]:
    if config.labels != "auto":
        expected_paths = (config.source / config.labels).resolve(), Path(config.labels).resolve()
        candidates = [file for file in files if not is_image_file(file)]
        matches = [
            file for file in candidates if (config.source / file).resolve() in expected_paths
        ]
        if not (
            matches := matches
            or [file for file in candidates if config.labels and file.match(config.labels)]
        ):
            raise ThimbleError(
                f"data.labels is {config.labels!r}, which matches no table in {config.source}; "
                "set it to a path or glob pattern inside that directory"
            )
        return matches
    candidates = [
        file
        for file in files
        if label_table.LABEL_TABLE_NAME_PATTERN.fullmatch(file.name)
        # A competition's sample submission has placeholder labels.
        and "submission" not in tokenize_name(file.name)
    ]
    return (
        candidates
        if len(candidates) <= MAX_LABEL_TABLES
        else [file for file in candidates if file.suffix.lower() != ".txt"]
    )


def _check_labels_match_directories(
    entries: list[ImageEntry], table_paths: list[Path], config: DataConfig
) -> None:
    level = slice(1) if config.class_folder == "top" else slice(-1, None)
    pairs = {
        (entry.class_path[level], entry.label)
        for entry in entries
        if entry.label and entry.class_path
    }
    directories, labels = ({pair[index] for pair in pairs} for index in (0, 1))
    if not len(pairs) == len(directories) == len(labels):
        pattern = (
            table_paths[0].as_posix() if len(table_paths) == 1 else f"*{table_paths[0].suffix}"
        )
        raise ThimbleError(
            f"the image directories in {config.source} ({len(directories)}) do not map one-to-one "
            f"to the labels in {' and '.join(map(str, table_paths))} ({len(labels)}). Set "
            f"data.labels to {pattern!r} to use those labels, or to `none` to use the directory "
            "names"
        )
