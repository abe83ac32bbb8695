"""Creating a project that is pinned to the installed Thimble."""

import json
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from statistics import median

from thimble.core import paths
from thimble.core.config import parse_yaml
from thimble.core.directories import walk_files
from thimble.core.log import logger
from thimble.data.images.decode import is_image_file, open_image
from thimble.data.readers.source import MAX_NATIVE_SIDE
from thimble.errors import ThimbleError, find_closest_match, format_list
from thimble.pipeline.pin import PIN_FILE
from thimble.project.git import add_to_gitignore, run_git
from thimble.project.pinning import format_pin_file
from thimble.project.scaffold import create_managed_files, create_user_files


def create_project(directory: Path, recipe: str | None, data: str | None) -> None:
    """Write a project into `directory`. Raises ThimbleError instead of overwriting any file.

    `data` is a path or a built-in name. Without `recipe`, photos get `photos`.
    """
    if shutil.which("git") is None:
        raise ThimbleError("git is not installed, and a project needs it")
    source = _resolve_source(data, directory) if data else None
    is_photos = not recipe and source and _contains_photos((directory / source).resolve())
    recipe_file = paths.find_recipe(recipe or ("photos" if is_photos else "default"), "--recipe")
    text = re.sub(r"(?m)^# Use it with: .*\n", "", recipe_file.read_text("utf-8"))
    if source:
        quoted = json.dumps(source, ensure_ascii=False)
        text = re.sub(r"(?m)^(  source:) .*$", lambda match: f"{match[1]} {quoted}", text)
    params, managed = text.encode(errors="surrogateescape"), create_managed_files()
    files = managed | create_user_files(parse_yaml(params, recipe_file))
    files[str(paths.PARAMS_FILE)] = params

    _reject_existing_files(directory, [PIN_FILE, *map(Path, files)])
    for name, content in (files | {str(PIN_FILE): format_pin_file(managed).encode()}).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        with (directory / name).open("xb") as file:
            file.write(content)
    if not (directory / ".git").exists():
        run_git(directory, "init", "-q", "-b", "main")
    if source and source not in files:
        add_to_gitignore(directory, Path(source))
    if is_photos:
        logger.info(
            "These are photos, so this uses the photos recipe, which downloads 180 MB of "
            "weights once. `--recipe default` would train small networks from scratch."
        )


def _contains_photos(source: Path) -> bool:
    # As opposed to small images like MNIST's, or arrays with a few illustrations.
    files = sorted(filter(is_image_file, map(Path, walk_files(source))))
    sides = []
    for path in files[:: len(files) // 20 + 1]:
        with suppress(ThimbleError), open_image(path) as image:
            sides.append(max(image.size))
    is_illustration = len(files) < 20 and len({path.parent for path in files}) < 2
    return bool(sides) and not is_illustration and median(sides) > MAX_NATIVE_SIDE


def _resolve_source(data: str, directory: Path) -> str:
    # A built-in name takes precedence over a directory of that name, which is then ./name.
    if data in (builtin := paths.list_templates("datasets")):
        return f"datasets/{builtin[data].name}"
    if not Path(data).exists():
        raise ThimbleError(
            f"--data is {data!r}, which is not a file, a directory or one of {', '.join(builtin)}; "
            f"did you mean {find_closest_match(data, builtin)}?"
        )
    path, project = Path(data).resolve(), directory.resolve()
    if project.is_relative_to(path):
        raise ThimbleError(f"{directory} would be inside the data; create the project elsewhere")
    # A relative path keeps the home directory's name out of git.
    has_common_parent = path.parts[:2] == project.parts[:2]
    return (Path(os.path.relpath(path, project)) if has_common_parent else path).as_posix()


def _reject_existing_files(directory: Path, files: list[Path]) -> None:
    # DVC deletes a stage's outputs before running it, so those paths must be unused too.
    required = (
        directory / str(path) for path in (*files, "build", "models", "reports", "dvc.lock")
    )
    parents = {directory / parent for path in files for parent in path.parents}
    blocking_files = sorted(path for path in parents if path.exists() and not path.is_dir())
    if conflicts := [*filter(os.path.lexists, required), *blocking_files]:
        raise ThimbleError(
            "nothing was written; use a new directory, or move these:" + format_list(conflicts, 10)
        )
