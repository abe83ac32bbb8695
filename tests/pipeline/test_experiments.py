import json

import pytest


def test_experiment_runs_code_from_its_snapshot(project, run_cli):
    # The installed Thimble differs from this project's, as a workspace's can from a snapshot's.
    project.append_text(
        "src/thimble/training/schedule.py", "compute_learning_rate = lambda *_: 0.0\n"
    )
    project.run("dvc", "exp", "run", "--temp", "-n", "zero-lr", "evaluate@mlp")
    result = run_cli("compare", "main", "zero-lr", "--json", cwd=project.path)
    assert json.loads(result.out)["models"]["mlp"]["accuracy"] < 0.2


@pytest.mark.slow
def test_queued_experiment_matches_workspace_run(project, tmp_path, run_cli):
    reference_project = project.copy(tmp_path / "reference")
    project.run("dvc", "exp", "run", "--queue", "-n", "lr", "-S", "models.mlp.lr=1e-5,0.01,0.1")
    project.append_text(
        "src/thimble/training/loop.py", "raise SystemExit('the workspace code ran')\n"
    )
    output = project.run("dvc", "exp", "run", "--run-all", "--jobs", "2")
    assert "Running stage 'download'" not in output
    project.run("git", "checkout", "src")

    table = project.run("dvc", "exp", "show", "--csv")
    assert all(f"lr-{number}" in table for number in (1, 2, 3))
    assert run_cli("compare", "lr-2", "lr-1", "--fail-if-worse", cwd=project.path).status == 1

    project.run("dvc", "exp", "apply", "lr-2")
    assert project.repro() == set()
    reference_project.run("dvc", "exp", "run", "-S", "models.mlp.lr=0.01")
    assert reference_project.read_outputs() == project.read_outputs()


@pytest.mark.slow
def test_compare_aggregates_multiple_seeds_per_side(project, run_cli):
    for name, learning_rate in (("baseline", 0.03), ("slow", 1e-5)):
        for seed in (1, 2):
            settings = ["-S", f"seed={seed}", "-S", f"models.mlp.lr={learning_rate}"]
            project.run("dvc", "exp", "run", "--temp", "-n", f"{name}-{seed}", *settings)
    result = run_cli("compare", "baseline-*", "slow-1,slow-2", "--json", cwd=project.path)
    mlp, cnn = json.loads(result.out)["models"].values()
    assert (mlp["seeds"], mlp["verdict"], cnn["verdict"]) == ([2, 2], "worse", "within noise")
    assert "only the seed may" in run_cli("compare", "main", "*-1", cwd=project.path).err
