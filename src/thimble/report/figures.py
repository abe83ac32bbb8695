"""Write the PNG files of reports/figures/."""

from matplotlib.figure import Figure

from thimble.core import paths
from thimble.core.files import write_bytes
from thimble.dataset import Dataset
from thimble.report import charts, image_grid
from thimble.report.results import ModelReports
from thimble.report.style import apply_figure_style, render_png


@apply_figure_style()
def draw_confusion(model: ModelReports) -> None:
    _save_figure(f"confusion-{model.name}", charts.plot_confusion(model))


@apply_figure_style()
def draw_prediction_grids(model: ModelReports, dataset: Dataset) -> None:
    test_paths = dataset.index.select_split("test").get_column("path")
    for prefix, make_grid in (
        ("predictions", image_grid.make_prediction_grid),
        ("mistakes", image_grid.make_mistake_grid),
    ):
        _save_figure(
            f"{prefix}-{model.name}",
            image_grid.draw_image_grid(make_grid(model, dataset.splits["test"], test_paths)),
            has_images=True,
        )


@apply_figure_style()
def draw_samples(class_names: list[str], dataset: Dataset, title: str) -> None:
    grid = image_grid.make_sample_grid(dataset.splits["train"], class_names, title)
    _save_figure("samples", image_grid.draw_image_grid(grid), has_images=True)


@apply_figure_style()
def draw_shared_charts(models: list[ModelReports]) -> None:
    """Write the charts that show all the models together."""
    _save_figure("loss", charts.plot_learning_curves(models, "loss"))
    _save_figure("accuracy", charts.plot_learning_curves(models, "accuracy"))
    _save_figure("class-accuracy", charts.plot_class_recall(models))
    _save_figure("reliability", charts.plot_reliability_diagram(models))


def _save_figure(name: str, figure: Figure, has_images: bool = False) -> None:
    write_bytes(paths.FIGURES / f"{name}.png", render_png(figure, has_images))
