"""The public Python API, as a script or a notebook uses it."""

import inspect
import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import thimble
from tests.helpers.projects import PARAMS, ROOT
from tests.helpers.samples import create_bar_images, create_tiny_backbone, write_photos
from thimble.core.files import read_csv
from thimble.dataset import Dataset
from thimble.errors import ThimbleError

MLP, HARDWARE = PARAMS["models"]["mlp"], PARAMS["hardware"]
IMAGES, LABELS = create_bar_images(150)

HOST_PROGRAM = """
import logging, random, sys, warnings
import numpy as np, torch
from PIL import Image
import thimble

def get_host_state():
    tiny = torch.full([2**21], 1e-30, dtype=torch.float32, device="cpu") * 1e-10  # on every thread
    return (
        torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist(),
        torch.get_num_threads(), torch.get_deterministic_debug_mode(), torch.is_grad_enabled(),
        torch.get_default_dtype(), torch.get_float32_matmul_precision(),
        torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark,
        torch.utils.deterministic.fill_uninitialized_memory, torch.is_autocast_enabled("cpu"),
        int(tiny.view(torch.int32).count_nonzero()), Image.MAX_IMAGE_PIXELS,
        logging.root.handlers[:], logging.getLogger("thimble").handlers[:],
    )

def assert_host_state(expected):
    changed = [i for i, value in enumerate(get_host_state()) if value != expected[i]]
    assert changed == [], changed

def run_api():
    dataset = thimble.load_dataset({source!r})
    model = thimble.train_model(dataset, {params!r}, hardware={{"threads": 2}})
    model.save({model_path!r})
    loaded = thimble.load({model_path!r})
    loaded.predict({source!r}), loaded.compute_embeddings({source!r})
    thimble.evaluate_model(loaded, dataset), thimble.audit_dataset(dataset, loaded)
    return open({model_path!r}, "rb").read()

torch.set_num_threads(2)
before = get_host_state()
expected = run_api()
assert_host_state(before)

torch.manual_seed(1), torch.set_num_threads(3), torch.set_grad_enabled(False)
torch.set_default_dtype(torch.float64), torch.set_float32_matmul_precision("medium")
torch.backends.cudnn.benchmark = True
with torch.autocast("cpu"):
    before = get_host_state()
    assert run_api() == expected
    assert_host_state(before)
"""


