"""Creating temporary projects, timing one process at a time, and printing tables."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import yaml

from thimble.core import paths
from thimble.core.text import format_markdown_table

SCRIPT_DIRECTORY = Path(__file__).parent
SEEDS = [401, 402, 403, 404, 405]  # none was used in tuning


@dataclass(frozen=True)
class Measurement:
    wall_seconds: float
    peak_bytes: int
    stdout: str

    @property
    def result(self):
        """The JSON value on the last line of `stdout`."""
        return json.loads(self.stdout.splitlines()[-1])


def run_command(directory, *command):
    """Run `command` in `directory` and return its Measurement. Exit if the command fails."""
    arguments = [sys.executable, SCRIPT_DIRECTORY / "measure_command.py", *map(str, command)]
    process = subprocess.run(arguments, cwd=directory, capture_output=True, text=True, check=False)
    if process.returncode:
        sys.exit(
            f"{command} exited with status {process.returncode}:\n{process.stdout}{process.stderr}"
        )
    return Measurement(*json.loads(process.stderr.splitlines()[-1]), process.stdout)


def run_python(directory, *arguments):
    return run_command(directory, sys.executable, *arguments)


def run_script(directory, script_name, *arguments):
    """Run a script of this package in a new process, and return its Measurement."""
    return run_python(directory, SCRIPT_DIRECTORY / script_name, *arguments)


def run_repro(project, *arguments):
    """Run `dvc repro` in `project`, and return its wall time in seconds."""
    return run_command(project, "dvc", "repro", *arguments).wall_seconds


def edit_params(project, changes):
    """Update the project's params.yaml. `changes` maps dotted keys to values; None deletes."""
    params_path = project / paths.PARAMS_FILE
    params = yaml.safe_load(params_path.read_text())
    for dotted_key, value in changes.items():
        *parent_keys, key = dotted_key.split(".")
        block = params
        for parent_key in parent_keys:
            block = block[parent_key]
        block[key] = value
        if value is None:
            del block[key]
    params_path.write_text(yaml.safe_dump(params, sort_keys=False))


def read_report(project, kind, model_name):
    """Return the content of reports/<kind>/<model_name>.json."""
    return json.loads((project / paths.get_report_path(kind, model_name)).read_text())


def format_mean_and_range(fractions, decimals=2):
    """Return "mean (minimum to maximum)", in percent."""
    values = (f"{100 * statistic(fractions):.{decimals}f}" for statistic in (mean, min, max))
    return "{} ({} to {})".format(*values)


def log_progress(message):
    print(message, file=sys.stderr, flush=True)


def print_table(title, header, rows):
    print(f"\n### {title}\n\n{format_markdown_table([header, *rows])}", flush=True)


def find_photo_sets():
    """Return each `NAME-photos` directory in $PHOTOS, by name. docs/results.md has the sources."""
    root = os.environ.get("PHOTOS", "")
    directories = sorted(Path(root).resolve().glob("*-photos"), reverse=True)
    if not directories:
        sys.exit(
            f"PHOTOS is {root!r}, which has no NAME-photos directory; set it to the parent of "
            "waste-photos/ and the other photo sets"
        )
    return {directory.name.removesuffix("-photos"): directory for directory in directories}


class Workspace:
    """A temporary directory of projects. Trained projects are shared between benchmarks."""

    def __init__(self, directory):
        self.directory = directory
        self.default_projects = {}  # by built-in data set name
        self._photo_projects = {}  # by (photo set name, recipe)

    def create_project(self, recipe=None, data=None):
        """Return the path of a new project, with no outputs and an empty DVC cache."""
        project = Path(tempfile.mkdtemp(dir=self.directory))
        options = [*(["--recipe", recipe] if recipe else []), *(["--data", data] if data else [])]
        run_command(self.directory, "thimble", "init", project, *options)
        return project

    def create_preprocessed_project(self, recipe=None, data=None):
        project = self.create_project(recipe, data)
        run_repro(project, "preprocess")
        return project

    def get_photo_project(self, name, recipe="photos"):
        """Return a project trained on a photo set, and the seconds of its first `dvc repro`."""
        if (name, recipe) not in self._photo_projects:
            log_progress(f"{recipe} on {name}")
            project = self.create_project(recipe, find_photo_sets()[name])
            edit_params(project, {"data.class_folder": "leaf", "seed": SEEDS[0]})
            self._photo_projects[name, recipe] = project, run_repro(project)
        return self._photo_projects[name, recipe]

    def get_default_project(self, name):
        """Return a project in which the default pipeline has run on a built-in data set."""
        if name not in self.default_projects:
            log_progress(f"default pipeline on {name}")
            self.default_projects[name] = self.create_project(data=name)
            run_repro(self.default_projects[name])
        return self.default_projects[name]
