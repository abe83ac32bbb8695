"""The shared figure style, and deterministic rendering to small PNG files."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font
from PIL import Image

# The Okabe-Ito palette, which is safe for color-blind readers.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
MARKERS = "osD^vPX"
RC_OVERRIDES = {
    "text.parse_math": False,  # a class name such as $5-$10 is not mathtext
    "font.size": 9,
    "figure.dpi": 110,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
}


@contextmanager
def apply_figure_style() -> Iterator[None]:
    """Use matplotlib's defaults plus RC_OVERRIDES, and restore the host's settings on exit.

    Works as a context manager or a decorator. It must enclose both the creation of a figure and
    `render_png`, since both read rcParams. It is not thread-safe, because rcParams is global.
    """
    with matplotlib.rc_context(), warnings.catch_warnings():
        # Start from the defaults, so that a user's matplotlibrc cannot change a tracked file.
        matplotlib.style.use(["default", RC_OVERRIDES])
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # in file names or titles
        yield


def create_chart(
    width: float, height: float, left: float = 0.7, bottom: float = 0.5
) -> tuple[Figure, Axes]:
    """Return a figure with one Axes. The Axes size and the two margins are in inches.

    The margins are fixed, because automatic layout draws the figure twice.
    """
    figure = Figure((left + width + 0.2, bottom + height + 0.4))
    total_width, total_height = figure.get_size_inches()
    box = (left / total_width, bottom / total_height, width / total_width, height / total_height)
    return figure, figure.add_axes(box)


def truncate_text(text: str, max_length: int = 18) -> str:
    """Collapse whitespace, and shorten `text` to `max_length` with an ellipsis in the middle."""
    text = " ".join(text.split())
    return (
        text
        if len(text) <= max_length
        else f"{text[: max_length // 2]}…{text[-(max_length - 1) // 2 :]}"
    )


def make_display_names(classes: list[str]) -> list[str]:
    """Return the class names, with `class #INDEX` for those that the font has no glyphs for.

    The class table of the HTML report maps each index back to its name.
    """
    charmap = get_font(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")).get_charmap()
    return [
        name
        if all(ord(character) in charmap for character in " ".join(name.split()))
        else f"class #{index}"
        for index, name in enumerate(classes)
    ]


def estimate_text_width(texts: list[str]) -> float:
    """Return the approximate width of the longest text, in inches."""
    return 0.08 * max(map(len, texts)) + 0.1


def render_png(figure: Figure, has_images: bool = False) -> bytes:
    """Return the figure as PNG bytes.

    Unless `has_images` is true, it is quantized to a palette, which takes a third of the space
    in git.
    """
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    image = Image.frombytes("RGBA", size, pixels).convert("RGB")
    if not has_images:  # MAXCOVERAGE preserves pure white, and keeps enough gray levels
        image = image.quantize(128, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    image.save(buffer := io.BytesIO(), "PNG", compress_level=1 if has_images else 6)
    return buffer.getvalue()
