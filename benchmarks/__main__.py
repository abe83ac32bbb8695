"""Run the benchmarks named on the command line, or all that have data, and print their tables."""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks import audit, label_noise, photos, reading, scale, seed_noise, splits, training
from benchmarks.harness import Workspace
from thimble.pipeline.process import tune_process

BUILTIN_BENCHMARKS = {
    "default": training.run_default_pipeline,
    "sprints": training.run_sprints,
    "mnist-best": partial(training.run_recipe, recipe="mnist-best", seed_count=2),
    "fashion-best": partial(training.run_recipe, recipe="fashion-best", seed_count=2),
    "tutorials": training.run_tutorials,
    "wrong-labels": label_noise.run_label_noise,
    "startup": training.run_startup,
    "reading": reading.run_reading,
    "scale": scale.run_scale,
    "noise": partial(seed_noise.run_seed_noise, models=seed_noise.FAST_MODELS),
    "noise-slower": partial(seed_noise.run_seed_noise, models=seed_noise.SLOW_MODELS),
    "rare": splits.run_rare_classes,
    "grouping": splits.run_grouping,
    "strangers": photos.run_builtin_ood_detection,
}
PHOTO_BENCHMARKS = {
    "photos": photos.run_fastai_comparison,
    "photos-use": photos.run_inference_and_rebuilds,
    "photos-noise": seed_noise.run_photo_seed_noise,
    "photos-best": photos.run_best_recipe,
    "tiles": splits.run_tile_splits,
    "pooled": splits.run_pooled_splits,
    "audit": audit.run_audit,
    "serve": audit.run_load_tests,
}
BENCHMARKS = BUILTIN_BENCHMARKS | PHOTO_BENCHMARKS

if __name__ == "__main__":
    names = sys.argv[1:] or list(BENCHMARKS if "PHOTOS" in os.environ else BUILTIN_BENCHMARKS)
    if unknown_names := [name for name in names if name not in BENCHMARKS]:
        sys.exit(
            f"unknown benchmark {', '.join(unknown_names)}; choose from {', '.join(BENCHMARKS)}"
        )
    # Speeds up in-process training. The environment is restored, or baselines would inherit it.
    with patch.dict(os.environ):
        tune_process()
    with tempfile.TemporaryDirectory(prefix="thimble-bench-") as directory:
        workspace = Workspace(Path(directory))
        for name in names:
            BENCHMARKS[name](workspace)
