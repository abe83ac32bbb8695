"""Running a stage so that what DVC records about it is true.

DVC hashes a stage's params and deps after the stage ends, so it would attribute the result to an
edit made during the run. A stage therefore watches its inputs, and fails if they change.

This module imports only the standard library at the top, and stage scripts import the rest inside
`main`: `run_stage` must check the environment and tune the process first.
"""

import hashlib
import importlib.util
import os
import re
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from thimble.core.directories import get_file_signature, walk_files
from thimble.core.paths import BUILD, CACHE, PARAMS_FILE, PIPELINE_FILE
from thimble.errors import ThimbleError, format_list
from thimble.pipeline.pin import verify_pinned_build, warn_about_unpinned_libraries
from thimble.pipeline.process import run_program, tune_process


class Stage:
    """A snapshot of the params and deps that dvc.yaml declares for one stage."""

    def __init__(self, name: str, model_name: str = "") -> None:
        started_ns = time.time_ns() - time.process_time_ns()
        self.params, self.model_name = _read_yaml(PARAMS_FILE), model_name
        # A queued experiment runs in a copy of the project, and shares the original's cache.
        self.cache_directory = os.environ.get("DVC_ROOT", "") / CACHE
        definition = _read_yaml(PIPELINE_FILE)["stages"][name]
        definition = definition.get("do", definition)
        self._deps = list(map(self._interpolate, definition["deps"]))
        self._param_keys = list(map(self._interpolate, definition.get("params", [])))
        self._signatures = self._get_signatures()
        # A file saved since the process started may have been imported in its earlier state.
        startup = range(started_ns, time.time_ns())
        self._edited = {
            path for path, signature in self._signatures if signature and signature[0] in startup
        }

    def verify_inputs(self) -> None:
        """Raise ThimbleError if a declared param or dep has changed since the stage started."""
        params = _read_yaml(PARAMS_FILE)
        changed = [
            f"{key or 'a setting'} in {PARAMS_FILE}"
            for key in self._param_keys
            if repr(_get_nested(params, key)) != repr(_get_nested(self.params, key))
        ]
        modified_files = {path for path, _ in self._get_signatures() ^ self._signatures}
        if changed := changed + sorted(self._edited | modified_files):
            raise ThimbleError(
                "these changed while the stage ran, so nothing is recorded; run `dvc repro` "
                f"again:{format_list(changed, 10)}"
            )

    def compute_code_hash(self) -> str:
        """Return a checksum of the stage's deps outside build/: its code and version pins."""
        files = sorted(Path(path) for path, _ in self._signatures)
        contents = (file.read_bytes() for file in files if not file.is_relative_to(BUILD))
        return hashlib.sha256(b"\0".join(contents)).hexdigest()

    def _interpolate(self, entry: str | dict[str, Any]) -> str:
        # A dict declares a whole params file, which becomes the empty key.
        variables = self.params | {
            "key": self.model_name,
            "item": _get_nested(self.params, f"models.{self.model_name}"),
        }
        template = entry if isinstance(entry, str) else ""
        return re.sub(r"\${(.*?)}", lambda match: str(_get_nested(variables, match[1])), template)

    def _get_signatures(self) -> set[tuple[str, tuple[int, ...]]]:
        return {(file, get_file_signature(file)) for dep in self._deps for file in walk_files(dep)}


def _read_yaml(path: Path) -> dict[str, Any]:
    from thimble.core.config import read_yaml

    return read_yaml(path)


def _get_nested(values: Any, dotted_key: str) -> Any:
    for key in filter(None, dotted_key.split(".")):
        values = values.get(key) if isinstance(values, dict) else None
    return values


def run_stage(name: str, main: Callable[[Stage], None], model_name: str = "") -> None:
    """Run `main` as the stage `name` of dvc.yaml. `model_name` is the key of a `foreach` stage."""

    def run_with_input_watch() -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        if importlib.util.find_spec("safetensors") is None:
            raise ThimbleError(
                f"{sys.executable} lacks Thimble's libraries; activate .venv, or run `make`"
            )
        verify_pinned_build()
        warn_about_unpinned_libraries()
        tune_process()
        if BUILD.is_dir():  # the system's temporary directory may be a RAM disk
            os.environ.setdefault("THIMBLE_TMPDIR", str(BUILD.resolve()))
        stage = Stage(name, model_name)
        main(stage)
        stage.verify_inputs()

    run_program(run_with_input_watch)
