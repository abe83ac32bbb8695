"""Pretrained backbones, their cached features, and the download of their weights."""

import hashlib
import os
import shutil
import sys
from dataclasses import replace
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
import timm
import torch
from safetensors.torch import load_file, save_file
from torchvision.models import resnet18

from tests.helpers.projects import PARAMS, Project
from tests.helpers.samples import create_tiny_backbone, write_photos
from tests.helpers.training import CPU, compute_logits, flatten_weights, train_in_process
from thimble import load, load_dataset
from thimble.core.cache import DiskCache, MemoryCache
from thimble.errors import ThimbleError
from thimble.modeling.serialization import save_classifier
from thimble.training import inputs
from thimble.training.config import parse_run_config


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return load_dataset(write_photos(tmp_path_factory.mktemp("photos"), 75), size=64)


@pytest.fixture
def train_backbone(dataset, caplog):
    caplog.set_level("INFO", "thimble")

    def train_with_params(model_params, dataset=dataset, hardware=CPU, cache=None):
        config = parse_run_config(PARAMS | {"models": {"model": model_params}}, "model")
        return train_in_process(
            config, replace(dataset, feature_cache=cache or MemoryCache()), hardware
        )

    return train_with_params


@pytest.mark.parametrize("unfreeze", [0, 1])
@pytest.mark.parametrize("name", ["test_convnext", "test_vit", "test_resnet", "test_efficientnet"])
def test_backbone_learns_and_only_unfrozen_blocks_change(
    train_backbone, dataset, tmp_path, name, unfreeze
):
    model_params = create_tiny_backbone(tmp_path, name) | {"unfreeze": unfreeze}
    model = train_backbone(model_params)
    assert model.history[-1]["val_accuracy"] == 1
    original, (backbone,) = load_file(model_params["weights"]), model.classifier.frozen
    for key, tensor in backbone.model.state_dict().items():
        assert key == "pos_embed" or torch.equal(tensor, original[key]), key
    if unfreeze:
        key, tensor = next(model.classifier.trainable[0].blocks[0].named_parameters())
        change = (tensor - original[f"{backbone.unfrozen_names[0]}.{key}"]).abs().max()
        assert 0 < change < 0.2

    save_classifier(tmp_path / "model", model.classifier, model.training)
    os.remove(model_params["weights"])
    test_split = dataset.splits["test"]
    predicted_labels = [
        prediction.label for prediction in load(tmp_path / "model").predict(test_split.images)
    ]
    assert predicted_labels == [dataset.info.classes[label] for label in test_split.labels]


