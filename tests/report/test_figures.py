import subprocess
import sys
import warnings
from pathlib import Path

import matplotlib
import numpy as np
import pytest

import thimble
from tests.helpers.samples import create_bar_images
from thimble.core import paths
from thimble.dataset import Dataset, SampleIndex, Split
from thimble.evaluation.predictions import Predictions, SplitPredictions
from thimble.report import charts, figures
from thimble.report.results import ModelReports
from thimble.report.style import make_display_names

HOST_RC_PARAMS = {
    "font.size": 20,  # set by RC_OVERRIDES
    "font.family": "serif",  # left at its default
    "figure.facecolor": "red",
    "lines.linewidth": 5,
    "text.parse_math": True,
}


@pytest.fixture
def draw_all_figures(tmp_path, monkeypatch):
    """Call the four drawing functions, and return the PNG bytes by file name."""
    monkeypatch.chdir(tmp_path)
    images, labels = create_bar_images(30, classes=2)
    split, names = Split(images, labels), ["$5-$10", "other"]
    index = SampleIndex([{"split": "test", "path": "猫.png"}] * 30)  # the font lacks this glyph
    dataset = Dataset(None, {"train": split, "test": split}, index)
    test = SplitPredictions(labels, np.zeros_like(labels), np.full(30, 0.9), np.arange(30))
    epoch = {"epoch": 1, "train_loss": 1, "val_loss": 2, "train_accuracy": 1, "val_accuracy": 0.5}
    model = ModelReports(
        name="cnn",
        history=[epoch],
        metrics={"ece": 0.4},
        classes=[{"recall": 1}, {"recall": 0}],
        confusion=np.array([[15, 0], [15, 0]]),
        predictions=Predictions("", names, {"val_is_test": True}, {"test": test}),
    )

    def draw_figures():
        figures.draw_confusion(model)
        figures.draw_prediction_grids(model, dataset)
        figures.draw_samples(names, dataset, "title")
        figures.draw_shared_charts([model])
        return {path.name: path.read_bytes() for path in paths.FIGURES.iterdir()}

    return draw_figures


def test_import_leaves_rc_params_and_warning_filters_unchanged():
    code = f"""
import warnings, matplotlib
matplotlib.rcParams.update({HOST_RC_PARAMS})
expected = matplotlib.rcParams.copy()
import thimble.report.figures
assert matplotlib.rcParams.copy() == expected
assert "Glyph" not in str(warnings.filters)
"""
    subprocess.run([sys.executable, "-c", code], cwd=Path(thimble.__file__).parents[1], check=True)


@pytest.mark.filterwarnings("error:Glyph")
def test_drawing_leaves_rc_params_and_warning_filters_unchanged(draw_all_figures):
    with matplotlib.rc_context(HOST_RC_PARAMS):
        expected_params, expected_filters = matplotlib.rcParams.copy(), list(warnings.filters)
        draw_all_figures()
        assert matplotlib.rcParams.copy() == expected_params
        assert warnings.filters == expected_filters


def test_host_rc_params_do_not_change_png_bytes(draw_all_figures):
    expected = draw_all_figures()
    assert len(expected) == 8
    with matplotlib.rc_context(HOST_RC_PARAMS):
        assert draw_all_figures() == expected


def test_class_name_with_missing_glyphs_is_replaced_by_index():
    assert make_display_names(["été", "猫", "개"]) == ["été", "class #1", "class #2"]


def test_charts_of_many_classes_list_worst_classes_first():
    names, confusion = [f"kind {index}" for index in range(81)], 9 * np.eye(81, dtype=int)
    confusion[70, 3], confusion[5, 6] = 7, 2
    class_metrics = [{"recall": row.max() / row.sum()} for row in confusion]
    predictions = Predictions("", names, {}, {"test": SplitPredictions(*[np.zeros(1, int)] * 4)})
    model = ModelReports("cnn", [], {}, class_metrics, confusion, predictions)

    def get_tick_labels(figure):
        return [label.get_text() for label in figure.axes[0].get_yticklabels()]

    assert get_tick_labels(charts.plot_confusion(model)) == ["kind 70 → kind 3", "kind 5 → kind 6"]
    assert get_tick_labels(charts.plot_class_recall([model]))[:2] == ["kind 70", "kind 5"]
