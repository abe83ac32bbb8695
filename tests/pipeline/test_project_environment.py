"""Custom params and stages, library pins, and the messages of a project made by `thimble init`."""

import re
import shutil

import pytest
import torch

from tests.helpers.projects import PARAMS, ROOT, Project
from tests.helpers.samples import create_bar_images, write_class_directories
from thimble.errors import ThimbleError
from thimble.training.config import parse_run_configs


@pytest.mark.parametrize(
    "custom", [{"sure": 0.9}, {"dataset": {"name": "a"}}, {"shift": {"pixels": 2}}]
)
def test_custom_top_level_key_is_accepted(custom):
    assert len(parse_run_configs(PARAMS | custom)) == 2


@pytest.mark.parametrize(("key", "typo"), [("models", "modles"), ("data", "dat"), ("seed", "sed")])
def test_misspelled_top_level_key_error_names_both(key, typo):
    params = {typo if name == key else name: value for name, value in PARAMS.items()}
    with pytest.raises(ThimbleError, match=f"{typo} is not a setting; did you mean {key}"):
        parse_run_configs(params)


def test_model_param_at_top_level_is_rejected():
    with pytest.raises(ThimbleError, match="epochs has no effect at the top level"):
        parse_run_configs(PARAMS | {"epochs": 5})


@pytest.mark.slow
def test_documented_custom_stage_runs_and_retrains_nothing(project, run_cli):
    page = (ROOT / "docs/extending.md").read_text().partition("## Add a DVC stage")[2]
    script, params, stage = re.findall(r"(?s)```\w+\n(.*?)```", page)[:3]
    (project / "stages/coverage.py").write_text(script)
    project.append_text("params.yaml", params)
    pipeline = (project / "dvc.yaml").read_text()
    (project / "dvc.yaml").write_text(pipeline.replace("stages:\n", stage, 1))

    assert project.repro() == {"coverage"}
    before = project.read_json("reports/coverage.json")
    project.set_params({"coverage.min_confidence": 0.5})
    assert project.repro() == {"coverage"}
    assert 0 < before["coverage"] < project.read_json("reports/coverage.json")["coverage"] <= 1
    assert run_cli("check", cwd=project.path).status == 0


@pytest.mark.slow
def test_library_that_differs_from_its_pin_is_reported(project, run_cli):
    assert "pinned" not in project.run("python", "stages/validate.py")
    pins = (project / "requirements.txt").read_text()
    pins = re.sub(r"(?m)^(torch|scikit-learn)==.*", r"\1==0.1", pins)
    (project / "requirements.txt").write_text(pins)
    output = project.run("dvc", "repro", "evaluate@mlp")
    version = torch.__version__.partition("+")[0]
    assert f"torch {version} (pinned: 0.1)" in output and "scikit_learn" in output
    result = run_cli("check", cwd=project.path)
    assert result.status == 1 and f"train@mlp: ran with torch {version}" in result.out


def test_make_names_data_source_after_the_directory_moved(tmp_path):
    source = write_class_directories(tmp_path / "images", *create_bar_images(30))
    project = Project.create_with_init(tmp_path / "project", source)
    project.repro("download")
    shutil.move(source, tmp_path / "moved")
    assert "data.source is '../images'" in project.run("make", "-o", "setup", fails=True)


@pytest.mark.parametrize("recipe", ["default", "photos"])
def test_new_project_and_messages_do_not_refer_to_missing_directories(tmp_path, run_cli, recipe):
    assert run_cli("init", "new", "--recipe", recipe).status == 0
    files = Project(tmp_path / "new").run("git", "ls-files", "--others").splitlines()
    for name in files:
        assert not re.search(r"\b(docs|recipes)/", (tmp_path / "new" / name).read_text()), name
    for path in (ROOT / "src").rglob("*.py"):
        code = re.sub(r'(?s)""".*?"""', "", path.read_text())
        assert not re.search(r"\b(docs|recipes)/", code), path
