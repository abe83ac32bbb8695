"""Repairing DVC's and git's own files after a killed process or a full disk."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from thimble.core.config import parse_yaml
from thimble.core.directories import get_file_signature
from thimble.core.files import find_abandoned_writes, write_bytes
from thimble.core.paths import PIPELINE_FILE
from thimble.errors import ThimbleError
from thimble.project.git import read_git_output, run_git
from thimble.project.revision import LOCK_FILE, Revision

RWLOCK, EXPERIMENT_RWLOCK = Path(".dvc/tmp/rwlock"), Path(".dvc/tmp/exps/rwlock")
RUNNING_EXPERIMENT_REF, QUEUED_EXPERIMENT_REF = "refs/exps/exec/EXEC_MERGE", "refs/exps/stash"


class Damage(NamedTuple):
    description: str
    repair: Callable[[], object]


def find_damage(workspace: Revision) -> list[Damage]:
    """Return the damage in repair order. Raises ThimbleError if git or DVC is still running."""
    root = workspace.root
    damage = [
        *_find_git_locks(root),
        *_find_killed_experiment(root),
        *_find_corrupt_files(workspace),
    ]
    if damage and (process := _find_active_process(root)):
        raise ThimbleError(f"{process} is still running in this project; wait for it to end")
    return damage


def _find_git_locks(root: Path) -> Iterator[Damage]:
    git_directory = Path(read_git_output(root, "rev-parse", "--absolute-git-dir"))
    for lock in [*git_directory.glob("*.lock"), *(git_directory / "refs").rglob("*.lock")]:
        yield Damage(f"git's {lock.name} is stale", lock.unlink)


def _find_corrupt_files(workspace: Revision) -> Iterator[Damage]:
    # DVC rewrites these in place.
    for path in (RWLOCK, EXPERIMENT_RWLOCK):
        try:
            json.loads((workspace.root / path).read_bytes())
        except ValueError:
            yield Damage(f"{path} is corrupt", (workspace.root / path).unlink)
        except FileNotFoundError:
            pass
    for directory in ("build", "models", "reports"):
        for staging in find_abandoned_writes(workspace.root / directory):
            name = staging.relative_to(workspace.root)
            yield Damage(f"{name} is an unfinished write", partial(shutil.rmtree, staging))
    if _is_lock_damaged(workspace):
        yield Damage(f"{LOCK_FILE} is damaged", partial(_restore_lock, workspace.root))


def _is_lock_damaged(workspace: Revision) -> bool:
    if (content := workspace.read_bytes(LOCK_FILE)) is None or b"<<<<<<< " in content:
        return False  # a merge conflict is the user's to resolve
    try:
        stages, committed = workspace.stages, _read_committed_lock(workspace.root)
    except ThimbleError:
        return True
    if not content.endswith(b"\n") or not all(
        stage.outs or stage.deps for stage in stages.values()
    ):
        return True
    # A truncation at a line boundary leaves valid YAML, whose entries are a prefix of the committed
    # ones. So does removing the last stage on purpose, but then the pipeline lacks it too.
    current, expected = _list_lock_entries(content), _list_lock_entries(committed)
    if len(current) >= len(expected) or current != expected[: len(current)]:
        return False
    name, _, model = expected[len(current)][0].partition("@")
    is_defined = name in workspace.read_yaml(PIPELINE_FILE).get("stages", {})
    return is_defined and model in ("", *workspace.models)


def _list_lock_entries(content: bytes) -> list[tuple[str, ...]]:
    """Return (stage, section, path, key) for each field of each dep and output, in file order."""
    return [
        (stage, section, file["path"], key)
        for stage, sections in parse_yaml(content, LOCK_FILE).get("stages", {}).items()
        for section in ("deps", "outs")
        for file in sections.get(section, [])
        for key in file
    ]


def _read_committed_lock(root: Path) -> bytes:
    """Return HEAD's dvc.lock, or nothing if there is no valid one."""
    with suppress(ThimbleError):
        if (head := Revision.resolve(root, "HEAD")).stages:
            return head.read_bytes(LOCK_FILE) or b""
    return b""


def _restore_lock(root: Path) -> None:
    # With or without a committed version, DVC restores finished stages from its run cache.
    (root / LOCK_FILE).unlink()
    if committed := _read_committed_lock(root):
        write_bytes(root / LOCK_FILE, committed)


def _find_killed_experiment(root: Path) -> Iterator[Damage]:
    # `dvc exp run` stashes the user's edits and detaches HEAD, once to queue and once to run.
    def resolve_ref(*arguments: str) -> str:
        return read_git_output(root, "rev-parse", "--verify", "--quiet", *arguments)

    lock = root / EXPERIMENT_RWLOCK
    was_queueing = lock.exists() and b'"workspace"' in lock.read_bytes()
    edits_commit = resolve_ref(RUNNING_EXPERIMENT_REF) or resolve_ref(QUEUED_EXPERIMENT_REF)
    if not (was_queueing or edits_commit):
        return
    if was_queueing and (stash := resolve_ref("refs/stash")):
        stashed_at = int(read_git_output(root, "log", "-1", "--format=%ct", stash))
        edits_commit = stash if stashed_at >= int(lock.stat().st_mtime) else edits_commit

    branch = ""
    if not run_git(root, "symbolic-ref", "--quiet", "HEAD"):
        base = resolve_ref("refs/exps/exec/EXEC_HEAD") or "HEAD"
        refs = read_git_output(root, "branch", "--format=%(refname)", "--points-at", base)
        branches = [ref for ref in refs.splitlines() if ref.startswith("refs/")]
        previous = resolve_ref("--symbolic-full-name", "@{-1}")
        branch = previous if previous in branches else next(iter(branches), "")

    def restore_workspace() -> None:
        if branch:
            run_git(root, "symbolic-ref", "HEAD", branch)
        run_git(root, "reset", "--quiet")
        # A kill between truncating and rewriting a file leaves it empty, which is not an edit.
        names = read_git_output(root, "diff", "--name-only", "--relative", "-z").split("\0")
        has_edits = any(get_file_signature(root / name)[1:2] != (0,) for name in names if name)
        if edits_commit and not has_edits:
            run_git(root, "restore", f"--source={edits_commit}", "--", ":/")
        patterns = "refs/exps/exec", QUEUED_EXPERIMENT_REF
        for ref in read_git_output(root, "for-each-ref", "--format=%(refname)", *patterns).split():
            run_git(root, "update-ref", "--no-deref", "-d", ref)
        if was_queueing:
            lock.unlink()

    detail = ", and HEAD is detached" if branch else ""
    yield Damage(f"`dvc exp run` was killed{detail}", restore_workspace)


def _find_active_process(root: Path) -> str | None:
    import psutil

    own_pids = {os.getpid(), *(parent.pid for parent in psutil.Process().parents())}
    for process in psutil.process_iter(["cmdline", "cwd"]):
        names = {Path(word).stem for word in (process.info["cmdline"] or [])[:3]} & {"dvc", "git"}
        is_in_project = Path(process.info["cwd"] or "").is_relative_to(root)
        if names and is_in_project and process.pid not in own_pids:
            return f"{names.pop()} (process {process.pid})"
    return None
