"""Projects that earlier releases made, moved to this one by the documented steps."""

import os
import re

import pytest

from tests.helpers.projects import PARAMS, ROOT, Project
from tests.helpers.samples import write_photos
from thimble.core.files import read_csv, write_csv

pytestmark = pytest.mark.slow


def init_with_release(commit, tmp_path, data):
    """Return a project that the release made, and the environment that runs that release."""
    release, project = Project(ROOT).clone(tmp_path / "release"), Project(tmp_path / "project")
    release.run("git", "checkout", "-q", commit)
    environment = os.environ | {"PYTHONPATH": str(release / "src")}
    main = "from thimble.commands.cli import main; main()"
    release.run("python", "-c", main, "init", project.path, "--data", data, env=environment)
    project.set_params({"models": PARAMS["models"], "hardware": PARAMS["hardware"]})
    return project, environment


def test_changelog_steps_move_a_0_1_project_and_keep_user_files(tmp_path):
    project, _ = init_with_release("74329bd", tmp_path, "digits")
    user_files = ["docs/notes.md", "stages/mine.py", "src/mine.py", "tests/test_mine.py"]
    user_files += ["recipes/mine.yaml", "templates/mine.json", ".github/workflows/mine.yml"]
    for name in user_files:
        project.append_text(name)
    project.repro()
    project.commit()
    project.run("thimble", "predict", "models/cnn.safetensors", "build/raw/digits.csv")

    (steps,) = re.findall(r"(?s)```bash\n(.*?)```", (ROOT / "CHANGELOG.md").read_text())
    project.run("bash", "-ec", steps)
    assert all((project / name).exists() for name in user_files)
    directories = "src", "tests", "docs", "recipes", "benchmarks", "examples"
    assert set(project.run("git", "ls-files", *directories).split()) <= set(user_files)
    assert "current" in project.run("thimble", "check")
    assert "From HEAD to workspace" in project.run("thimble", "compare", "HEAD")


def test_0_2_project_keeps_its_model_corrections_and_reports(tmp_path):
    photos = write_photos(tmp_path / "photos", 90, size=(60, 48))
    project, environment = init_with_release("eba688b", tmp_path, photos)
    project.run("dvc", "repro", "preprocess", env=environment)
    relabeled, *_, dropped = read_csv(project / "build/samples.csv")
    new_label = "b" if relabeled["label"] == "a" else "a"
    corrections = [
        {"id": relabeled["id"], "label": new_label},
        {"id": dropped["id"], "label": "drop"},
    ]
    write_csv(project / "corrections.csv", corrections)
    project.run("dvc", "repro", env=environment)
    project.commit()
    before = project.read_outputs()

    project.run("thimble", "upgrade")
    output = project.run("thimble", "predict", "models/cnn.safetensors", photos / "a", "--json")
    assert output.count('"blank": false') == 30
    project.repro()
    labels = {row["id"]: row["label"] for row in read_csv(project / "build/samples.csv")}
    assert labels[relabeled["id"]] == new_label and dropped["id"] not in labels
    after = project.read_outputs()
    for name in (name for name in before if name.endswith((".safetensors", ".json"))):
        assert after[name] == before[name], name
    assert "within noise" in project.run("thimble", "compare", "HEAD")
    assert "current" in project.run("thimble", "check")
