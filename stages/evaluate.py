"""Evaluate the saved model named on the command line, and write its reports.

This is `thimble.evaluate_model`, with its two steps in separate processes: importing torch and
importing scikit-learn each take over a second, and so overlap.
"""

import sys
from typing import Any

import _checkout  # noqa: F401

from thimble.pipeline.stage import Stage, run_stage


def main(stage: Stage) -> None:
    from thimble.core import paths
    from thimble.core.files import write_json
    from thimble.dataset import Dataset
    from thimble.hardware.config import parse_hardware_config
    from thimble.hardware.cpu_lock import acquire_cpu_lock
    from thimble.hardware.workers import create_process_pool

    with acquire_cpu_lock(parse_hardware_config(stage.params)), create_process_pool(1) as pool:
        predictions = pool.submit(run_model, stage)
        from thimble.evaluation.metrics import compute_metrics, format_summary

        dataset = Dataset.load(paths.DATASET, ("val", "test"))
        _ = dataset.index  # read while the model runs
        metrics = compute_metrics(predictions.result(), dataset)
    for kind, report in ({"metrics": metrics} | metrics.reports).items():
        write_json(paths.get_report_path(kind, stage.model_name), report)
    print(format_summary(f"{stage.model_name}: test accuracy", metrics))


def run_model(stage: Stage) -> Any:
    from thimble.core import paths
    from thimble.dataset import Dataset
    from thimble.evaluation.evaluate import predict_held_out
    from thimble.hardware.config import parse_hardware_config
    from thimble.hardware.device import resolve_hardware
    from thimble.hardware.torch_state import use_hardware
    from thimble.model import load

    dataset = Dataset.load(paths.DATASET, ("val", "test"), stage.cache_directory)
    with use_hardware(resolve_hardware(parse_hardware_config(stage.params))) as hardware:
        model = load(paths.get_model_path(stage.model_name), hardware.device)
        return predict_held_out(model, dataset)


if __name__ == "__main__":
    run_stage("evaluate", main, model_name=sys.argv[1])
