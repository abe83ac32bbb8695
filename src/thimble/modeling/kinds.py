"""Finding a model kind's code by its name."""

import importlib
import sys
from functools import cache
from pathlib import Path
from types import ModuleType

from thimble.core.paths import find_project_root
from thimble.errors import ThimbleError, find_closest_match
from thimble.models import architecture


def list_builtin_kinds() -> dict[str, Path]:
    kinds = _list_kinds(Path(architecture.__file__).parent)
    return {name: path for name, path in kinds.items() if name != "architecture"}


def load_kind(kind: object, key: str) -> type[architecture.Architecture]:
    """Import only that kind's file, so that no model depends on another's code.

    Custom kinds come from the project around the working directory, never from a model file.
    `key` names the param in errors.
    """
    root = find_project_root()
    project_kinds = _list_kinds(root / "kinds") if root else {}
    if kind not in (names := sorted(list_builtin_kinds() | project_kinds)):
        raise ThimbleError(
            f"{key} is {kind!r}, which is not one of {', '.join(names)}; did you mean "
            f"{find_closest_match(str(kind), names)}? A custom kind must be in the kinds/ of the "
            "project that you are in"
        )
    module = (
        _execute_module(project_kinds[kind], project_kinds[kind].read_bytes())
        if kind in project_kinds
        else importlib.import_module(f"thimble.models.{kind}")
    )
    config = getattr(module, "Config", None)
    if not (isinstance(config, type) and issubclass(config, architecture.Architecture)):
        raise ThimbleError(f"{module.__file__} needs a subclass of Architecture called Config")
    return config


def _list_kinds(directory: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted(directory.glob("[!_.]*.py"))}


@cache
def _execute_module(path: Path, code: bytes) -> ModuleType:
    module = sys.modules[f"kinds.{path.stem}"] = ModuleType(f"kinds.{path.stem}")
    module.__file__ = str(path)
    exec(compile(code, path, "exec"), vars(module))  # an import could load a stale .pyc
    return module
