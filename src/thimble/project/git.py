"""Running git, and keeping the user's data out of it."""

import os
import re
import subprocess
from pathlib import Path

from thimble.core.log import logger
from thimble.errors import ThimbleError


def run_git(root: Path, *arguments: str, stdin: bytes = b"") -> bytes | None:
    """Return stdout, or None for exit status 1, by which a git query answers no."""
    result = subprocess.run(["git", *arguments], cwd=root, input=stdin, capture_output=True)
    if result.returncode not in (0, 1):
        raise ThimbleError(f"git {arguments[0]} failed: {os.fsdecode(result.stderr).strip()}")
    return None if result.returncode else result.stdout


def read_git_output(root: Path, *arguments: str) -> str:
    return os.fsdecode(run_git(root, *arguments) or b"").strip()


def is_tracked(root: Path, path: Path | str) -> bool:
    return bool(run_git(root, "ls-files", "--", f":(literal){path}"))


def add_to_gitignore(root: Path, source: Path) -> None:
    """Ignore a data source inside the project, unless the user has added it to git."""
    path, root = Path(os.path.abspath(root / source)), Path(os.path.abspath(root))
    if not path.is_relative_to(root):
        return
    relative = path.relative_to(root)
    # Git stores a symlink and not its target, and rejects queries about paths behind one.
    if any((root / parent).is_symlink() for parent in relative.parents):
        return
    name = relative.as_posix()
    if is_tracked(root, name) or run_git(root, "check-ignore", f"./{name}"):
        return
    with (root / ".gitignore").open("a", encoding="utf-8", newline="") as file:
        file.write("\n/" + re.sub(r"([\\*?\[ ])", r"\\\1", name) + "\n")
    logger.info(f"{name} is now in .gitignore; share it with `dvc add`, or with `git add --force`")
