from pathlib import Path

import pytest
import torch
from torch import nn

from tests.helpers.samples import create_bar_images
from thimble import load
from thimble.errors import ThimbleError
from thimble.evaluation.predictions import Predictions
from thimble.modeling import serialization

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"


def test_model_file_records_environment_and_seed(built_project):
    record = load(built_project / "models/mlp.safetensors").training
    expected = {"torch": torch.__version__, "device": "cpu", "precision": "float32", "threads": 1}
    assert expected.items() <= record["environment"].items()
    assert record["settings"]["seed"] == 0


@pytest.mark.parametrize("version, kind", [(1, "mlp"), (1, "cnn"), (2, "cnn")])
def test_stored_model_formats_load(version, kind):
    images, labels = create_bar_images(9, seed=5)
    model = load(STORED_DIRECTORY / f"format-{version}-{kind}.safetensors")
    assert [prediction.label for prediction in model.predict(images)] == list(map(str, labels))
    assert model.predict(255 - images)[0].unknown == (version > 1)


def test_format_1_predictions_load():
    predictions = Predictions.from_json(
        (STORED_DIRECTORY / "format-1-predictions.json").read_bytes(), b"", ""
    )
    assert predictions.classes == ["0", "1", "2"]
    assert predictions.test.is_correct.tolist() == [True] * 12


def test_format_2_predictions_load():
    files = (
        (STORED_DIRECTORY / f"format-2-{name}.json").read_bytes()
        for name in ("predictions", "data")
    )
    predictions = Predictions.from_json(*files, "")
    assert predictions.test.is_correct.tolist() == [True] * 24
    assert predictions.splits["val"].ids[:2] == ["3fmekuqjzt", "t75j7hbrz5"]


@pytest.mark.parametrize(
    "corrupt_content",
    [
        lambda content: content[:-100],
        lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:],
        lambda content: content.replace(b'[\\"0\\", \\"1\\"', b'[\\"1\\", \\"0\\"'),
        lambda content: b"",
    ],
    ids=["truncated", "bit flipped", "classes swapped", "empty"],
)
def test_corrupt_model_file_is_rejected(built_project, tmp_path, corrupt_content):
    (tmp_path / "model").write_bytes(
        corrupt_content((built_project / "models/mlp.safetensors").read_bytes())
    )
    with pytest.raises(ThimbleError, match="damaged"):
        load(tmp_path / "model")


def test_newer_model_format_is_rejected(built_project, monkeypatch):
    monkeypatch.setattr(serialization, "FORMAT_VERSION", 0)
    with pytest.raises(ThimbleError, match="upgrade Thimble"):
        load(built_project / "models/mlp.safetensors")


def test_changed_architecture_code_is_detected_on_load(built_project, monkeypatch):
    monkeypatch.setattr(nn, "MaxPool2d", nn.AvgPool2d)  # the weight shapes still match
    with pytest.raises(ThimbleError, match="other code for the kind 'cnn'"):
        load(built_project / "models/cnn.safetensors")
