"""Grids of images with captions."""

import math
import textwrap
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from thimble.core.text import escape_unprintable
from thimble.dataset import Images, Labels, Split, to_pil_image
from thimble.report.results import ModelReports
from thimble.report.style import COLORS, truncate_text

TILE_SIZE, CELL_WIDTH, LINE_HEIGHT, TITLE_HEIGHT = 100, 132, 14, 36  # pixels
MAX_LINE_LENGTH = 17  # characters that fit under a tile
MAX_CLASSES_SHOWN = 40


class Tile(NamedTuple):
    image: Images
    caption: str
    is_misclassified: bool = False


class ImageGrid(NamedTuple):
    title: str
    tiles: list[Tile]
    column_count: int = 8


def draw_image_grid(grid: ImageGrid) -> Figure:
    """Paste all tiles into one image, which renders much faster than one Axes per tile."""
    title, tiles, column_count = grid
    line_count = max((tile.caption.count("\n") + 1 for tile in tiles), default=0)
    cell_height = TILE_SIZE + LINE_HEIGHT * line_count + 14
    row_count = math.ceil(len(tiles) / column_count)
    width, height = column_count * CELL_WIDTH, TITLE_HEIGHT + row_count * cell_height
    canvas = Image.new("RGB", (width, height), "white")
    figure = Figure((width / 100, height / 100), dpi=100)
    figure.text(0.5, 1 - 10 / height, title, ha="center", va="top", size=11)
    for index, tile in enumerate(tiles):
        image = to_pil_image(tile.image)
        scale = TILE_SIZE / max(image.size)
        size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
        image = image.resize(size, Image.Resampling.NEAREST if scale > 1 else Image.Resampling.BOX)
        center = index % column_count * CELL_WIDTH + CELL_WIDTH // 2
        top = TITLE_HEIGHT + index // column_count * cell_height
        left = center - image.width // 2
        if tile.is_misclassified:
            canvas.paste(COLORS[1], (left - 3, top - 3, left + size[0] + 3, top + size[1] + 3))
        canvas.paste(image, (left, top))
        figure.text(
            center / width,
            1 - (top + TILE_SIZE + 5) / height,
            tile.caption,
            ha="center",
            va="top",
            size=8,
            color="#a84300" if tile.is_misclassified else "black",
        )
    figure.figimage(np.asarray(canvas), zorder=-1)
    return figure


def make_sample_grid(train: Split, classes: list[str], title: str) -> ImageGrid:
    """Return a grid of training images, with one class per column.

    With more than 10 classes, it holds one image for each of the first MAX_CLASSES_SHOWN.
    """
    column_count = 8 if len(classes) > 10 else len(classes) * math.ceil(6 / len(classes))
    shown_count = min(len(classes), MAX_CLASSES_SHOWN)
    indices_by_class = [np.flatnonzero(train.labels == label) for label in range(shown_count)]
    tiles = []
    for tile_index in range(shown_count if len(classes) > 10 else 3 * column_count):
        offset, label = divmod(tile_index, shown_count)
        image = train.images[indices_by_class[label][offset % len(indices_by_class[label])]]
        tiles.append(Tile(image, _wrap_caption(classes[label])))
    suffix = f", {shown_count} of the {len(classes)} classes" if shown_count < len(classes) else ""
    return ImageGrid(
        f"{truncate_text(title, 30)}: training images after preprocessing{suffix}",
        tiles,
        column_count,
    )


def _wrap_caption(text: str) -> str:
    return "\n".join(textwrap.wrap(truncate_text(text, 2 * MAX_LINE_LENGTH), MAX_LINE_LENGTH))


def make_prediction_grid(model: ModelReports, test: Split, paths: list[str]) -> ImageGrid:
    # Evenly spaced indices, because the test set may be sorted by class.
    indices = np.unique(np.linspace(0, len(test) - 1, 24).astype(int))
    return ImageGrid(
        f"{model.name}: predictions, ✓ correct and ✗ incorrect",
        _make_prediction_tiles(model, test, paths, indices),
    )


def make_mistake_grid(model: ModelReports, test: Split, paths: list[str]) -> ImageGrid:
    indices = model.predictions.test.rank_mistakes()[:16]
    title = "the most confident mistakes" if len(indices) else "no mistakes on the test set"
    return ImageGrid(f"{model.name}: {title}", _make_prediction_tiles(model, test, paths, indices))


def _make_prediction_tiles(
    model: ModelReports, test: Split, paths: list[str], indices: Labels
) -> list[Tile]:
    predictions, names, tiles = model.predictions.test, model.display_names, []
    for index in indices:
        predicted, actual = predictions.predicted[index], predictions.actual[index]
        symbol = "✓" if predicted == actual else "✗"
        predicted_name = truncate_text(names[predicted], 26)
        lines = [
            _wrap_caption(f"{symbol} {predicted_name} {predictions.confidence[index]:.0%}"),
            *([_wrap_caption(f"actual: {names[actual]}")] if predicted != actual else []),
            truncate_text(escape_unprintable(paths[index].rpartition("/")[2]), MAX_LINE_LENGTH),
        ]
        tiles.append(Tile(test.images[index], "\n".join(lines), predicted != actual))
    return tiles
