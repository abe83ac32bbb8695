"""floors.yaml: the minimum test scores that `thimble check` accepts."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from thimble.core import paths
from thimble.core.config import require_mapping
from thimble.core.files import escape_plot_label
from thimble.errors import find_closest_match
from thimble.project.revision import Revision

FLOORS_FILE = Path("floors.yaml")


def read_floors(workspace: Revision) -> dict[str, Any]:
    """Return the floors by model for the current data.source, however the file spells its path."""
    root = workspace.root
    floors: dict[str, Any] = {}
    for source, block in workspace.read_yaml(FLOORS_FILE).items():
        key = f"{FLOORS_FILE}: {source} (a data.source, over its models' floors)"
        by_model = require_mapping(block or {}, key)
        if (root / Path(source).expanduser()).resolve() == (root / workspace.source).resolve():
            floors |= by_model
    return floors


def find_floor_violations(workspace: Revision) -> Iterator[str]:
    """Yield a message for each floor that is not met or is invalid."""
    for model, block in read_floors(workspace).items():
        if model not in workspace.models:
            yield (
                f"{model} has a floor but is not in {paths.PARAMS_FILE}; remove it, or did you "
                f"mean {find_closest_match(model, workspace.models)}?"
            )
            continue
        try:
            scores = _read_scores(workspace, model)
        except ValueError, KeyError, TypeError:
            yield f"evaluate@{model}: no scores to compare with its floors"
            continue
        for name, floor in _flatten_floors(block).items():
            if name not in scores:
                yield (
                    f"{model}: there is no {name}; did you mean {find_closest_match(name, scores)}?"
                )
            elif type(floor) not in (int, float) or not 0 <= floor <= 1:
                yield f"{model}: the floor is {floor!r}; use a fraction, such as 0.93"
            elif (score := scores[name]) is None:
                yield f"evaluate@{model}: {name} has a floor, and no test images"
            elif score < floor:
                yield f"evaluate@{model}: {name} at {score:.2%} is below its floor of {floor:.2%}"


def _flatten_floors(block: Any) -> dict[str, Any]:
    if not isinstance(block, dict):
        return {"accuracy": block}
    classes = require_mapping(block.get("classes", {}), f"{FLOORS_FILE}: classes")
    return {
        **{str(key): floor for key, floor in block.items() if key != "classes"},
        **{f"classes.{escape_plot_label(name)}": floor for name, floor in classes.items()},
    }


def _read_scores(workspace: Revision, model: str) -> dict[str, float | None]:
    class_report = workspace.read_json(paths.get_report_path("classes", model))
    return {
        "accuracy": workspace.read_json(paths.get_report_path("metrics", model))["accuracy"],
        "balanced_accuracy": class_report["macro avg"]["recall"],
    } | {f"classes.{row['class']}": row["recall"] for row in class_report["classes"]}
