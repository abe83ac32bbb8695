"""Recovery of real processes from SIGINT, SIGKILL and a full disk."""

import random
import resource
import signal
import time

import pytest

from tests.helpers.processes import (
    LONG_TRAINING,
    MODEL_PATH,
    TRAIN_COMMAND,
    signal_process_group,
    wait_for_output,
)

MEND_ADVICE = "Run `thimble mend`"


def repair_if_damaged(project):
    """Run `thimble mend` if `thimble check` advises it, and return the output of the check."""
    check_output = project.start("thimble", "check").communicate()[0]
    if MEND_ADVICE in check_output:
        project.run("thimble", "mend")
    return check_output


def test_interrupted_training_resumes_to_identical_model(project):
    project.set_params(LONG_TRAINING)
    project.run(*TRAIN_COMMAND)
    expected = (project / MODEL_PATH).read_bytes()
    for signal_number, epoch in ((signal.SIGINT, 2), (signal.SIGKILL, 10)):
        process = project.start("dvc", "repro", "train@cnn")
        wait_for_output(process, f" {epoch}      ")
        assert "Traceback" not in signal_process_group(process, signal_number)
        assert not (project / MODEL_PATH).exists()
    assert "resuming an interrupted run after epoch" in project.run("dvc", "repro", "train@cnn")
    assert (project / MODEL_PATH).read_bytes() == expected
    assert not list((project / "build/resume").glob("*.safetensors"))


def test_code_edit_invalidates_checkpoint(project):
    project.set_params(LONG_TRAINING)
    wait_for_output(process := project.start(*TRAIN_COMMAND), " 2      ")
    signal_process_group(process, signal.SIGKILL)
    assert (project / "build/resume/cnn.safetensors").exists()
    project.append_text("src/thimble/models/cnn.py")
    assert "resuming" not in project.run(*TRAIN_COMMAND)


@pytest.mark.slow
@pytest.mark.parametrize(
    "stage_command",
    [
        pytest.param("download.py", id="download"),
        pytest.param("preprocess.py", id="preprocess"),
        pytest.param("train.py cnn", id="train"),
        pytest.param("evaluate.py cnn", id="evaluate"),
        pytest.param("plot.py cnn", id="draw"),
        pytest.param("plot.py", id="plot"),
    ],
)
def test_failed_write_leaves_no_partial_file(built_project, project, stage_command):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    command = f"python -B stages/{stage_command}".split()
    assert "error: " in project.run(*command, fails=True, preexec_fn=limit_file_size)
    assert project.read_outputs().items() <= built_project.read_outputs().items()
    assert not list(project.path.rglob("*.partial"))
    project.repro()
    assert project.read_outputs() == built_project.read_outputs()


@pytest.mark.slow
def test_sigkill_at_random_times_does_not_change_outputs(project, tmp_path):
    project.set_params(LONG_TRAINING)
    project.repro()
    project.commit()
    killed_project, rng = project.clone(tmp_path / "killed"), random.Random(0)
    max_delay_by_stage = {
        "download": 0.5,
        "preprocess": 0.8,
        "train@cnn": 4,
        "evaluate@cnn": 2.5,
        "plot": 2.5,
    }
    for stage, max_delay in max_delay_by_stage.items():
        for _ in range(5):
            process = killed_project.start("dvc", "repro", "--force", "--single-item", stage)
            wait_for_output(process, "> python")
            time.sleep(rng.uniform(0, max_delay))
            signal_process_group(process, signal.SIGKILL)
            repair_if_damaged(killed_project)
        killed_project.repro(stage)
    killed_project.repro()
    assert killed_project.read_outputs() == project.read_outputs()
    assert killed_project.run("git", "status", "--porcelain") == ""


@pytest.mark.parametrize("name", [".dvc/tmp/rwlock", ".git/index.lock", "dvc.lock"])
def test_check_reports_corrupt_file_and_mend_repairs_it(built_project, project, run_cli, name):
    (project / name).write_text("stages:\n")
    result = run_cli("check", cwd=project.path)
    assert result.status == 1 and name.split("/")[-1] in result.out and "thimble mend" in result.out
    run_cli("mend", cwd=project.path)
    assert run_cli("check", cwd=project.path).status == 0
    assert project.read_outputs() == built_project.read_outputs()


@pytest.mark.parametrize(
    "delay_seconds",
    [None, *(pytest.param(eighths / 8, marks=pytest.mark.slow) for eighths in range(3, 15))],
)
def test_mend_after_killed_experiment_restores_branch_and_edits(project, delay_seconds):
    project.append_text("README.md", "An edit that is not committed.\n")
    process = project.start("dvc", "exp", "run", "-S", "models.mlp.lr=0.01", "train@mlp")
    time.sleep(delay_seconds) if delay_seconds else wait_for_output(process, "stages/train.py")
    signal_process_group(process, signal.SIGKILL)
    check_output = repair_if_damaged(project)
    if delay_seconds is None:  # a timed kill may come before or after the experiment
        assert MEND_ADVICE in check_output and "`dvc exp run` was killed" in check_output
        assert MEND_ADVICE not in repair_if_damaged(project)
    assert project.run("git", "branch", "--show-current") == "main\n"
    assert "not committed" in (project / "README.md").read_text()
    if delay_seconds:
        project.run("dvc", "exp", "run", "-S", "models.mlp.lr=0.02", "train@mlp")


def test_sigint_during_imports_prints_no_traceback(project):
    process = project.start("python", "-X", "importtime", "stages/plot.py")
    wait_for_output(process, "matplotlib")
    assert "Traceback" not in signal_process_group(process, signal.SIGINT)
    assert process.returncode == 130
