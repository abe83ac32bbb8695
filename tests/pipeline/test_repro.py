"""Which stages `dvc repro` reruns, and which it skips."""

import json
import re
import shutil

import pytest

from tests.helpers.projects import ROOT, Project
from tests.helpers.samples import SPECIAL_CLASS_NAMES, create_bar_images, write_class_directories

FIGURE_STAGES = {"draw@cnn", "draw@mlp", "plot"}


def get_stale_stages(project):
    return set(json.loads(project.run("dvc", "status", "--json"))) - {"validate"}


def test_repro_writes_documented_metrics_and_portable_outputs(built_project):
    for name in ("mlp", "cnn"):
        metrics = built_project.read_json(f"reports/metrics/{name}.json")
        assert 0.9 < metrics["ci_low"] < metrics["accuracy"] < metrics["ci_high"] <= 1
        assert metrics["val_accuracy"] > 0.9 and metrics["macro_f1"] > 0.9
        header, *rows = (built_project / f"reports/history/{name}.csv").read_text().splitlines()
        assert {"epoch", "train_loss", "val_loss", "val_accuracy"} <= set(header.split(","))
        assert [row.split(",")[0] for row in rows] == ["1", "2", "3"]
    for name, content in built_project.read_outputs().items():
        assert name.endswith((".png", ".safetensors")) or b"\r" not in content
        assert str(built_project.path).encode() not in content


@pytest.mark.slow
def test_repro_from_scratch_gives_identical_outputs(built_project, cloned_project):
    shutil.rmtree(cloned_project / "reports")
    (cloned_project / "dvc.lock").unlink()
    assert len(cloned_project.repro()) == 9
    assert cloned_project.read_outputs() == built_project.read_outputs()
    assert cloned_project.run("git", "status", "--porcelain") == ""


def test_second_repro_ignores_os_and_bytecode_files(project):
    (project / "src/thimble/training/.DS_Store").write_text("ignored")
    (project / "src/thimble/training/__pycache__").mkdir(exist_ok=True)
    (project / "src/thimble/training/__pycache__/new.pyc").write_text("ignored")
    assert project.repro() == set()


def test_param_change_reruns_one_model_and_revert_uses_run_cache(built_project, project):
    project.set_params({"models.cnn.lr": "1e-3"})  # a string, which is how PyYAML parses 1e-3
    assert project.repro() == {"train@cnn", "evaluate@cnn", "draw@cnn", "plot"}
    assert project.read_outputs() != built_project.read_outputs()
    project.set_params({"models.cnn.lr": 0.03})
    assert project.repro() == set()
    assert project.read_outputs() == built_project.read_outputs()


@pytest.mark.parametrize(
    ("files", "expected_stages"),
    [
        (["src/thimble/models/cnn.py"], {"train@cnn", "evaluate@cnn"}),
        (["src/thimble/training/loop.py"], {"train@cnn", "train@mlp"}),
        (["src/thimble/evaluation/metrics.py"], {"evaluate@cnn", "evaluate@mlp", *FIGURE_STAGES}),
        (["src/thimble/report/charts.py"], FIGURE_STAGES),
        (["src/thimble/commands/cli.py", "src/thimble/models/resnet18.py", "floors.yaml"], set()),
    ],
)
def test_code_edit_invalidates_only_dependent_stages(project, files, expected_stages):
    for file in files:
        project.append_text(file)
    assert get_stale_stages(project) == expected_stages


def test_editing_every_module_outside_training_retrains_nothing(project):
    for package in ("project", "web", "commands", "audit", "inference", "report"):
        paths = list((project / "src/thimble" / package).glob("*.py"))
        assert paths
        for path in paths:
            project.append_text(path)
    assert get_stale_stages(project) == FIGURE_STAGES


def test_requirements_change_invalidates_train_stages(project):
    project.append_text("requirements.txt")
    assert {"train@cnn", "train@mlp"} <= get_stale_stages(project)


def test_unknown_param_fails_repro_before_outputs_are_deleted(built_project, project):
    project.set_params({"models.cnn.epohcs": 2, "seed": 1})
    output = project.run("dvc", "repro", fails=True)
    assert "models.cnn.epohcs is not a setting; did you mean models.cnn.epochs?" in output
    assert project.read_outputs() == built_project.read_outputs()


