"""Temporary projects, operated through real git and dvc subprocesses."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from benchmarks.harness import edit_params
from thimble.project.init import create_project

ROOT = Path(__file__).parents[2]
SHORT_TRAINING = {
    "epochs": 3,
    "batch_size": 64,
    "lr": 0.03,
    "optimizer": "muon",
    "min_epoch_images": 0,
}
PARAMS = {
    "seed": 0,
    "data": {"source": "datasets/digits.yaml"},
    "hardware": {"device": "cpu", "precision": "float32", "threads": 1},
    "models": {
        "mlp": {"kind": "mlp", "hidden": [32], **SHORT_TRAINING},
        "cnn": {"kind": "cnn", "layers": [16, "pool"], "hidden": [32], **SHORT_TRAINING},
    },
}


@dataclass(frozen=True)
class Project:
    path: Path

    @classmethod
    def create_checkout(cls, path):
        """Create a project laid out like this repository, with the library in src/."""
        path.mkdir(exist_ok=True)
        for name in ("src", "stages", "templates", "datasets", "recipes", "examples", ".github"):
            shutil.copytree(ROOT / name, path / name, ignore=shutil.ignore_patterns("__pycache__"))
        for file in [*filter(Path.is_file, ROOT.iterdir()), ROOT / ".dvc/config"]:
            if file.name not in ("dvc.lock", ".git"):
                (path / file.relative_to(ROOT)).parent.mkdir(exist_ok=True)
                shutil.copy(file, path / file.relative_to(ROOT))
        (path / "params.yaml").write_text(yaml.dump(PARAMS, sort_keys=False))
        (path / "floors.yaml").write_text("")
        cls(path).run("git", "init", "-q", "-b", "main")
        return cls(path)

    @classmethod
    def create_with_init(cls, path, data="digits", models=("mlp",)):
        """Create a project as `thimble init` does, with the named `models` of PARAMS."""
        create_project(path, recipe="default", data=str(data))
        model_params = {name: PARAMS["models"][name] for name in models}
        cls(path).set_params({"models": model_params, "hardware": PARAMS["hardware"]})
        return cls(path)

    def __truediv__(self, name):
        return self.path / name

    def copy(self, path):
        return Project(shutil.copytree(self.path, path))

    def clone(self, path, *options):
        self.run("git", "clone", "-q", *options, ".", path)
        return Project(path)

    def start(self, *command, **options):
        """Start `command` in its own process group, as a shell does."""
        return subprocess.Popen(
            list(map(str, command)),
            cwd=self.path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            **options,
        )

    def run(self, *command, fails=False, **options):
        """Run `command`, assert that it fails only if `fails`, and return stdout and stderr."""
        process = self.start(*command, **options)
        output = process.communicate(timeout=600)[0]
        assert bool(process.returncode) == fails, output
        assert "Traceback" not in output, output
        return output

    def repro(self, *targets):
        """Return the stages that `dvc repro` ran, except `validate`, which any param triggers."""
        output = self.run("dvc", "repro", *targets)
        return set(re.findall("Running stage '(.*)'", output)) - {"validate"}

    def commit(self):
        self.run("git", "add", "-A")
        self.run("git", "commit", "-q", "-m", "A change")

    def set_params(self, changes):
        edit_params(self.path, changes)

    def append_text(self, name, text="# edited\n"):
        with (self / name).open("a") as file:
            file.write(text)

    def read_json(self, name):
        return json.loads((self / name).read_text())

    def read_outputs(self):
        """Return the bytes of dvc.lock, the model files and the reports, by relative path."""
        files = [self / "dvc.lock", *(self / "models").glob("*"), *(self / "reports").rglob("*.*")]
        return {str(path.relative_to(self.path)): path.read_bytes() for path in files}


def create_layered_venv(path):
    """Create a venv with this one's packages except Thimble; return its environment variables."""
    subprocess.run([sys.executable, "-m", "venv", path], check=True)
    (site_packages,) = path.glob("lib/python*/site-packages")
    (site_packages / "outer.pth").write_text(sysconfig.get_path("purelib"))
    (path / "bin/dvc").symlink_to(Path(sys.executable).with_name("dvc"))
    env = os.environ | {"PATH": f"{path / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    env.pop("PYTHONPATH", None)  # it could shadow the Thimble that is installed in the venv
    return env


@contextmanager
def run_server(project, *arguments):
    """Run `thimble serve`, and yield its loopback URL."""
    process = project.start("thimble", "serve", "--port", 0, *arguments)
    try:
        line = next(line for line in process.stdout if line.startswith(("Open", "error")))
        yield f"http://127.0.0.1:{re.search(':([0-9]+)/', line)[1]}"
    finally:
        process.terminate()
        assert "Traceback" not in process.communicate(timeout=30)[0]
