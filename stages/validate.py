"""Validate params.yaml before any other stage starts, and before DVC deletes any output."""

import _checkout  # noqa: F401

from thimble.pipeline.stage import Stage, run_stage


def main(stage: Stage) -> None:
    from thimble.core import paths
    from thimble.core.files import write_text
    from thimble.project.validation import validate_source
    from thimble.training.config import parse_run_configs

    parse_run_configs(stage.params)
    validate_source(stage.params.get("data"))
    # Constant content: a dep on this file orders a stage after this one, but never reruns it.
    write_text(paths.VALIDATED, "params.yaml is valid\n")


if __name__ == "__main__":
    run_stage("validate", main)