def test_divergence_error_advises_checkout_that_restores_model(project):
    model_path = "models/mlp.safetensors"
    expected = (project / model_path).read_bytes()
    project.set_params(
        {"models.mlp.optimizer": "sgd", "models.mlp.lr": 1e30, "models.mlp.batch_norm": False}
    )
    output = project.run("dvc", "repro", "train@mlp", fails=True)
    assert "lower models.mlp.lr" in output and f"`dvc checkout {model_path}`" in output
    assert not (project / model_path).exists()
    project.run("dvc", "checkout", model_path)
    assert (project / model_path).read_bytes() == expected


@pytest.mark.slow
def test_dvc_metrics_and_plots_work_in_fresh_clone(project, tmp_path):
    project.run("git", "switch", "-c", "short")
    project.set_params({"models.mlp.epochs": 0.2, "models.mlp.hidden": []})
    project.repro()
    project.commit()
    clone = project.clone(tmp_path / "clone", "--config", "core.autocrlf=true")

    table = clone.run("dvc", "metrics", "show")
    assert "reports/metrics/cnn.json" in table
    assert max(map(len, table.splitlines())) <= 100
    changes = json.loads(clone.run("dvc", "metrics", "diff", "--json", "origin/main", "short"))
    assert changes["reports/metrics/mlp.json"]["accuracy"]["diff"] < 0
    assert len(clone.run("dvc", "plots", "diff", "origin/main", "short").splitlines()) == 1
    page = (clone / "dvc_plots/index.html").read_text("utf-8")
    assert all(title in page for title in ("Loss", "Accuracy", "mlp: confusion matrix"))
    assert "var spec = {};" not in page
    assert len(page) < 300_000
    assert "current" in clone.run("thimble", "check")

    summary = clone.run("make", "-s", "-o", "setup", "summary", "BASE=origin/main")
    assert re.search(r"\| reports/metrics/mlp.json +\| accuracy", summary)
    assert re.search(r"\| `mlp` \|.*\| worse +\|", summary)
    clone.run("make", "-s", "-o", "setup", "summary", "BASE=nowhere", fails=True)


@pytest.mark.parametrize(
    "source", ["my $HOME; `pics` & 'more'", pytest.param("../out side", marks=pytest.mark.slow)]
)
def test_source_path_with_special_characters_is_read_and_not_modified(tmp_path, source):
    project = Project.create_checkout(tmp_path / "project")
    images, labels = create_bar_images(121, classes=6)
    names = [SPECIAL_CLASS_NAMES[label] for label in labels]
    image_directory = write_class_directories(project / source, images[:-1], names[:-1])
    before = {path: path.read_bytes() for path in image_directory.rglob("*.png")}
    project.set_params({"data.source": source, "models.cnn": None})
    if ".." not in source:
        project.run("dvc", "add", source)
    project.repro()
    assert {path: path.read_bytes() for path in image_directory.rglob("*.*")} == before
    assert set(project.read_json("reports/predictions/mlp.json")["classes"]) == set(
        SPECIAL_CLASS_NAMES
    )
    page = (project / "reports/report.html").read_text("utf-8")
    assert "&lt;b&gt;bold" in page and "<b>bold" not in page and "<!--" not in page

    if ".." not in source:
        project.commit()
        assert "current" in project.clone(tmp_path / "clone").run("thimble", "check")
    write_class_directories(image_directory, images[-1:], names[-1:])  # overwrites the first image
    assert "preprocess" in project.repro("preprocess")


@pytest.mark.slow
@pytest.mark.parametrize(("ours", "theirs"), [("renamed", "main"), ("main", "renamed")])
def test_documented_merge_steps_work_after_model_rename(project, ours, theirs):
    project.run("git", "switch", "-c", "renamed")
    params = project / "params.yaml"
    params.write_text(params.read_text().replace("  mlp:", "  dense:"))
    project.run("thimble", "prune")
    project.repro()
    project.commit()
    project.run("git", "switch", "main")
    project.set_params({"seed": 1})
    project.repro()
    project.commit()
    project.run("git", "switch", ours)
    project.run("git", "merge", theirs, fails=True)

    page = (ROOT / "docs/comparing.md").read_text()
    (merge_script,) = re.findall(r"(?s)```sh\n(git rm .*?)```", page)
    project.run("bash", "-ec", merge_script)
    assert "current" in project.run("thimble", "check")
    assert project.run("git", "status", "--porcelain") == ""
    assert "/mlp" not in project.run("git", "ls-files", "reports")