def run_python(code, directory):
    """From standard input, as `python - <<EOF` does."""
    environment = os.environ | {"PYTHONPATH": str(ROOT / "src")}
    result = subprocess.run(
        [sys.executable, "-"],
        input=code,
        cwd=directory,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture(scope="module")
def dataset():
    return thimble.load_dataset((IMAGES, LABELS))


@pytest.fixture(scope="module")
def model(dataset):
    return thimble.train_model(dataset, MLP | {"epochs": 10})


def test_import_is_lazy_and_exposes_errors(tmp_path):
    code = "import sys, thimble; thimble.errors.ThimbleError; assert 'numpy' not in sys.modules"
    run_python(code, tmp_path)


def test_public_functions_have_signatures_and_docstrings(model):
    functions = [getattr(thimble, name) for name in thimble.__all__ if name != "errors"]
    for function in [*functions, model.predict, model.save, model.compute_embeddings]:
        for parameter in inspect.signature(function).parameters:
            assert parameter in function.__doc__, (function, parameter)
    assert not hasattr(thimble, "train")


def test_script_gives_the_pipelines_model_twice_and_leaves_no_trace(built_project, tmp_path):
    (directory := tmp_path / "empty").mkdir()
    code = f"""
import json, thimble
dataset = thimble.load_dataset("digits")
for path in ("../first", "../second"):
    model = thimble.train_model(dataset, {PARAMS["models"]["cnn"]!r}, hardware={HARDWARE!r})
    model.save(path)
json.dump(thimble.evaluate_model(model, dataset), open("../metrics.json", "w"))
"""
    result = run_python(code, directory)
    assert (result.stdout, result.stderr, list(directory.iterdir())) == ("", "", [])
    expected = (built_project / "models/cnn.safetensors").read_bytes()
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes() == expected
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics == built_project.read_json("reports/metrics/cnn.json")


def test_host_settings_neither_change_nor_affect_the_result(tmp_path):
    source, params = write_photos(tmp_path / "photos", 45), create_tiny_backbone(tmp_path)
    code = HOST_PROGRAM.format(
        source=str(source), params=params | {"dropout": 0.1}, model_path=str(tmp_path / "model")
    )
    assert run_python(code, tmp_path).stdout == ""


def test_documented_example_runs(tmp_path):
    example = re.search(r"(?s)```python\n(.*?)```", (ROOT / "docs/python-api.md").read_text())[1]
    assert float(run_python(example.replace("default/cnn", "default/mlp"), tmp_path).stdout) > 0.95


@pytest.mark.parametrize(
    "convert",
    [
        lambda images, labels: (images[..., 0], labels.tolist()),
        lambda images, labels: (images.reshape(len(images), -1) / 255, labels.astype(str)),
        lambda images, labels: (torch.tensor(images).permute(0, 3, 1, 2), torch.tensor(labels)),
        lambda images, labels: (list(images), np.eye(3)[labels]),
        lambda images, labels: [images, labels.astype(object)],
    ],
)
def test_arrays_in_memory_give_the_same_dataset_as_a_file(tmp_path, convert):
    np.savez(tmp_path / "data.npz", images=IMAGES, labels=LABELS)
    expected = thimble.load_dataset(tmp_path / "data.npz")
    actual = thimble.load_dataset(convert(IMAGES.copy(), LABELS))
    assert actual.index.get_column("id") == expected.index.get_column("id")
    for name, split in expected.splits.items():
        assert actual.splits[name].compute_fingerprint() == split.compute_fingerprint()


def test_given_splits_and_groups_are_kept():
    groups = np.arange(120) // 6
    source = {"train": (IMAGES[:120], LABELS[:120], groups), "test": (IMAGES[120:], LABELS[120:])}
    dataset = thimble.load_dataset(source)
    assert np.array_equal(dataset.splits["test"].images, IMAGES[120:])
    train, val = (
        set(dataset.index.select_split(name).get_column("group")) for name in ("train", "val")
    )
    assert train | val == set(map(str, range(20))) and not train & val


@pytest.mark.parametrize(
    ("source", "params", "message"),
    [
        ("digit", {}, "no such file or directory, and not a built-in data set"),
        ("", {}, "no such file"),
        ("digits", {"szie": 8}, "data.szie is not a setting; did you mean data.size"),
        (IMAGES, {}, r"type ndarray; pass a path, a tuple \(images, labels\)"),
        ((IMAGES, LABELS[1:]), {}, r"labels have the shape \(149,\)"),
        ((IMAGES[:0], LABELS[:0]), {}, "no images|empty"),
        (([IMAGES[0], IMAGES[0, :4]], [0, 1]), {}, "images of one size"),
        ((IMAGES, ["a", None, "b"] * 50), {}, "labels has a missing value"),
        ((IMAGES, ["a", float("nan"), "b"] * 50), {}, "labels has a missing value"),
        ((IMAGES / 127.5 - 1, LABELS), {}, "normali"),
        ({"first": (IMAGES, LABELS)}, {}, "key 'first'; use train, val or test"),
    ],
)
def test_invalid_source_error_names_the_cause(source, params, message):
    with pytest.raises(ThimbleError, match=message):
        thimble.load_dataset(source, **params)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model_params": "phots"}, "did you mean photos"),
        ({"model_params": "default/cn"}, "did you mean default/cnn"),
        ({"model_params": "photos"}, r"load_dataset\(source, size=224"),
        ({"model_params": MLP | {"epohcs": 1}}, "did you mean models.model.epochs"),
        ({"hardware": {"processes": 2}}, "train with `dvc repro`"),
        ({"dataset": "digits"}, "pass the result of load_dataset"),
    ],
)
def test_invalid_training_argument_error_names_the_remedy(dataset, arguments, message):
    with pytest.raises(ThimbleError, match=message):
        thimble.train_model(**{"dataset": dataset, "model_params": MLP} | arguments)


