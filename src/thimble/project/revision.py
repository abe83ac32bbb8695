"""A project's files, in the workspace or at a git revision."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from thimble.core.config import parse_yaml, require_mapping
from thimble.core.paths import PARAMS_FILE, find_project_root
from thimble.errors import ThimbleError
from thimble.project.git import read_git_output, run_git

LOCK_FILE = Path("dvc.lock")
WORKSPACE = "workspace"


class LockedFile(BaseModel):
    path: str
    md5: str | None = None


class LockedStage(BaseModel):
    deps: list[LockedFile] = []
    params: dict[str, dict[str, Any]] = {}
    outs: list[LockedFile] = []


def require_project_root() -> Path:
    if root := find_project_root():
        return root
    raise ThimbleError("no dvc.yaml and params.yaml here or above; run this inside a project")


@dataclass(frozen=True)
class Revision:
    root: Path
    name: str = WORKSPACE
    commit: str | None = None  # None for the workspace

    @classmethod
    def resolve(cls, root: Path, name: str) -> Revision:
        """Look up `workspace`, a git revision or a DVC experiment. Raises ThimbleError."""
        if name == WORKSPACE:
            return cls(root)
        arguments = ("--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        if commit := read_git_output(root, "rev-parse", *arguments):
            return cls(root, name, commit)
        commits = [commit for experiment, commit in list_experiments(root) if experiment == name]
        if len(commits) == 1:
            return cls(root, name, commits[0])
        if commits:
            raise ThimbleError(
                f"several experiments are called {name}; pass one of {', '.join(commits)}"
            )
        raise ThimbleError(
            f"{name!r} is neither a git revision nor a finished DVC experiment; see "
            "`git branch -a` and `dvc exp list -A`, and in a shallow clone fetch it first"
        )

    def read_bytes(self, path: Path) -> bytes | None:
        if not self.commit:
            return (self.root / path).read_bytes() if (self.root / path).is_file() else None
        query = f"{self.commit}:./{path.as_posix()}\n".encode()
        output = run_git(self.root, "cat-file", "--batch", stdin=query) or b""
        header, _, content = output.partition(b"\n")
        return None if header.endswith(b" missing") else content[:-1]

    def read_yaml(self, path: Path) -> dict[str, Any]:
        return parse_yaml(self.read_bytes(path) or b"", f"{path} in {self.name}")

    def read_json(self, path: Path) -> Any:
        """Raises ValueError if the file is missing or invalid."""
        return json.loads(self.read_bytes(path) or b"")

    @cached_property
    def params(self) -> dict[str, Any]:
        return self.read_yaml(PARAMS_FILE)

    @property
    def models(self) -> list[str]:
        return list(require_mapping(self.params.get("models"), f"models in {self.name}"))

    @property
    def source(self) -> Path:
        return Path(str(require_mapping(self.params.get("data"), "data").get("source")))

    @cached_property
    def stages(self) -> dict[str, LockedStage]:
        try:
            return TypeAdapter(dict[str, LockedStage]).validate_python(
                self.read_yaml(LOCK_FILE).get("stages", {})
            )
        except ValidationError as error:
            raise ThimbleError(
                f"{LOCK_FILE} in {self.name} is damaged; run `thimble check`"
            ) from error

    def get_locked_params(self, stage: str) -> dict[str, Any]:
        """Return the params that `stage` last ran with, by declared key, such as `models.cnn`."""
        return self.stages.get(stage, LockedStage()).params.get(str(PARAMS_FILE), {})


def list_experiments(root: Path) -> list[tuple[str, str]]:
    """Return (name, commit) pairs, from refs/exps/<baseline[:2]>/<baseline[2:]>/<name>."""
    refs = read_git_output(
        root, "for-each-ref", "--format=%(refname) %(objectname)", "refs/exps/??/*/*"
    )
    return [(ref.split("/", 4)[4], commit) for ref, commit in map(str.split, refs.splitlines())]
