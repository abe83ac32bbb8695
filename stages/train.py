"""Train the model named on the command line, and write its model file and its history."""

import os
import sys

import _checkout  # noqa: F401

from thimble.pipeline.stage import Stage, run_stage


def main(stage: Stage) -> None:
    from thimble.hardware.config import parse_hardware_config
    from thimble.hardware.cpu_lock import acquire_cpu_lock
    from thimble.hardware.distributed import launch_workers, needs_launcher

    hardware = parse_hardware_config(stage.params)
    with acquire_cpu_lock(hardware):
        if needs_launcher(hardware):
            launch_workers(hardware)  # reruns this script once per process
        else:
            train_and_save(stage)


def train_and_save(stage: Stage) -> None:
    from thimble.core import paths
    from thimble.core.files import write_csv
    from thimble.dataset import Dataset
    from thimble.errors import ThimbleError
    from thimble.training.checkpoint import Checkpoint
    from thimble.training.loop import DivergenceError
    from thimble.training.run import train_model

    name, params = stage.model_name, stage.params
    model_path = paths.get_model_path(name)
    dataset = Dataset.load(paths.DATASET, ("train", "val"), stage.cache_directory)
    checkpoint = Checkpoint(
        paths.get_checkpoint_path(name), stage.compute_code_hash(), stage.verify_inputs
    )
    try:
        model = train_model(
            dataset,
            params["models"].get(name),
            params["seed"],
            hardware=params["hardware"],
            name=name,
            checkpoint=checkpoint,
        )
    except DivergenceError as error:  # DVC has already deleted the previous model
        advice = f"`dvc checkout {model_path.as_posix()}` restores the previous model"
        raise ThimbleError(f"{error}. {advice}") from error
    if os.environ.get("RANK", "0") == "0" or model.training["environment"]["processes"] == 1:
        model.save(model_path)
        write_csv(paths.get_report_path("history", name), model.history)
        checkpoint.path.unlink(missing_ok=True)


if __name__ == "__main__":
    run_stage("train", main, model_name=sys.argv[1])