def test_evaluating_other_data_requires_like(model):
    images, labels = create_bar_images(40, seed=7)
    source = images[labels > 0], labels[labels > 0]
    with pytest.raises(ThimbleError, match="like=model"):
        thimble.evaluate_model(model, thimble.load_dataset(source))
    metrics = thimble.evaluate_model(model, thimble.load_dataset(source, like=model))
    assert metrics["accuracy"] == 1 and "val_accuracy" not in metrics
    assert [row["support"] for row in metrics.reports["classes"]["classes"]] == [0, 13, 13]


def test_embeddings_are_the_input_of_the_output_layer(model):
    embeddings = model.compute_embeddings(np.concatenate([IMAGES] * 2))  # more than one batch
    assert embeddings.shape == (300, 32) and embeddings.dtype == np.float32
    logits = model.classifier.network[-1](torch.from_numpy(embeddings[:150]))
    confidences = (logits / model.classifier.temperature).softmax(dim=1).amax(dim=1).tolist()
    assert confidences == pytest.approx(
        [item.confidence for item in model.predict(IMAGES)], abs=1e-5
    )
    assert len(model.compute_embeddings([])) == 0


def test_saved_and_loaded_model_predicts_the_same(model, tmp_path):
    model.save(tmp_path / "new/model.safetensors")
    assert "novelty.axes" in load_file(tmp_path / "new/model.safetensors")
    assert thimble.load(tmp_path / "new/model.safetensors", "auto").classes == model.classes
    assert thimble.load(tmp_path / "new/model.safetensors").predict(IMAGES) == model.predict(IMAGES)
    with pytest.raises(ThimbleError, match="cannot write"):
        model.save(tmp_path / "new")
    with pytest.raises(ThimbleError, match="device is tpu"):
        thimble.load(tmp_path / "new/model.safetensors", device="tpu")


def test_backbone_runs_once_per_image_across_calls(tmp_path):
    dataset = thimble.load_dataset(write_photos(tmp_path / "photos", 60), size=64)
    params = create_tiny_backbone(tmp_path)
    first = thimble.train_model(dataset, params)
    thimble.evaluate_model(first, dataset)
    assert first.classifier.extractor.computed_count == len(dataset.splits["test"])
    second = thimble.train_model(dataset, params | {"lr": 0.01})
    thimble.audit_dataset(dataset, second)
    assert second.classifier.extractor.computed_count == 0


def test_audit_returns_the_rows_that_the_command_writes(project, run_cli, monkeypatch):
    monkeypatch.setattr("thimble.audit.cross_validation.SMALL_CNN", PARAMS["models"]["cnn"])
    assert run_cli("audit", cwd=project.path).status == 0
    rows = read_csv(project / "reports/audit.csv")
    expected = [row | {"score": float(row["score"])} for row in rows]
    assert expected
    for dataset in (
        thimble.load_dataset("digits"),
        Dataset.load(project / "build/dataset.safetensors"),
    ):
        assert thimble.audit_dataset(dataset, hardware=HARDWARE) == expected


def test_outdated_sample_index_is_rejected(project):
    lines = (project / "build/samples.csv").read_text().splitlines(keepends=True)
    (project / "build/samples.csv").write_text("".join(lines[:-1]))
    with pytest.raises(ThimbleError, match="out of date; run `dvc repro preprocess`"):
        thimble.audit_dataset(Dataset.load(project / "build/dataset.safetensors"))


def test_opening_a_foreign_safetensors_file_as_a_dataset_is_rejected(tmp_path):
    with pytest.raises(ThimbleError, match="missing or damaged"):
        Dataset.load(create_tiny_backbone(tmp_path)["weights"])
