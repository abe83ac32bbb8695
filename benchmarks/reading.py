"""The time to read image directories and tables, against the usual loaders; and to predict."""

from statistics import median

import numpy as np
from PIL import Image

from benchmarks.harness import log_progress, print_table, run_command, run_python
from benchmarks.in_process import load_project_dataset

REPEAT_COUNT = 5
JPEG_SETS = [(3000, (150, 112)), (1000, (640, 480)), (60, (4000, 3000))]  # (count, size)
# Each reader is (setup code, timed code). Thimble's is read_source, since load_dataset also groups
# and splits the samples, which the baselines do not.
READERS = {
    "Thimble": (
        "from thimble.data.config import DataConfig; "
        "from thimble.data.readers.source import read_source; import joblib",
        "read_source(DataConfig(source=path))",
    ),
    "ImageFolder": (
        "from torch.utils.data import DataLoader; from torchvision import datasets, transforms",
        "transform = transforms.Compose([transforms.Resize((32, 32)), transforms.PILToTensor()]); "
        "list(DataLoader(datasets.ImageFolder(path, transform), batch_size=64, num_workers=2, "
        "multiprocessing_context='fork'))",  # by default each worker imports torch again
    ),
    "pandas.read_csv": ("import pandas", "pandas.read_csv(path)"),
}


def run_reading(workspace):
    project = workspace.get_default_project("fashion-mnist")
    dataset = load_project_dataset(project)
    log_progress("reading: writing the input files")
    jpeg_sources = {
        f"{count:,} JPEGs of {size[0]}x{size[1]}": _write_jpegs(workspace.directory, count, size)
        for count, size in JPEG_SETS
    }
    table_path = _write_table(workspace.directory, dataset)
    rows = [
        [description, *_compare_readers(source, "ImageFolder")]
        for description, source in jpeg_sources.items()
    ]
    rows.append(["a CSV of 60,000 rows", *_compare_readers(table_path, "pandas.read_csv")])
    header = ["Input", "Baseline", "After imports, s", "Slowdown", "Whole process, s", "Slowdown"]
    print_table("Reading (Thimble / baseline)", header, rows)

    png_directory = workspace.directory / "test-images"
    png_directory.mkdir()
    for index, image in enumerate(dataset.splits["test"].images):
        Image.fromarray(image[..., 0]).save(png_directory / f"{index}.png")
    _run_predict(project, workspace.directory / "photos-4000/0/0.jpg", png_directory)


def _run_predict(project, photo_path, png_directory):
    predict_command = ["thimble", "predict", "models/cnn.safetensors"]
    commands = {
        '`python -c "import torch"`': ["python", "-c", "import torch"],
        "one 12-megapixel photo": [*predict_command, photo_path],
        "10,000 PNG files": [*predict_command, png_directory],
    }
    trials = [
        [run_command(project, *command) for command in commands.values()]
        for _ in range(REPEAT_COUNT)
    ]
    import_seconds = median(trial[0].wall_seconds for trial in trials)
    rows = []
    for task, runs in zip(commands, zip(*trials, strict=True), strict=True):
        seconds, peak_mb = median(run.wall_seconds for run in runs), runs[0].peak_bytes / 1e6
        rows.append([task, f"{seconds:.2f}", f"{seconds / import_seconds:.2f}x", f"{peak_mb:.0f}"])
    header = ["Task", "Wall, s", "Relative to `import torch`", "Peak RSS, MB"]
    print_table("`thimble predict`, default CNN", header, rows)


def _compare_readers(source, baseline_name):
    trials = [
        [_time_reader(source, *READERS[name]) for name in ("Thimble", baseline_name)]
        for _ in range(REPEAT_COUNT)
    ]
    cells = [baseline_name]
    for attribute in ("result", "wall_seconds"):  # without and with the imports
        seconds, baseline_seconds = (
            median(getattr(run, attribute) for run in runs) for runs in zip(*trials, strict=True)
        )
        cells += [f"{seconds:.2f} / {baseline_seconds:.2f}", f"{baseline_seconds / seconds:.1f}x"]
    return cells


def _time_reader(source, setup_code, timed_code):
    code = (
        f"import pathlib, sys, time; {setup_code}; path = pathlib.Path(sys.argv[1]); "
        f"start = time.perf_counter(); {timed_code}; print(time.perf_counter() - start)"
    )
    return run_python(source.parent, "-c", code, source)


def _write_jpegs(parent, count, size):
    """Write blurred colors with noise, which compress about as well as real photos."""
    directory, rng = parent / f"photos-{size[0]}", np.random.default_rng(0)
    noise = Image.effect_noise(size, 40).convert("RGB")
    for index in range(count):
        colors = Image.fromarray(rng.integers(256, size=(9, 12, 3), dtype=np.uint8))
        class_directory = directory / str(index % 4)
        class_directory.mkdir(parents=True, exist_ok=True)
        image = Image.blend(colors.resize(size), noise, 0.1)
        image.save(class_directory / f"{index}.jpg", quality=85)
    return directory


def _write_table(directory, dataset):
    path = directory / "table.csv"
    with path.open("w") as file:
        print("label", *(f"pixel{index}" for index in range(784)), sep=",", file=file)
        for split in (dataset.splits["train"], dataset.splits["val"]):
            for label, image in zip(split.labels, split.images, strict=True):
                print(",".join(map(str, [label, *image.ravel().tolist()])), file=file)
    return path
