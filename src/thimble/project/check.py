"""Checking that a project's reports are current and meet its floors."""

from thimble.core.paths import PARAMS_FILE
from thimble.errors import ThimbleError
from thimble.project.floors import FLOORS_FILE, find_floor_violations
from thimble.project.prune import list_orphaned_stages
from thimble.project.repair import find_damage
from thimble.project.revision import LOCK_FILE, Revision
from thimble.project.staleness import find_stale_stages


def check_project(workspace: Revision) -> dict[str, list[str]]:
    """Return the problems found, under headings that give the remedy. Needs no data or cache."""
    if damage := [item.description for item in find_damage(workspace)]:
        return {"Left by an interrupted run. Run `thimble mend`:": damage}
    try:
        stale, orphaned = find_stale_stages(workspace), list_orphaned_stages(workspace)
    except ThimbleError as error:
        return {str(error): []}
    problems = {
        "Out of date. Run `dvc repro` and commit what it writes:": [
            f"{item.stage}: {item.cause}" for item in stale
        ],
        "Left by a removed model. Run `thimble prune`, then `dvc repro`:": [
            f"{stage}: in {LOCK_FILE}, but its model is not in {PARAMS_FILE}" for stage in orphaned
        ],
        f"Not meeting {FLOORS_FILE}:": list(find_floor_violations(workspace)),
    }
    return {heading: lines for heading, lines in problems.items() if lines}
