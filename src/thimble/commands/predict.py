"""`thimble predict`."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from thimble.core.files import write_bytes, write_csv
from thimble.core.log import logger
from thimble.core.paths import DATASET
from thimble.core.text import escape_unprintable, format_table
from thimble.data.images.decode import allow_large_images
from thimble.dataset import Dataset
from thimble.errors import ThimbleError
from thimble.hardware.config import HardwareConfig
from thimble.hardware.device import resolve_hardware
from thimble.hardware.torch_state import use_hardware
from thimble.inference.inputs import InputImage, read_inputs
from thimble.inference.predict import iterate_predictions
from thimble.model import Model, Prediction, load
from thimble.project.revision import require_project_root

MAX_GRID_IMAGES = 64
MAX_ALIGNED_ROWS = 500  # rich lays out only about 2,000 rows a second
Row = dict[str, Any]


def run_predict(
    model_file: Path,
    paths: list[Path],
    test_index: int | None,
    top_k: int,
    as_json: bool,
    csv_path: Path | None,
    grid_path: Path | None,
    label_column: str,
) -> bool:
    """Print or write the predictions, and return whether every input could be read."""
    rows: list[Row] = []
    grid_predictions: list[Prediction] = []
    error_count = 0
    with allow_large_images(), use_hardware(resolve_hardware(HardwareConfig(device="cpu"))):
        model = load(model_file)
        inputs, extra_columns = (
            (read_inputs(paths, model.info, label_column), {})
            if test_index is None
            else _read_test_image(model, test_index)
        )
        for result in iterate_predictions(model, inputs):
            if isinstance(result, ThimbleError):
                logger.error(escape_unprintable(result))
                error_count += 1
                continue
            rows.append(result.to_json(top_k) | extra_columns)
            if len(grid_predictions) < MAX_GRID_IMAGES:
                grid_predictions.append(result)

    if grid_path and rows:
        _save_image_grid(grid_predictions, len(rows), grid_path)
    if csv_path and rows:
        write_csv(csv_path, [_flatten_row(row, min(top_k, len(model.classes))) for row in rows])
        logger.info(f"wrote {len(rows):,} predictions to {csv_path}")
    if as_json:
        print("[" + ",\n ".join(map(json.dumps, rows)) + "]")
    elif rows and not csv_path:
        print(_format_rows(rows))
    return error_count == 0


def _read_test_image(model: Model, index: int) -> tuple[Iterable[InputImage | ThimbleError], Row]:
    dataset = Dataset.load(require_project_root() / DATASET, splits=("test",))
    test, infos = dataset.splits["test"], (dataset.info, model.info)
    actual, expected = ((info.classes, info.input_spec.shape, info.mean) for info in infos)
    if actual != expected:
        raise ThimbleError(f"this model was trained on other data than {DATASET}; run `dvc repro`")
    if index >= len(test):
        raise ThimbleError(f"--test-index is {index}, and the test images are 0 to {len(test) - 1}")
    image = InputImage(test.images[index], "test", index)
    return [image], {"actual": model.classes[test.labels[index]]}


def _flatten_row(row: Row, top_k: int) -> Row:
    runners_up = {
        f"{key}_{rank + 1}": row["top"][rank][key] if row["top"] else None
        for rank in range(1, top_k)
        for key in ("label", "confidence")
    }
    columns = {key: value for key, value in row.items() if key not in ("top", "unknown")}
    return columns | runners_up | {"unknown": row["unknown"]}


def _format_rows(rows: list[Row]) -> str:
    actual = ["actual"] if "actual" in rows[0] else []
    lines = [["path", *actual, "label", "confidence", "next", ""]]
    for row in rows:
        location = row["path"] if row["index"] is None else f"{row['path']} #{row['index']}"
        runners_up = ", ".join(map("{label} {confidence:.1%}".format_map, row["top"][1:]))
        best = ["(blank)", ""] if row["blank"] else [row["label"], f"{row['confidence']:.1%}"]
        flag = "unknown" if row["unknown"] and not row["blank"] else ""
        lines.append([location, *(row[key] for key in actual), *best, runners_up, flag])
    if len(rows) > MAX_ALIGNED_ROWS:
        return "\n".join("\t".join(map(escape_unprintable, line)) for line in lines)
    return format_table(lines)


def _save_image_grid(predictions: list[Prediction], total_count: int, path: Path) -> None:
    from thimble.report.image_grid import ImageGrid, Tile, draw_image_grid
    from thimble.report.style import apply_figure_style, render_png, truncate_text

    tiles = []
    for item in predictions:
        name = Path(item.path or "").name if item.index is None else f"#{item.index}"
        lines = [
            "(blank)"
            if item.label is None
            else f"{truncate_text(item.label, 12)} {item.confidence:.0%}",
            *["unknown"] * item.unknown,
            truncate_text(escape_unprintable(name), 16),
        ]
        tiles.append(Tile(item.image, "\n".join(lines)))
    suffix = f": the first {len(tiles)} of {total_count:,}" if total_count > len(tiles) else ""
    grid = ImageGrid(f"Model inputs{suffix}", tiles, min(8, max(2, len(tiles))))
    with apply_figure_style():
        write_bytes(path, render_png(draw_image_grid(grid), has_images=True))
