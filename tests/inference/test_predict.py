import csv
import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from tests.helpers.samples import format_csv, generate_photos
from tests.helpers.training import create_run_config, train_in_process
from thimble import load, load_dataset
from thimble.core import paths
from thimble.dataset import Dataset, InputSpec
from thimble.errors import ThimbleError
from thimble.modeling.serialization import save_classifier


@pytest.fixture(scope="module")
def images(built_project):
    return Dataset.load(built_project / paths.DATASET).splits["test"].images[..., 0]


@pytest.fixture(scope="module")
def evaluated(built_project):
    """Return the labels and confidences that the evaluate stage wrote for the test split."""
    predictions = built_project.read_json("reports/predictions/cnn.json")
    labels = [predictions["classes"][index] for index in predictions["predicted"]]
    return SimpleNamespace(labels=labels, confidences=predictions["confidence"])


@pytest.fixture
def run_predict(built_project, run_cli, tmp_path, images):
    """Return a function that runs `thimble predict` beside only the model file and 0.png."""
    shutil.copy(built_project / "models/cnn.safetensors", tmp_path)
    Image.fromarray(images[0]).save(tmp_path / "0.png")
    return lambda *arguments: run_cli("predict", "cnn.safetensors", *arguments)


def test_predict_matches_evaluate_for_directory_csv_and_npz(
    run_predict, tmp_path, images, evaluated
):
    (tmp_path / "images").mkdir()
    for index, image in enumerate(images):
        Image.fromarray(image).save(tmp_path / f"images/{index}.png")
    (tmp_path / "rows.csv").write_text(format_csv(images.reshape(len(images), -1)))
    np.savez(tmp_path / "array.npz", np.rint(images / 255 * 16))  # the source's range, 0 to 16
    for name in ("images", "rows.csv", "array.npz"):
        rows = json.loads(run_predict(name, "--json").out)
        assert [row["label"] for row in rows] == evaluated.labels
        assert [row["confidence"] for row in rows] == pytest.approx(evaluated.confidences, abs=2e-4)


def test_predict_continues_after_blank_and_unreadable_images(run_predict, tmp_path, evaluated):
    Image.new("RGB", (300, 200), "silver").save(tmp_path / "paper.jpg")
    (tmp_path / "bad.jpg").write_text("text")
    result = run_predict("bad.jpg", "paper.jpg", "missing.png", "missing.csv", "0.png")
    assert result.status == 1
    assert all(name in result.err for name in ("bad.jpg", "missing.png", "missing.csv"))
    _, blank_row, valid_row = (line.split()[:2] for line in result.out.splitlines())
    assert (blank_row, valid_row) == (["paper.jpg", "(blank)"], ["0.png", evaluated.labels[0]])


def test_predict_writes_csv_and_image_grid_without_overwriting_user_files(
    run_predict, tmp_path, evaluated
):
    (tmp_path / "0.png").rename(tmp_path / "=1+1.png")
    assert run_predict("=1+1.png", "-k", 2, "--csv", "out.csv", "--sheet", "grid.png").status == 0
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert (row["path"], row["label"]) == ("'=1+1.png", evaluated.labels[0])
    assert float(row["confidence"]) >= float(row["confidence_2"])
    with Image.open(tmp_path / "grid.png") as image_grid:
        assert image_grid.convert("L").getextrema() == (0, 255)
    assert "exists already" in run_predict("=1+1.png", "--sheet", "=1+1.png").err
    assert "two outputs" in run_predict("=1+1.png", "--csv", "x", "--sheet", "./x").err
    assert run_predict("=1+1.png", "--csv", "out.csv").status == 0  # overwrites its own output
    (tmp_path / "out.csv").write_text("edited")
    assert run_predict("=1+1.png", "--csv", "out.csv").status == 2
    assert run_predict("=1+1.png", "--csv", "out.csv", "--force").status == 0


def test_export_does_not_overwrite_user_file(built_project, run_cli, tmp_path):
    (tmp_path / "user-file.onnx").write_text("user-file")
    assert (
        run_cli("export", built_project / "models/mlp.safetensors", "-o", "user-file.onnx").status
        == 2
    )
    assert (tmp_path / "user-file.onnx").read_text() == "user-file"


