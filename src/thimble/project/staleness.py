"""Finding where dvc.lock and reports/ are out of date with the code, params and data.

`dvc status` detects most of this. But on a fresh clone it also lists every absent data file, and
it cannot tell whether an absent output is the version that the next stage consumed.
"""

import os
from collections.abc import Iterator
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from thimble.core import paths
from thimble.core.config import parse_config
from thimble.core.directories import validate_file_names
from thimble.core.files import stringify_lists
from thimble.data.config import DataConfig
from thimble.errors import ThimbleError
from thimble.pipeline.pin import read_library_pins
from thimble.project.git import is_tracked
from thimble.project.revision import LOCK_FILE, Revision
from thimble.training.config import parse_run_config


class StaleStage(NamedTuple):
    stage: str
    cause: str
    is_output: bool = False  # the inputs are unchanged, so the predictions can still be compared


def find_stale_stages(workspace: Revision) -> list[StaleStage]:
    checks = _find_hash_mismatches, _find_changed_files, _find_param_mismatches
    return list(dict.fromkeys(item for check in checks for item in check(workspace)))


def _get_dvc_status(workspace: Revision) -> tuple[dict[str, Any], list[Path]]:
    """Return `dvc status`, and the outputs that are in DVC's cache instead of git."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    with TemporaryDirectory() as temporary, chdir(workspace.root):
        is_writable = os.access(".dvc", os.W_OK)
        # DVC writes lock files even to read, so a read-only checkout redirects them.
        overrides = {"tmp_dir": temporary, "_ignore": lambda self: None}
        repo_class = Repo if is_writable else type("ReadOnlyRepo", (Repo,), overrides)
        config = {} if is_writable else {"core": {"site_cache_dir": temporary}}
        try:
            with repo_class(config=config) as repo:
                cached_outputs = [Path(str(out)) for out in repo.index.outs if out.use_cache]
                return repo.status(), cached_outputs
        except (DvcException, UnicodeError) as error:
            validate_file_names(workspace.source)
            raise ThimbleError(f"DVC cannot read the pipeline: {error}") from error


def _find_changed_files(workspace: Revision) -> Iterator[StaleStage]:
    status, cached_outputs = _get_dvc_status(workspace)
    root = workspace.root

    def is_same_path(first: Path | str, second: Path | str) -> bool:
        return (root / first).resolve() == (root / second).resolve()

    def is_outside_git(stage: str, path: Path, state: str) -> bool:
        # A commit contains neither cached outputs nor private data, so these do not outdate it.
        if not any(is_same_path(path, dep.path) for dep in workspace.stages[stage].deps):
            return False
        if not is_same_path(path, workspace.source):
            return any(output.is_relative_to(path) for output in cached_outputs)
        is_absent_data = state == "deleted" and path.suffix.lower() not in (".yaml", ".yml")
        is_inside = (root / path).resolve().is_relative_to(root)
        return is_absent_data and not (is_inside and is_tracked(root, path))

    for stage, changes in status.items():
        if stage.endswith(".dvc"):
            continue  # data under `dvc add`; a stage that reads it reports the change itself
        if stage not in workspace.stages:
            yield StaleStage(stage, "has never run")
            continue
        for change in changes:
            if isinstance(change, str):
                yield from [] if change == "always changed" else [StaleStage(stage, change)]
                continue
            for path, state in change.get("changed deps", {}).items():
                if isinstance(state, dict):
                    yield from (StaleStage(stage, f"param {key} is {state[key]}") for key in state)
                elif not is_outside_git(stage, Path(path), state):
                    yield StaleStage(stage, f"its input {Path(path).as_posix()} is {state}")
            for path, state in change.get("changed outs", {}).items():
                if Path(path) not in cached_outputs:
                    yield StaleStage(stage, f"its output {Path(path).as_posix()} is {state}", True)


def _find_hash_mismatches(workspace: Revision) -> Iterator[StaleStage]:
    # Each dep must have the hash that its producer last recorded.
    stages = workspace.stages.items()
    producers = {out.path: (stage, out.md5) for stage, entry in stages for out in entry.outs}
    for stage, entry in stages:
        for dep in entry.deps:
            dvc_file = Path(f"{dep.path.rstrip('/')}.dvc")
            for output in workspace.read_yaml(dvc_file).get("outs", []):
                producers[dep.path] = (str(dvc_file), output.get("md5"))
            producer, checksum = producers.get(dep.path, (None, dep.md5))
            if checksum != dep.md5:
                yield StaleStage(stage, f"ran on another {dep.path} than {producer} last made")


def _find_param_mismatches(workspace: Revision) -> Iterator[StaleStage]:
    # The params in dvc.lock must equal those that each report recorded.
    def compare_params(
        stage: str, locked: dict[str, Any], recorded: dict[str, Any]
    ) -> list[StaleStage]:
        return [
            StaleStage(
                stage, f"ran with {key} {recorded[key]}, and {LOCK_FILE} says {value}; use --force"
            )
            for key, value in stringify_lists(locked).items()
            if value is not None and recorded.get(key, value) != value  # a run may fill in a null
        ]

    # The other two checks report a file that is missing, damaged or older than its model.
    with suppress(ValueError, KeyError, ThimbleError):
        data = parse_config(DataConfig, workspace.get_locked_params("preprocess")["data"], "data")
        recorded = workspace.read_json(paths.DATA_REPORT)["settings"]
        yield from compare_params("preprocess", data.dump_settings(), recorded)
    outdated = {item.stage for item in _find_hash_mismatches(workspace)}
    for model in (name for name in workspace.models if f"evaluate@{name}" not in outdated):
        with suppress(ValueError, KeyError, ThimbleError):
            params = workspace.get_locked_params(stage := f"train@{model}")
            config = parse_run_config(
                params | {"models": {model: params[f"models.{model}"]}}, model
            )
            record = workspace.read_json(paths.get_report_path("predictions", model))["model"]
            locked = config.dump_settings() | config.hardware.model_dump()
            yield from compare_params(stage, locked, record["settings"] | record["hardware"])
            for library, pin in read_library_pins(workspace.root).items():
                if (version := record["environment"].get(library, pin)).partition("+")[0] != pin:
                    cause = f"ran with {library} {version}, and the pin is {pin}; use --force"
                    yield StaleStage(stage, f"{cause} after `make setup`", is_output=True)
