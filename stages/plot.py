"""Draw the figures of the model named on the command line, or else the shared ones and the page."""

import json
import sys

import _checkout  # noqa: F401

from thimble.pipeline.stage import Stage, run_stage


def draw_model_figures(stage: Stage) -> None:
    from thimble.core import paths
    from thimble.core.files import write_csv
    from thimble.dataset import Dataset
    from thimble.hardware.workers import create_process_pool
    from thimble.report import figures
    from thimble.report.results import MISTAKE_COLUMNS, list_mistakes, read_model_reports

    model = read_model_reports(stage.model_name)
    with create_process_pool(1) as pool:
        chart = pool.submit(figures.draw_confusion, model)
        dataset = Dataset.load(paths.DATASET, splits=("test",))
        mistakes = list_mistakes(model, dataset.index)
        write_csv(paths.get_report_path("mistakes", model.name), mistakes, MISTAKE_COLUMNS)
        figures.draw_prediction_grids(model, dataset)
        chart.result()


def write_report(stage: Stage) -> None:
    from thimble.core import paths
    from thimble.core.files import write_csv, write_text
    from thimble.dataset import Dataset
    from thimble.hardware.workers import create_process_pool
    from thimble.report import figures
    from thimble.report.page import render_page
    from thimble.report.results import list_curve_points, read_model_reports

    # From params, because a removed model's reports remain until `thimble prune`.
    # Sorted, because DVC does not detect a change of key order.
    models = [read_model_reports(name) for name in sorted(stage.params["models"])]
    with create_process_pool(1) as pool:
        charts = pool.submit(figures.draw_shared_charts, models)
        dataset = Dataset.load(paths.DATASET, splits=("train", "test"))
        data_report = json.loads(paths.DATA_REPORT.read_bytes())
        write_csv(paths.REPORTS / "curves.csv", list_curve_points(models))
        figures.draw_samples(models[0].display_names, dataset, data_report["title"])
        write_text(paths.HTML_REPORT, render_page(models, data_report, dataset))
        charts.result()
    print(f"wrote {paths.HTML_REPORT}")


if __name__ == "__main__":
    if sys.argv[1:]:
        run_stage("draw", draw_model_figures, model_name=sys.argv[1])
    else:
        run_stage("plot", write_report)