def test_backbone_features_match_timm_with_its_normalization(train_backbone, dataset, tmp_path):
    model_params = create_tiny_backbone(tmp_path)
    model = timm.create_model(model_params["name"]).eval()
    model.load_state_dict(load_file(model_params["weights"]))
    mean, std = (torch.tensor(model.pretrained_cfg[key]) for key in ("mean", "std"))
    images = torch.from_numpy(dataset.splits["test"].images)
    pixels = ((images / 255 - mean) / std).permute(0, 3, 1, 2)
    expected = model.forward_head(model.forward_features(pixels), pre_logits=True)
    features = next(train_backbone(model_params).classifier.batch_images(images))[0][
        :, -expected.shape[1] :
    ]
    torch.testing.assert_close(features, expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_feature_cache_skips_extraction_and_gives_identical_weights(
    train_backbone, dataset, tmp_path, caplog, dtype
):
    model_params, cache = create_tiny_backbone(tmp_path), DiskCache(tmp_path / "cache")
    hardware, split = replace(CPU, dtype=dtype), dataset.splits["train"]
    smaller_split = replace(split, images=split.images[5:][::-1].copy(), labels=split.labels[5:])
    train_backbone(
        model_params | {"lr": 0.1},
        replace(dataset, splits=dataset.splits | {"train": smaller_split}),
        hardware,
        cache,
    )
    cached_model = train_backbone(model_params, dataset, hardware, cache)
    assert "features: 5 extracted" in caplog.text
    assert torch.equal(
        flatten_weights(cached_model),
        flatten_weights(train_backbone(model_params, dataset, hardware)),
    )

    modified_weights = load_file(model_params["weights"])
    modified_weights["stem.0.bias"] += 0.1
    save_file(modified_weights, path := tmp_path / "other.safetensors")
    model_params |= {
        "weights": str(path),
        "weights_sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
    }
    train_backbone(model_params, dataset, hardware, cache)
    assert ", 0 from the cache" in caplog.text.split("features:")[-1]


def test_join_concatenates_backbone_features_and_round_trips(
    train_backbone, dataset, tmp_path, monkeypatch
):
    revision, downloads = "5" * 40, []
    (snapshot_directory := tmp_path / revision).mkdir()
    joined_params = create_tiny_backbone(snapshot_directory, "test_resnet")
    primary_params = create_tiny_backbone(tmp_path)

    def download_weights(*arguments):
        downloads.append(arguments)
        return Path(joined_params["weights"])

    monkeypatch.setattr("thimble.modeling.pretrained._download_weights", download_weights)
    test_split = dataset.splits["test"]
    images = torch.from_numpy(test_split.images)

    def extract_features(model):
        return torch.cat([views[0] for views in model.classifier.batch_images(images)])

    model = train_backbone(primary_params | {"join": [f"test_resnet@{revision}"]})
    parts = [extract_features(train_backbone(params)) for params in (joined_params, primary_params)]
    torch.testing.assert_close(extract_features(model), torch.cat(parts, dim=1))

    model.save(tmp_path / "model")
    for params in (joined_params, primary_params):
        os.remove(params["weights"])
    loaded_model = load(tmp_path / "model")
    logits = compute_logits(loaded_model.classifier, images)
    torch.testing.assert_close(logits, compute_logits(model.classifier, images))
    assert logits.argmax(dim=1).tolist() == test_split.labels.tolist()
    assert downloads == [(timm.get_pretrained_cfg("test_resnet").hf_hub_id, revision)]


def test_features_above_size_limit_are_recomputed_and_not_cached(
    train_backbone, tmp_path, monkeypatch, caplog
):
    model_params, cache = create_tiny_backbone(tmp_path), DiskCache(tmp_path / "cache")
    with monkeypatch.context() as patch:
        patch.setattr(inputs, "MAX_FEATURE_BYTES", 1000)
        model = train_backbone(model_params, cache=cache)
    assert model.history[-1]["val_accuracy"] == 1
    assert "the frozen part runs at every step, since its features exceed" in caplog.text
    assert not cache.path.exists()

    train_backbone(model_params, cache=cache)  # below the limit, the same run writes the cache
    assert cache.path.exists()


@pytest.mark.parametrize(("color", "shift"), [("rgb", 0), ("grey", 2)])
def test_frozen_resnet_stages_keep_weights_and_batch_norm_statistics(
    train_backbone, tmp_path, caplog, color, shift
):
    pretrained, path = resnet18().state_dict(), tmp_path / "weights.safetensors"
    save_file(pretrained, path)
    model_params = {"kind": "resnet18", "weights": str(path), "freeze": 3, "shift": shift}
    model_params |= {"epochs": 1, "batch_size": 16, "lr": 0.001, "min_epoch_images": 0}
    dataset = load_dataset(write_photos(tmp_path / "photos", 30), color=color)
    sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
    with pytest.raises(ThimbleError, match=f"weights_sha256: {sha256}"):
        train_backbone(model_params, dataset)
    classifier = train_backbone(model_params | {"weights_sha256": sha256}, dataset).classifier
    assert ("runs at every step" in caplog.text) == bool(shift)
    assert classifier.spec.mean[0] == pytest.approx(0.485 if color == "rgb" else 0.449)
    for key, tensor in classifier.network.state_dict().items():
        if key.startswith(("bn1", "layer")):
            assert torch.equal(tensor, pretrained[key]) != key.startswith("layer4"), key


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"name": "convnext_tiny.fb_in22"}, "did you mean convnext_tiny.fb_in22k"),
        ({"name": "hf-hub:someone/model"}, "should match pattern"),
        ({"name": "test_vit"}, "does not hold this model's weights"),
        ({"unfreeze": 4}, "at most 3"),
        ({"average_shifts": True}, "cannot be used with a frozen part"),
        ({"revision": "main"}, "should match pattern"),
    ],
)
def test_invalid_timm_param_error_names_cause(train_backbone, tmp_path, overrides, message):
    with pytest.raises(ThimbleError, match=message):
        train_backbone(create_tiny_backbone(tmp_path) | overrides)


def test_read_weights_requests_pinned_revision_from_hub(tmp_path, start_http_server):
    content = (tmp_path / create_tiny_backbone(tmp_path)["weights"]).read_bytes()
    commit, requested_paths = "5" * 40, []

    class HubHandler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requested_paths.append(self.path)
            self.send_response(200 if self.path.startswith("/me/tiny/") else 404)
            for key, value in {
                "X-Repo-Commit": commit,
                "ETag": "1",
                "Content-Length": len(content),
            }.items():
                self.send_header(key, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(content)

    env = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
    env |= {"HF_ENDPOINT": start_http_server(HubHandler), "HF_HOME": str(tmp_path / "hub")}
    code = f"""
from thimble.modeling.pretrained import read_weights
for arguments in (["me/tiny", "{commit}"], ["me/tiny"], ["me/absent"]):
    try:
        print(read_weights(*arguments)[1])
    except Exception as error:
        print(error)
"""
    output = Project(tmp_path).run(sys.executable, "-c", code, env=env)
    assert f"/me/tiny/resolve/{commit}/model.safetensors" in requested_paths
    assert f"'revision': '{commit}'" in output and f"\n  revision: {commit}" in output
    assert "To train without them" in output


@pytest.mark.slow
def test_incremental_two_process_run_matches_run_without_cache(tmp_path):
    project = Project.create_with_init(tmp_path / "project", write_photos(tmp_path / "photos", 90))
    project.set_params(
        {
            "models": {"probe": create_tiny_backbone(tmp_path)},
            "data.size": 64,
            "hardware.processes": 2,
        }
    )
    project.repro()
    write_photos(tmp_path / "photos", 6, "new-{}.jpg", seed=1)
    output = project.run("dvc", "repro")
    assert any(f"features: {count} extracted" in output for count in range(1, 7))
    expected = project.read_outputs()
    shutil.rmtree(project / "build")
    assert ", 0 from the cache" in project.run("dvc", "repro", "--force")
    assert project.read_outputs() == expected and "current" in project.run("thimble", "check")
