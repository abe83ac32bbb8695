"""Images and file names stay on the user's machine."""

import json

import numpy as np
import pytest
from PIL import Image

from tests.helpers.projects import Project
from tests.helpers.samples import create_bar_images, create_table_rows, format_csv, write_photos
from thimble.core.files import read_csv
from thimble.dataset import Dataset
from thimble.errors import ThimbleError
from thimble.project.git import add_to_gitignore
from thimble.project.validation import validate_source

CHART_NAMES = {"loss", "accuracy", "class-accuracy", "reliability", "confusion-cnn"}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    path = tmp_path_factory.mktemp("private") / "project"
    write_photos(path / "photos", 90, "secret-{}.jpg")
    (path / "photos/secret-notes.txt").write_text("skipped")
    project = Project.create_with_init(path, path / "photos", models=["cnn"])
    project.run("dvc", "remote", "add", "-d", "team", "../remote")
    project.repro()
    project.commit()
    return project


def test_git_and_remote_contain_no_images_or_file_names(project):
    project.run("dvc", "push", "--run-cache")
    tracked = [project / name for name in project.run("git", "ls-files").splitlines()]
    pushed = [path for path in (project / "../remote").rglob("*") if path.is_file()]
    assert (project / "models/cnn.safetensors").read_bytes() in [
        path.read_bytes() for path in pushed
    ]
    assert {path.stem for path in tracked if path.suffix in (".png", ".jpg")} == CHART_NAMES

    splits = Dataset.load(project / "build/dataset.safetensors").splits.values()
    assert len(splits) == 3
    private_markers = [b"secret", b"data:image", b"\xff\xd8\xff\xe0"]
    private_markers += [split.images[0, 9].tobytes() for split in splits]
    for path in [*tracked, *pushed]:
        content = path.read_bytes()
        assert not any(marker in content for marker in private_markers), path
        assert str(project.path.parent).encode() not in content, path
        assert path in tracked or not content.startswith(b"\x89PNG")


def test_predict_matches_evaluate_on_photos(project, run_cli):
    predictions = project.read_json("reports/predictions/cnn.json")
    result = run_cli("predict", "models/cnn.safetensors", "photos", "--json", cwd=project.path)
    rows = {row["path"]: row for row in json.loads(result.out)}
    samples = read_csv(project / "build/samples.csv")
    test_rows = [rows[f"photos/{row['path']}"] for row in samples if row["split"] == "test"]
    assert [row["label"] for row in test_rows] == [
        predictions["classes"][index] for index in predictions["predicted"]
    ]
    assert [row["confidence"] for row in test_rows] == pytest.approx(
        predictions["confidence"], abs=2e-4
    )


@pytest.mark.parametrize("name", ["my [best] pics ", "data/#1*.npz"])
def test_add_to_gitignore_escapes_name_and_is_idempotent(cloned_project, name):
    (cloned_project / name).parent.mkdir(exist_ok=True)
    (cloned_project / name).write_text("pixels")
    for _ in range(2):
        add_to_gitignore(cloned_project.path, cloned_project / name)
    assert cloned_project.run("git", "status", "--porcelain") == " M .gitignore\n"
    assert cloned_project.run("git", "diff", "--numstat").startswith("2\t0")


def test_committed_crlf_table_passes_check_in_clone(tmp_path, run_cli):
    project = Project.create_with_init(tmp_path / "project")
    (project / "rows.csv").write_text(
        format_csv(create_table_rows(*create_bar_images())), newline="\r\n"
    )
    project.set_params({"data.source": "rows.csv"})
    project.commit()
    project.repro()
    project.commit()
    clone = project.clone(tmp_path / "clone", "--config", "core.autocrlf=input")
    assert (clone / "rows.csv").exists() and run_cli("check", cwd=clone.path).status == 0


def test_validate_source_lists_non_utf8_names(tmp_path):
    (tmp_path / "caf\udce9").mkdir()
    Image.fromarray(np.zeros((8, 8), np.uint8)).save(tmp_path / "caf\udce9/a.png")
    with pytest.raises(ThimbleError, match=r"(?s)rename them.*caf\\udce9$"):
        validate_source({"source": tmp_path})
