"""What `kill -9` can leave behind: a truncated dvc.lock, and unfinished writes."""

import signal
import subprocess
import sys

import pytest

from thimble.core.files import write_text
from thimble.project.repair import find_damage
from thimble.project.revision import Revision

# SIGXFSZ kills the process in the middle of safetensors' own temporary file.
KILLED_WRITE = """
import pathlib, resource, signal, sys
import numpy as np
from safetensors.numpy import save_file
from thimble.core.files import write_tensors

signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
write_tensors(pathlib.Path(sys.argv[1]), save_file, {"values": np.zeros(100_000)}, {})
"""


def kill_during_write(path):
    result = subprocess.run([sys.executable, "-B", "-c", KILLED_WRITE, path], check=False)
    assert result.returncode == -signal.SIGXFSZ
    assert list(path.parent.glob(".*.partial/.*"))


def test_every_truncation_of_the_lock_is_detected_and_restored(project):
    lock = project / "dvc.lock"
    content = lock.read_bytes()
    line_ends = [index + 1 for index, byte in enumerate(content[:-1]) if byte == ord("\n")]
    stage_ends = [end for end in line_ends if content[end + 2] != ord(" ")]
    for length in {*range(0, len(content), 997), *line_ends[::23], *line_ends[-9:], *stage_ends}:
        lock.write_bytes(content[:length])
        (damage,) = find_damage(Revision(project.path))
        damage.repair()
        assert lock.read_bytes() == content, length


def test_empty_lock_without_a_commit_is_removed(project, run_cli):
    project.run("git", "checkout", "-q", "--orphan", "unborn")
    (project / "dvc.lock").write_bytes(b"")
    assert "dvc.lock is damaged" in run_cli("mend", cwd=project.path).out
    assert not (project / "dvc.lock").exists()


@pytest.mark.parametrize("model", ["mlp", "cnn"])
def test_pruned_lock_is_not_damage(project, run_cli, model):
    project.set_params({f"models.{model}": None})
    assert run_cli("prune", cwd=project.path).status == 0
    assert find_damage(Revision(project.path)) == []


def test_killed_write_is_removed_by_the_next_write(tmp_path):
    kill_during_write(tmp_path / "model[1].safetensors")
    write_text(tmp_path / "model[1].safetensors", "complete")
    assert [path.name for path in tmp_path.iterdir()] == ["model[1].safetensors"]


def test_killed_write_is_ignored_by_git_and_removed_by_mend(project, run_cli):
    before = set((project / "models").iterdir())
    kill_during_write(project / "models/cnn.safetensors")
    assert project.run("git", "status", "--porcelain") == ""
    assert "unfinished write" in run_cli("mend", cwd=project.path).out
    assert set((project / "models").iterdir()) == before


@pytest.mark.parametrize(("leftover", "expected"), [("", "stashed edit"), ("newer", "newer")])
def test_file_emptied_by_a_killed_experiment_is_restored(project, run_cli, leftover, expected):
    (project / "README.md").write_text("stashed edit")
    stash = project.run("git", "stash", "create").strip()
    project.run("git", "update-ref", "refs/exps/stash", stash)
    (project / "README.md").write_text(leftover)
    assert "was killed" in run_cli("mend", cwd=project.path).out
    assert (project / "README.md").read_text() == expected
