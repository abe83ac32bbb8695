"""Each stage's time and memory, from MNIST's size up to memory-mapped data sets."""

import math
import re
import subprocess
import sys
import time

import numpy as np
import psutil

from benchmarks.harness import Measurement, edit_params, log_progress, print_table
from thimble.core import paths

SHAPES = [(60_000, 28, 28, 1), (600_000, 28, 28, 1), (3_000, 224, 224, 3), (85_600, 224, 224, 3)]
STAGES = ("preprocess", "train", "evaluate")
VAL_COUNT = 100
# So little compute that the time to load the images is significant.
LARGE_IMAGE_PARAMS = {"first_kernel": 8, "first_stride": 8, "batch_size": 64, "gamma": 1}


def run_scale(workspace):
    rows = []
    for count, *shape in SHAPES:
        log_progress(f"scale: {count} of {shape}")
        source = _write_random_arrays(workspace.directory / "scale", count, shape)
        project = workspace.create_project("fashion-sprint", source)
        params = {"epochs": 1, "min_epoch_images": 0}
        params |= LARGE_IMAGE_PARAMS if shape[0] > 64 else {}
        edit_params(project, {f"models.cnn.{key}": value for key, value in params.items()})
        edit_params(project, {"data.size": shape[0], "data.validation": VAL_COUNT})
        runs = {stage: _measure_stage(project, stage) for stage in STAGES}
        # The last column of the last line that the train stage logs.
        epoch_seconds = float(re.findall(r"([\d.]+)\n", runs["train"].stdout)[-1])
        rows.append(
            [
                f"{count:,} of {'x'.join(map(str, shape))}",
                f"{count * math.prod(shape) / 2**30:.2f}",
                *(f"{run.wall_seconds:.1f}, {run.peak_bytes / 1e9:.2f}" for run in runs.values()),
                f"{(0.8 * count - VAL_COUNT) / epoch_seconds:,.0f}",
            ]
        )
        (project / paths.DATASET).unlink()
    stage_columns = [f"`{stage}`: s, private GB" for stage in STAGES]
    header = ["Images", "GiB", *stage_columns, "Training images/s"]
    print_table("Scale: one epoch of a small CNN on random pixels", header, rows)


def _measure_stage(project, stage):
    """Measure private memory, which excludes file-backed pages that the kernel can evict."""
    command = [sys.executable, f"stages/{stage}.py", "cnn"]
    start, peak_bytes = time.perf_counter(), 0
    with psutil.Popen(command, cwd=project, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            try:
                usages = [member.memory_info() for member in (process, *process.children())]
                peak_bytes = max(peak_bytes, sum(usage.rss - usage.shared for usage in usages))
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.05)
        assert process.returncode == 0, f"{command} exited with status {process.returncode}"
        return Measurement(time.perf_counter() - start, peak_bytes, process.stdout.read())


def _write_random_arrays(directory, count, shape):
    rng = np.random.default_rng(0)
    directory.mkdir(exist_ok=True)
    images = np.lib.format.open_memmap(directory / "images.npy", "w+", np.uint8, (count, *shape))
    for chunk in np.array_split(images, 1 + images.size // 2**26):
        chunk[:] = np.frombuffer(rng.bytes(chunk.size), np.uint8).reshape(chunk.shape)
    images.flush()
    np.save(directory / "labels.npy", rng.integers(10, size=count))
    return directory
