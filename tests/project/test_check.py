import os

import pytest


@pytest.fixture
def run_check(run_cli):
    def check_project(project):
        result = run_cli("check", cwd=project.path)
        assert result.status == ("current" not in result.out)
        return result.out

    return check_project


def test_check_names_each_stale_stage_and_cause(run_check, cloned_project):
    assert "current" in run_check(cloned_project)
    cloned_project.append_text("src/thimble/models/cnn.py")
    cloned_project.append_text("datasets/digits.yaml")
    cloned_project.set_params({"models.mlp.lr": 0.5, "models.new": {"kind": "mlp"}})
    cloned_project.append_text("reports/metrics/cnn.json", " ")
    (cloned_project / "reports/history/mlp.csv").unlink()
    (cloned_project / "reports/figures/loss.png").unlink()
    output = run_check(cloned_project)
    for line in (
        "train@cnn: its input src/thimble/models/cnn.py is modified",
        "preprocess: its input datasets/digits.yaml is modified",
        "train@mlp: param models.mlp is modified",
        "train@new: has never run",
        "evaluate@cnn: its output reports/metrics/cnn.json is modified",
        "train@mlp: its output reports/history/mlp.csv is deleted",
        "plot: its output reports/figures/loss.png is deleted",
    ):
        assert line in output


def test_check_detects_partial_repro_in_clone(run_check, project, tmp_path):
    project.set_params({"models.mlp.lr": 0.01})
    project.repro("train@mlp")
    project.commit()
    output = run_check(project.clone(tmp_path / "clone"))
    assert "evaluate@mlp: ran on another models/mlp.safetensors than train@mlp last made" in output


def test_prune_removes_only_outputs_of_removed_model(run_check, run_cli, project):
    user_files = [
        "models/my-best.safetensors",
        "reports/predictions/a.json",
        "reports/history/a.csv",
        "reports/figures/a.png",
    ]
    for name in user_files:
        (project / name).write_text("user content")
    project.set_params({"models.cnn": None})
    project.repro()
    assert "train@cnn: in dvc.lock, but its model is not in params.yaml" in run_check(project)
    run_cli("prune", cwd=project.path)
    project.repro()
    assert "current" in run_check(project)
    assert not any("cnn" in name for name in project.read_outputs())
    assert all((project / name).exists() for name in user_files)


@pytest.mark.parametrize("changes", [{"models": None, "modles": {"cnn": {}}}, {"models": {}}])
def test_prune_deletes_nothing_if_models_param_is_invalid(built_project, run_cli, project, changes):
    project.set_params(changes)
    assert "nothing was deleted" in run_cli("prune", cwd=project.path).err
    assert project.read_outputs() == built_project.read_outputs()


def test_prune_keeps_output_replaced_by_user(run_cli, project):
    (project / "models/cnn.safetensors").write_text("user content")
    project.set_params({"models.cnn": None})
    assert "kept models/cnn.safetensors" in run_cli("prune", cwd=project.path).out
    assert (project / "models/cnn.safetensors").exists()


def test_check_detects_lock_params_that_differ_from_recorded_params(run_check, project):
    project.set_params({"models.mlp.lr": 0.5, "data.split_seed": 4})
    project.run("dvc", "commit", "--force")
    output = run_check(project)
    assert "train@mlp: ran with lr 0.03, and dvc.lock says 0.5" in output
    assert "preprocess: ran with split_seed 0, and dvc.lock says 4" in output


def test_check_writes_nothing_in_read_only_checkout(run_check, cloned_project, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)  # root ignores chmod
    before = set(cloned_project.path.rglob("*"))
    assert "current" in run_check(cloned_project)
    assert set(cloned_project.path.rglob("*")) == before


def test_check_enforces_and_validates_accuracy_floors(run_check, cloned_project):
    (cloned_project / "floors.yaml").write_text(
        f"{cloned_project.path}/src/../datasets/digits.yaml: {{mlp: 0.5}}\nother.npz: {{mlp: 1}}"
    )
    assert "1 accuracy floor(s) met" in run_check(cloned_project)
    (cloned_project / "floors.yaml").write_text("datasets/digits.yaml: {mlp: 1, cnn: 93, cnm: 0.5}")
    output = run_check(cloned_project)
    for part in ("below its floor of 100.00%", "use a fraction", "did you mean cnn?"):
        assert part in output


def test_check_reports_merge_conflict_in_lock_file(run_check, cloned_project):
    cloned_project.append_text("dvc.lock", "<<<<<<< HEAD\n=======\n>>>>>>> other\n")
    assert "dvc.lock in workspace has a merge conflict" in run_check(cloned_project)


def test_check_enforces_per_class_floors(run_check, cloned_project):
    floors = "datasets/digits.yaml: {mlp: {balanced_accuracy: 0.5, classes: {%s}}}"
    (cloned_project / "floors.yaml").write_text(floors % "8: 0.5")
    assert "current" in run_check(cloned_project)
    rows = cloned_project.read_json("reports/classes/mlp.json")["classes"]
    worst_class = min(rows, key=lambda row: row["recall"])["class"]
    (cloned_project / "floors.yaml").write_text(floors % f"{worst_class}: 1, 88: 0.5")
    output = run_check(cloned_project)
    assert f"classes.{worst_class} at" in output and "did you mean classes.8?" in output
