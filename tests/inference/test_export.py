import json
import re
import sys

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from tests.helpers.projects import PARAMS, ROOT, Project
from tests.helpers.samples import create_tiny_backbone, generate_photos, write_photos
from tests.helpers.training import train_in_process
from thimble import load, load_dataset
from thimble.modeling.serialization import save_classifier
from thimble.training.config import parse_run_config

RESNET_TRAINING = {"epochs": 1, "batch_size": 16, "lr": 0.001, "min_epoch_images": 0}


@pytest.mark.parametrize(
    ("kind", "color"),
    [
        ("mlp", "rgb"),
        ("cnn", "grey"),
        ("timm", "rgb"),
        pytest.param("resnet18", "rgb", marks=pytest.mark.slow),
    ],
)
def test_onnx_model_matches_predict_at_any_image_size(run_cli, tmp_path, kind, color):
    model_params = PARAMS["models"].get(kind) or {"kind": kind, "weights": None, **RESNET_TRAINING}
    model_params = (
        create_tiny_backbone(tmp_path) if kind == "timm" else model_params | {"gamma": 0.5}
    )
    model_params |= {"activation": "gelu", "average_shifts": True} if kind == "cnn" else {}
    dataset = load_dataset(write_photos(tmp_path / "photos", 120), color=color, mirror=True)
    config = parse_run_config(PARAMS | {"models": {"model": model_params}}, "model")
    trained_model = train_in_process(config, dataset)
    save_classifier(
        tmp_path / "model.safetensors", trained_model.classifier, trained_model.training
    )
    assert "framing" not in run_cli("export", "model.safetensors").out
    model, session = (
        load(tmp_path / "model.safetensors"),
        onnxruntime.InferenceSession(tmp_path / "model.onnx"),
    )

    def assert_onnx_matches_predict(images, tolerance):
        probabilities, is_unknown = session.run(None, {"images": images})
        predictions = model.predict(images)
        expected = [
            [prediction.probabilities[name] for name in model.classes] for prediction in predictions
        ]
        assert abs(probabilities - expected).max() < tolerance
        assert is_unknown.tolist() == [prediction.unknown for prediction in predictions]
        return is_unknown

    assert not assert_onnx_matches_predict(dataset.splits["train"].images[:5], 1e-3).all()
    assert assert_onnx_matches_predict(
        np.random.default_rng(0).integers(256, size=(1, 32, 32, 3), dtype="u1") // 128 * 255, 0.02
    ).all()
    assert_onnx_matches_predict(
        np.stack([photo for photo, _ in generate_photos(3, size=(101, 77))]), 0.03
    )

    (client_code,) = re.findall(
        r"(?s)```python\n(import json.*?)```", (ROOT / "docs/predicting.md").read_text()
    )
    (tmp_path / "models").mkdir()
    (tmp_path / "model.onnx").rename(tmp_path / "models/photos.onnx")
    (tmp_path / "photos/a/0.jpg").rename(tmp_path / "photo.jpg")
    (prediction,) = model.predict(Image.open(tmp_path / "photo.jpg"))
    assert Project(tmp_path).run(sys.executable, "-c", client_code).split()[0] == prediction.label
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == model.classes


def test_export_warns_that_graph_excludes_framing(built_project, run_cli):
    result = run_cli("export", built_project / "models/mlp.safetensors", "-o", "x.onnx")
    assert "The framing (ink-tight) is not in the graph" in result.out
