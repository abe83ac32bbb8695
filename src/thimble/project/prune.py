"""Deleting the outputs of models that are no longer in params.yaml."""

import hashlib

from thimble.core import paths
from thimble.core.log import logger
from thimble.errors import ThimbleError
from thimble.project.revision import LOCK_FILE, Revision
from thimble.training.config import parse_run_configs


def list_orphaned_stages(workspace: Revision) -> list[str]:
    """Return the stages in dvc.lock whose model is not in params.yaml."""
    return [
        stage
        for stage in workspace.stages
        for name, _, model in [stage.partition("@")]
        if name in ("train", "evaluate", "draw") and model not in workspace.models
    ]


def prune_project(workspace: Revision) -> list[str]:
    """Delete orphaned stages and their unmodified outputs, and return the stages' names."""
    from dvc.utils.serialize import modify_yaml

    try:
        parse_run_configs(workspace.params)  # after a typo, every model would look removed
    except ThimbleError as error:
        raise ThimbleError(f"nothing was deleted; fix params.yaml first: {error}") from error
    root, stages = workspace.root.resolve(), list_orphaned_stages(workspace)
    for output in (output for stage in stages for output in workspace.stages[stage].outs):
        if (path := root / output.path).is_file() and path.resolve().is_relative_to(root):
            if hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest() == output.md5:
                path.unlink()
                logger.info(f"deleted {output.path}")
            else:
                logger.info(f"kept {output.path}, which is not what the pipeline wrote")
    for checkpoint in root.glob(str(paths.get_checkpoint_path("*"))):
        if f"train@{checkpoint.stem}" in stages:
            checkpoint.unlink()
    for stage in stages:
        with modify_yaml(root / LOCK_FILE) as lock:  # DVC's own writer preserves the formatting
            del lock["stages"][stage]
        logger.info(f"removed {stage} from {LOCK_FILE}")
    return stages
