"""The photo recipes: against fastai, in incremental rebuilds, on OOD images and as ONNX."""

import json
import shutil
from statistics import mean, median

import numpy as np
import onnxruntime
from PIL import Image

from benchmarks.harness import (
    SEEDS,
    edit_params,
    find_photo_sets,
    format_mean_and_range,
    log_progress,
    print_table,
    read_report,
    run_command,
    run_python,
    run_repro,
    run_script,
)
from benchmarks.in_process import evaluate_correctness, load_project_dataset, train_project_model
from thimble.core import paths
from thimble.core.files import read_csv
from thimble.hardware.config import HardwareConfig
from thimble.hardware.device import resolve_hardware
from thimble.hardware.torch_state import use_hardware

MODEL_PATH = paths.get_model_path("photos")
RECIPE_HEADER = ["Data set", "Images", "Accuracy, %", "Balanced, %", "Wall, s"]
OOD_IMAGE_COUNT = 200  # approximate, from each other photo set
MAX_ONNX_IMAGE_COUNT = 500
ADDED_IMAGE_COUNT = 30
REPEAT_COUNT = 5


def run_fastai_comparison(workspace):
    rows = []
    for name, source in find_photo_sets().items():
        project, wall_seconds = workspace.get_photo_project(name)
        log_progress(f"fastai on {name}")
        baseline = run_script(project, "plain_fastai.py", SEEDS[0], source, paths.SAMPLES)
        rows.append(
            [
                name,
                *_evaluate_recipe(project, wall_seconds),
                *(f"{100 * score:.1f}" for score in baseline.result.values()),
                f"{baseline.wall_seconds:.0f}",
                f"{baseline.wall_seconds / wall_seconds:.1f}x",
            ]
        )
    header = [*RECIPE_HEADER, "fastai's accuracy, %", "Balanced, %", "Wall, s", "Slowdown"]
    print_table("`photos` against fastai's first lesson", header, rows)


def run_best_recipe(workspace):
    rows = [
        [name, *_evaluate_recipe(*workspace.get_photo_project(name, "photos-best"))]
        for name in find_photo_sets()
    ]
    print_table("`photos-best`", RECIPE_HEADER, rows)


def _evaluate_recipe(project, wall_seconds):
    """Train three seeds, and return the cells of RECIPE_HEADER after the first."""
    reports = []
    for seed in SEEDS[:3]:
        edit_params(project, {"seed": seed})
        run_repro(project, "evaluate@photos")
        reports.append(read_report(project, "classes", "photos"))
    accuracy_cells = [
        format_mean_and_range([report[average]["recall"] for report in reports], decimals=1)
        for average in ("weighted avg", "macro avg")
    ]
    return [f"{len(read_csv(project / paths.SAMPLES)):,}", *accuracy_cells, f"{wall_seconds:.0f}"]


def run_inference_and_rebuilds(workspace):
    sources = find_photo_sets()
    projects = {name: workspace.get_photo_project(name)[0] for name in sources}
    test_files = {name: _list_test_files(projects[name], sources[name]) for name in sources}
    rows = []
    for name, project in projects.items():
        log_progress(f"OOD detection: {name}")
        predictions = {}
        for test_name, files in test_files.items():
            step = 1 if test_name == name else len(files) // OOD_IMAGE_COUNT
            predictions[test_name] = _predict_files(project, files[::step])
        ood_rates = [mean(row["unknown"] for row in results) for results in predictions.values()]
        onnx_step = 1 + len(predictions[name]) // MAX_ONNX_IMAGE_COUNT
        agreement = _measure_onnx_agreement(project, predictions[name][::onnx_step])
        rows.append([name, *(f"{rate:.1%}" for rate in ood_rates), agreement])
    print_table(
        f"Each model's test images, and about {OOD_IMAGE_COUNT} of each other data set",
        ["Trained on", *(f"OOD rate on {name}" for name in sources), "ONNX label agreement"],
        rows,
    )
    _run_rebuilds(workspace, *next(iter(sources.items())))


