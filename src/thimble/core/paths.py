"""Paths of a project's files, relative to its root. dvc.yaml declares the same paths."""

import os
from pathlib import Path

from thimble.errors import ThimbleError, find_closest_match

LIBRARY_DIRECTORY = Path(__file__).parents[1]

PARAMS_FILE = Path("params.yaml")
PIPELINE_FILE = Path("dvc.yaml")
CORRECTIONS = Path("corrections.csv")

BUILD = Path("build")  # not data/, where users keep images: DVC deletes outputs before a run
VALIDATED = BUILD / "validated"
RAW = BUILD / "raw"
DATASET = BUILD / "dataset.safetensors"
SAMPLES = BUILD / "samples.csv"
SKIPPED = BUILD / "set-aside.csv"
CACHE = BUILD / "cache"  # not a stage output, which DVC would delete before each run

REPORTS = Path("reports")
AUDIT = REPORTS / "audit.csv"
DATA_REPORT = REPORTS / "data.json"
FIGURES = REPORTS / "figures"
HTML_REPORT = REPORTS / "report.html"


def get_model_path(model_name: str) -> Path:
    return Path("models", f"{model_name}.safetensors")


def get_report_path(kind: str, model_name: str) -> Path:
    return REPORTS / kind / f"{model_name}.{'csv' if kind in ('history', 'mistakes') else 'json'}"


def get_checkpoint_path(model_name: str) -> Path:
    return BUILD / "resume" / f"{model_name}.safetensors"


def get_user_cache_directory() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("THIMBLE_CACHE") or user_cache_path("thimble"))


def get_template_directory() -> Path:
    """Return the directory with `recipes/` and `datasets/`: the checkout, or the wheel's copy."""
    parent = LIBRARY_DIRECTORY.resolve().parent
    is_checkout = parent.name == "src" and (parent.parent / PIPELINE_FILE).is_file()
    return parent.parent if is_checkout else parent / "thimble_project"


def list_templates(subdirectory: str) -> dict[str, Path]:
    """Return the bundled YAML files of `recipes` or `datasets`, by name."""
    files = sorted((get_template_directory() / subdirectory).glob("*.yaml"))
    return {path.stem: path for path in files}


def find_recipe(name: str, parameter: str) -> Path:
    """Return a bundled recipe's file. Raises ThimbleError, naming `parameter`, if there is none."""
    recipes = list_templates("recipes") | {"default": get_template_directory() / PARAMS_FILE}
    if name not in recipes:
        raise ThimbleError(
            f"{parameter} is {name!r}, which is not one of {', '.join(recipes)}; did you mean "
            f"{find_closest_match(name, recipes)}?"
        )
    return recipes[name]


def find_project_root(markers: tuple[Path, ...] = (PIPELINE_FILE, PARAMS_FILE)) -> Path | None:
    """Return the nearest directory, from the working directory up, that has all `markers`."""
    for directory in (Path.cwd(), *Path.cwd().parents):
        if all((directory / marker).is_file() for marker in markers):
            return directory
    return None
