"""A model is independent of its file, and of the machine that trained it."""

import json
import shutil

import pytest

import thimble
from tests.helpers.samples import create_bar_images, create_tiny_backbone, write_photos


def test_loaded_model_is_unchanged_when_its_file_is_overwritten(built_project, tmp_path):
    path = shutil.copy(built_project / "models/cnn.safetensors", tmp_path / "model.safetensors")
    model, images = thimble.load(path), create_bar_images(6)[0]
    expected = model.predict(images)
    with path.open("r+b") as file:  # in place, as `cp` writes
        file.write(b"\xff" * path.stat().st_size)
    assert model.predict(images) == expected
    assert all(prediction.unknown for prediction in expected)


@pytest.mark.parametrize("file_name", ["weights.safetensors", "weights"])
def test_local_weights_are_recorded_by_file_name_and_checksum(tmp_path, file_name):
    params = create_tiny_backbone(tmp_path)
    params["weights"] = str(shutil.move(params["weights"], tmp_path / file_name))
    dataset = thimble.load_dataset(write_photos(tmp_path / "photos", 30), size=64)
    model = thimble.train_model(dataset, params)
    model.save(tmp_path / "model.safetensors")

    reports = json.dumps(thimble.evaluate_model(model, dataset).reports)
    assert tmp_path.name.encode() not in (tmp_path / "model.safetensors").read_bytes()
    assert tmp_path.name not in reports
    settings = thimble.load(tmp_path / "model.safetensors").training["settings"]
    assert (settings["weights"], settings["weights_sha256"]) == (
        file_name,
        params["weights_sha256"],
    )