def run_builtin_ood_detection(workspace):
    names = ("fashion-mnist", "mnist")
    projects = {name: workspace.create_preprocessed_project(data=name) for name in names}
    datasets = {name: load_project_dataset(project) for name, project in projects.items()}
    test_images = [dataset.splits["test"].images for dataset in datasets.values()]
    rows = []
    for name, dataset in datasets.items():
        log_progress(f"OOD detection: {name}")
        models = [train_project_model(projects[name], dataset, "cnn", seed) for seed in SEEDS]
        accuracies = [evaluate_correctness(model, dataset).mean() for model in models]
        ood_rates = [
            [(_compute_ood_scores(model, images) > 1).mean() for model in models]
            for images in test_images
        ]
        rows.append([name, *map(format_mean_and_range, [accuracies, *ood_rates])])
    header = ["Trained on", "Accuracy, %", *(f"OOD rate on {name}, %" for name in names)]
    print_table("The default CNN, on test images", header, rows)


def _compute_ood_scores(model, images):
    # Model.predict would preprocess these already preprocessed images again.
    classifier = model.classifier
    with use_hardware(resolve_hardware(HardwareConfig(), classifier.device)):
        batches = classifier.batch_images(images)
        return classifier.map_batches(classifier.forward_with_ood_score, batches)[1].numpy()


def _list_test_files(project, source):
    rows = read_csv(project / paths.SAMPLES)
    return [source / row["path"] for row in rows if row["split"] == "test"]


def _run_predict(project, *arguments):
    return run_command(project, "thimble", "predict", MODEL_PATH, *arguments)


def _predict_files(project, files):
    return json.loads(_run_predict(project, "--json", *files).stdout)


def _measure_onnx_agreement(project, predictions):
    run_command(project, "thimble", "export", MODEL_PATH, "--force")
    session = onnxruntime.InferenceSession(project / MODEL_PATH.with_suffix(".onnx"))
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    match_count = 0
    for prediction in predictions:
        pixels = np.asarray(Image.open(prediction["path"]).convert("RGB"))
        scores = session.run(None, {"images": pixels[None]})[0]
        match_count += classes[scores.argmax()] == prediction["label"]
    return f"{match_count} of {len(predictions)}"


def _run_rebuilds(workspace, name, source):
    """Time `dvc repro` after typical edits, and check its model against a clean build's."""
    source_copy = shutil.copytree(source, workspace.directory / "incremental")
    files = sorted(source_copy.rglob("*.jpg"))
    withheld_files = files[:: len(files) // ADDED_IMAGE_COUNT][:ADDED_IMAGE_COUNT]
    withheld_contents = {file: file.read_bytes() for file in withheld_files}
    for file in withheld_files:
        file.unlink()
    project = workspace.create_project("photos", source_copy)
    edit_params(project, {"data.class_folder": "leaf"})
    seconds = {"`dvc repro`, clean build": run_repro(project)}
    edit_params(project, {"models.photos.lr": 0.001})
    seconds["after changing the head's learning rate"] = run_repro(project)
    edit_params(project, {"models.photos.lr": 0.0005, "seed": SEEDS[0]})
    for file, content in withheld_contents.items():
        file.write_bytes(content)
    seconds[f"after adding {ADDED_IMAGE_COUNT} images"] = run_repro(project)
    reference_project, _ = workspace.get_photo_project(name)
    edit_params(reference_project, {"seed": SEEDS[0]})
    run_repro(reference_project, "train@photos")

    seconds[f"`predict`, all {len(files):,}"] = _run_predict(project, source_copy).wall_seconds
    seconds["`predict`, one image"] = median(
        _run_predict(project, files[0]).wall_seconds for _ in range(REPEAT_COUNT)
    )
    seconds["`import torch`"] = median(
        run_python(project, "-c", "import torch").wall_seconds for _ in range(REPEAT_COUNT)
    )
    rows = [[task, f"{value:.1f}"] for task, value in seconds.items()]
    print_table(f"On {name}", ["Task", "Wall, s"], rows)
    actual, expected = ((root / MODEL_PATH).read_bytes() for root in (project, reference_project))
    print(f"\nThe model file is identical to a clean build's: {actual == expected}")
