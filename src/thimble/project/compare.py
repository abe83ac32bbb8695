"""`thimble compare`: compare the predictions and params of two revisions or two models."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from thimble.core import paths
from thimble.errors import ThimbleError
from thimble.evaluation.matching import MatchedRuns, match_runs
from thimble.evaluation.predictions import Predictions
from thimble.project.git import read_git_output, run_git
from thimble.project.revision import WORKSPACE, Revision, list_experiments


@dataclass(frozen=True)
class ModelPair:
    name: str
    splits: dict[str, MatchedRuns]  # val and test, if the two sides have samples in common
    changed_params: dict[str, tuple[Any, Any]]  # key: (before, after)


@dataclass(frozen=True)
class Comparison:
    base: str
    rev: str
    pairs: list[ModelPair]
    added_models: list[str]
    removed_models: list[str]
    warnings: list[str]  # about stale reports


def compare_revisions(
    root: Path, base: str | None, rev: str | None, models: tuple[str, str] | None, splits: list[str]
) -> Comparison:
    """Compare the models of `rev` with those of `base`.

    Args:
        root: The project's directory.
        base: A git revision or DVC experiment; the default is the workspace. For several seeds,
            a comma-separated list or a glob of experiment names.
        rev: In the same format. The default is `base` if `models` is given, else the workspace.
        models: A model of `base` and a model of `rev`. By default, models are paired by name.
        splits: The splits to compare. Only the last one must have samples in common.

    Raises:
        ThimbleError: If a model or its predictions are missing, the last split has no samples in
            common, or the runs of one side repeat a seed or differ in another param.
    """
    base = base or WORKSPACE
    rev = rev or (base if models else WORKSPACE)
    before, after = _resolve_revisions(root, base), _resolve_revisions(root, rev)
    base_models, rev_models = before[0].models, after[0].models
    names = [models] if models else [(name, name) for name in rev_models if name in base_models]
    is_after_newer = _is_newer(after[0], before[0])

    pairs = []
    for base_model, rev_model in names:
        runs = (
            [_read_predictions(revision, base_model) for revision in before],
            [_read_predictions(revision, rev_model) for revision in after],
        )
        matched_splits = {
            split: matched
            for split in splits
            if (matched := match_runs(*runs, split, is_after_newer))
        }
        if splits[-1] not in matched_splits:
            raise ThimbleError(
                f"{base} and {rev} were evaluated on different {splits[-1]} sets, with no sample "
                "id in common; use the same data and split_seed in both, and run `dvc repro`"
            )
        base_params = _merge_run_params(before, base_model)
        rev_params = _merge_run_params(after, rev_model)
        changed_params = {
            key: (base_params.get(key), rev_params.get(key))
            for key in base_params | rev_params
            if base_params.get(key) != rev_params.get(key)
        }
        pair_name = base_model if base_model == rev_model else f"{base_model} -> {rev_model}"
        pairs.append(ModelPair(pair_name, matched_splits, changed_params))

    warnings = [
        warning
        for side_index, revisions in enumerate((before, after))
        for revision in revisions
        for warning in _list_staleness_warnings(revision, [pair[side_index] for pair in names])
    ]
    return Comparison(
        base,
        rev,
        pairs,
        added_models=[] if models else [name for name in rev_models if name not in base_models],
        removed_models=[] if models else [name for name in base_models if name not in rev_models],
        warnings=list(dict.fromkeys(warnings)),
    )


def _resolve_revisions(root: Path, patterns: str) -> list[Revision]:
    revisions = []
    for pattern in patterns.split(","):
        experiments = list_experiments(root) if set(pattern) & set("*?[") else []
        matches = [Revision(root, *run) for run in experiments if fnmatchcase(run[0], pattern)]
        revisions += matches or [Revision.resolve(root, pattern)]
    return revisions


def _is_newer(revision: Revision, other: Revision) -> bool:
    if not (revision.commit and other.commit):
        return not revision.commit  # the workspace is newer than any commit
    commits = revision.commit, other.commit
    if run_git(revision.root, "merge-base", "--is-ancestor", *commits) is not None:
        return False
    timestamps = [
        int(read_git_output(revision.root, "log", "-1", "--format=%ct", commit))
        for commit in commits
    ]
    return timestamps[0] >= timestamps[1]


def _read_predictions(revision: Revision, model: str) -> Predictions:
    if model not in revision.models:
        raise ThimbleError(
            f"{revision.name} has no model {model}; choose from {', '.join(revision.models)}"
        )
    path = paths.get_report_path("predictions", model)
    if (content := revision.read_bytes(path)) is None:
        raise ThimbleError(
            f"{revision.name} has no {path}; run `dvc repro` in that revision and commit reports/"
        )
    data_report = revision.read_bytes(paths.DATA_REPORT) or b""
    return Predictions.from_json(content, data_report, f"{path} in {revision.name}")


def _list_staleness_warnings(revision: Revision, models: list[str]) -> list[str]:
    stale_models = [
        model
        for model in models
        if _read_locked_params(revision, model) != _flatten_params(revision.params, model)
    ]
    if stale_models or revision.commit or not models:
        return [
            f"The params of {model} in {revision.name} have changed since it ran; its "
            "reports are stale."
            for model in stale_models
        ]
    from thimble.project.staleness import find_stale_stages

    stages = {
        "preprocess",
        *(f"{stage}@{model}" for stage in ("train", "evaluate") for model in models),
    }
    return [
        f"The reports in the workspace are stale ({stage}: {cause}); run `dvc repro`."
        for stage, cause, is_output in find_stale_stages(revision)
        if stage in stages and not is_output
    ][:1]


def _merge_run_params(revisions: list[Revision], model: str) -> dict[str, Any]:
    first, *others = runs = [_read_locked_params(revision, model) for revision in revisions]
    if not others:
        return first
    names, seeds = ", ".join(revision.name for revision in revisions), [run["seed"] for run in runs]
    differing_keys = {
        key for run in others for key in run | first if run.get(key) != first.get(key)
    }
    if keys := differing_keys - {"seed"}:
        raise ThimbleError(
            f"{names} differ in {', '.join(sorted(keys))}; only the seed may differ within one "
            "side of a comparison"
        )
    if len(set(seeds)) < len(seeds):
        raise ThimbleError(
            f"{names} repeat a seed (seeds {seeds}), which would underestimate the variance; "
            "give one run per seed"
        )
    return first | {"seed": ", ".join(map(str, sorted(seeds)))}


def _read_locked_params(revision: Revision, model: str) -> dict[str, Any]:
    params = revision.get_locked_params("preprocess") | revision.get_locked_params(f"train@{model}")
    return _flatten_params(params | {"models": {model: params.get(f"models.{model}", {})}}, model)


def _flatten_params(params: dict[str, Any], model: str) -> dict[str, Any]:
    # The model's own keys get no prefix, so that they match those of another model.
    flat_params = {
        "seed": params.get("seed"),
        **dict(params["models"].get(model) or {}),
        **{
            f"{section}.{key}": value
            for section in ("data", "hardware")
            for key, value in (params.get(section) or {}).items()
        },
    }
    return {key: _coerce_number(value) for key, value in flat_params.items()}


def _coerce_number(value: object) -> object:
    try:  # PyYAML parses 1e-3 as a string
        return float(value) if isinstance(value, str) and value[:1].isdigit() else value
    except ValueError:
        return value
