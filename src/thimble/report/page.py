"""The HTML report. It works offline, and links to the PNG files in figures/."""

from itertools import combinations
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from thimble.dataset import Dataset, encode_data_url
from thimble.evaluation.matching import match_runs
from thimble.report.results import ModelReports


def render_page(models: list[ModelReports], data_report: dict[str, Any], dataset: Dataset) -> str:
    """Return the HTML of the report. `data_report` is the content of reports/data.json."""
    test = dataset.splits["test"]
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(
        percent=lambda value, digits=2: f"{value:.{digits}%}",
        percentage_points=lambda value: f"{100 * value:+.2f}",
        thousands=lambda value: f"{value:,}",
        thumbnail_url=lambda index: encode_data_url(test.images[index], 128),
    )
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))

    differences = [
        (base.name, other.name, matched.difference)
        for base, other in combinations(models, 2)
        if (matched := match_runs([base.predictions], [other.predictions], "test"))
    ]
    counts_by_class: dict[str, list[int]] = {}
    for row in data_report["counts"]:
        counts_by_class.setdefault(row["class"], []).append(row["images"])
    return (
        template.render(
            models=models,
            differences=differences,
            data=data_report,
            counts_by_class=counts_by_class,
            test_paths=dataset.index.select_split("test").get_column("path"),
        )
        + "\n"
    )
