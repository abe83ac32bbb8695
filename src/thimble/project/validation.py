"""Checks on data.source that must pass before DVC hashes it."""

import os
from pathlib import Path

from thimble.core.config import parse_config
from thimble.core.directories import validate_file_names
from thimble.data.config import DataConfig
from thimble.data.download.manifest import read_manifest
from thimble.errors import ThimbleError
from thimble.project.git import add_to_gitignore


def validate_source(data_params: object) -> None:
    """Validate the `data` block of the current project, and git-ignore data inside it."""
    source = parse_config(DataConfig, data_params, "data").source
    if cause := _find_source_error(source):
        raise ThimbleError(f"data.source is {str(source)!r}: {cause}")
    if read_manifest(source) is None:
        add_to_gitignore(Path(), source)
        validate_file_names(source)


def _find_source_error(source: Path) -> str | None:
    if Path.cwd().is_relative_to(source.resolve()):
        return "it contains the project itself; move the data into its own directory"
    if source.exists():
        return None
    if (os.environ.get("DVC_ROOT", "") / source).exists():
        return (
            "a queued or --temp experiment runs in a copy of the project, where this relative "
            "path does not resolve. Omit --queue and --temp, or track the data with `dvc add`"
        )
    return (
        "no such file or directory. Use an absolute path or one relative to the project root, "
        "such as datasets/digits.yaml, or `dvc pull` the data"
    )