def test_non_utf8_file_name_is_escaped_in_csv(run_predict, tmp_path):
    (tmp_path / "0.png").rename(tmp_path / "caf\udce9.png")
    assert run_predict(".", "--csv", "out.csv").status == 0
    assert "caf\\udce9.png" in (tmp_path / "out.csv").read_text()


def test_predict_test_index_selects_test_image(built_project, run_cli, evaluated):
    arguments = ["predict", built_project / "models/cnn.safetensors", "--json", "--test-index"]
    (row,) = json.loads(run_cli(*arguments, 7, cwd=built_project / "stages").out)
    actual = built_project.read_json("reports/predictions/cnn.json")["actual"][7]
    assert (row["label"], row["actual"]) == (evaluated.labels[7], str(actual))
    assert "the test images are 0 to" in run_cli(*arguments, 9999, cwd=built_project.path).err


def test_model_predict_accepts_paths_pil_images_and_arrays(
    built_project, images, evaluated, tmp_path
):
    model, image = load(built_project / "models/cnn.safetensors"), images[0]
    assert model.classes == list("0123456789")
    Image.fromarray(image).save(path := tmp_path / "x.png")
    inputs = [path, str(path), Image.fromarray(image), image, image / 255, image[..., None]]
    inputs += [image.ravel(), image[None], torch.tensor(image)[None] / 255]
    for model_input in (*inputs, inputs):
        predictions = model.predict(model_input)
        assert len(predictions) == (len(inputs) if model_input is inputs else 1)
        for prediction in predictions:
            assert prediction.confidence == pytest.approx(evaluated.confidences[0], abs=2e-4)
            assert prediction.top(1) == [(evaluated.labels[0], prediction.confidence)]
    assert [prediction.label for prediction in model.predict(images)] == evaluated.labels
    with pytest.raises(ThimbleError, match="pass a path, PIL image or array"):
        model.predict(7)


def test_single_labeled_row_requires_label_column_option(run_predict, tmp_path, images, evaluated):
    (tmp_path / "one.csv").write_text(format_csv([[0, *images[0].ravel()]]))
    assert "--label-column" in run_predict("one.csv").err
    (row,) = json.loads(run_predict("one.csv", "--label-column", "first", "--json").out)
    assert row["label"] == evaluated.labels[0]


def test_flattened_rows_of_other_size_are_separate_images(built_project, images):
    rows = np.stack([Image.fromarray(image).resize((28, 28)) for image in images[:100]])
    assert (
        len(load(built_project / "models/cnn.safetensors").predict(rows.reshape(100, 784))) == 100
    )


def test_uniform_images_are_not_blank_if_training_set_has_them(tmp_path):
    gray_levels = np.array([*range(40), *range(210, 250)], np.uint8)
    images = gray_levels[:, None, None] * np.ones((8, 8), np.uint8)
    np.savez(tmp_path / "x.npz", images=images, labels=gray_levels // 128)
    dataset = load_dataset(tmp_path / "x.npz")
    model = train_in_process(create_run_config("mlp", epochs=9), dataset)
    save_classifier(tmp_path / "model", model.classifier, {})
    assert [
        prediction.label for prediction in load(tmp_path / "model").predict(images[[0, -1]])
    ] == ["0", "1"]


def test_pil_image_and_its_file_are_preprocessed_identically(built_project, tmp_path):
    model, path = load(built_project / "models/cnn.safetensors"), tmp_path / "large.jpg"
    model.info = model.info.model_copy(
        update={"input_spec": InputSpec(height=8, width=8, channels=1)}
    )
    next(generate_photos(1, size=(1200, 900)))[0].save(path)
    with Image.open(path) as pil_image:
        expected, lazily_loaded = (
            prediction.image for prediction in model.predict([path, pil_image])
        )
        (decoded,) = model.predict(pil_image.copy())
    assert np.array_equal(lazily_loaded, expected)
    assert abs(decoded.image.astype(int) - expected).max() <= 1
