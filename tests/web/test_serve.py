import io
import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import requests
from PIL import Image

from tests.helpers.projects import Project, run_server
from tests.helpers.training import create_run_config, train_in_process
from thimble.core.files import read_csv
from thimble.dataset import DataInfo, Dataset, InputSpec, Split
from thimble.web.explain import compute_occlusion_map


@pytest.fixture(scope="module")
def server(built_project, tmp_path_factory):
    project = built_project.copy(tmp_path_factory.mktemp("served") / "project")
    image = Dataset.load(project / "build/dataset.safetensors").splits["train"].images[0]
    Image.fromarray(image[..., 0]).save(project / "x.png")
    with run_server(project) as url:

        def post_image(route="predict", name="x.png", content=None, url=url, **options):
            files = {"file": (name, content or (project / "x.png").read_bytes())}
            return requests.post(f"{url}/{route}", files=files, **options)

        first_sample = read_csv(project / "build/samples.csv")[0]
        yield SimpleNamespace(
            project=project, url=url, post_image=post_image, image=image, first_sample=first_sample
        )


def test_predict_route_matches_predict_command(server, run_cli):
    for name, query in (("cnn", {}), ("mlp", {"model": "mlp"})):
        arguments = ["predict", f"models/{name}.safetensors", "x.png", "--json"]
        expected = json.loads(run_cli(*arguments, cwd=server.project.path).out)
        assert server.post_image(params=query).json() == expected


def test_invalid_upload_returns_error_and_server_continues(server):
    image_bytes = (server.project / "x.png").read_bytes()
    for response, status, message in [
        (server.post_image(name="<b>.png", content=b"text"), 400, "<b>.png: not an image"),
        (server.post_image(content=image_bytes[:60]), 400, "truncated"),
        (server.post_image(content=bytes(65 * 2**20)), 413, "over 64 MiB"),
        (server.post_image(params={"model": "x"}), 400, "only mlp, cnn"),
        (requests.post(f"{server.url}/predict", data=image_bytes), 400, "multipart field `file`"),
        (requests.post(f"{server.url}/predict", data=iter([image_bytes])), 411, "Content-Length"),
    ]:
        assert response.status_code == status and message in response.json()["detail"]
    assert server.post_image().ok


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.invalid"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_foreign_origin_or_host_is_rejected(server, headers):
    assert server.post_image(headers=headers).status_code == 403
    assert requests.get(f"{server.url}/review", headers=headers).status_code == 403
    assert server.post_image(headers={"Origin": server.url}).ok


def test_images_are_served_by_id_and_not_by_path(server):
    content = requests.get(f"{server.url}/pictures/{server.first_sample['id']}").content
    assert np.array_equal(Image.open(io.BytesIO(content)), server.image[..., 0])
    for path in ("pictures/x.png", "pictures/..%2Fx.png", "x.png", "..%2Fapp.py"):
        assert requests.get(f"{server.url}/{path}").status_code == 404
    assert server.post_image("nearest", params={"model": "cnn"}).json()[0] == server.first_sample


def test_correction_is_saved_immediately_and_can_be_deleted(server):
    url, corrections_path = (
        f"{server.url}/corrections/{server.first_sample['id']}",
        server.project / "corrections.csv",
    )
    assert requests.put(url, json={"label": "ten"}).status_code == 400
    for correction, expected_cell in (({"label": "7"}, "7"), ({"drop": True}, "drop"), ({}, "")):
        assert requests.put(url, json=correction).ok
        assert read_csv(corrections_path) == [
            {"id": server.first_sample["id"], "label": expected_cell}
        ]
    assert requests.delete(url).ok and corrections_path.read_text() == "id,label\n"


def test_replaced_model_file_is_reloaded(server):
    before, models_directory = server.post_image().json(), server.project / "models"
    (models_directory / "cnn.safetensors").rename(models_directory / "backup")
    assert server.post_image().json() == before
    shutil.copy(models_directory / "mlp.safetensors", models_directory / "cnn.safetensors")
    assert server.post_image().json() == server.post_image(params={"model": "mlp"}).json() != before
    (models_directory / "backup").replace(models_directory / "cnn.safetensors")


def test_serve_accepts_model_file_without_project(server, tmp_path):
    with run_server(Project(tmp_path), server.project / "models/mlp.safetensors") as url:
        (prediction,) = server.post_image("try", url=url).json()
        assert prediction["label"] == server.first_sample["label"]
        assert prediction["seen"].startswith("data:image/png")
        assert "<canvas" in requests.get(url).text
        assert requests.get(f"{url}/review").status_code == 404


def test_non_loopback_host_disables_review_and_image_routes(server):
    with run_server(server.project, "--host", "0.0.0.0") as url:
        assert server.post_image(url=url).ok
        assert server.post_image("nearest", url=url, params={"model": "cnn"}).status_code == 404
        for route in ("review", f"pictures/{server.first_sample['id']}"):
            assert requests.get(f"{url}/{route}").status_code == 404
        assert (
            requests.put(f"{url}/corrections/{server.first_sample['id']}", json={}).status_code
            == 404
        )


@pytest.mark.parametrize("name", ["mlp", "cnn"])
def test_occlusion_map_peaks_at_discriminative_patch(name):
    rng = np.random.default_rng(0)
    images = rng.integers(120, size=(600, 24, 24, 1), dtype=np.uint8)
    labels, cells = np.arange(600) % 2, rng.choice([1, 4, 6], (600, 2))
    for image, (row, column) in zip(images[1::2], cells[1::2], strict=True):
        image[3 * row : 3 * row + 3, 3 * column : 3 * column + 3] = 255
    info_fields = {"mean": [0.25], "std": [0.2], "mirror": False, "jitter": 0}
    info = DataInfo(
        classes=["plain", "patch"],
        input_spec=InputSpec(height=24, width=24, channels=1),
        **info_fields,
    )
    splits = {"train": Split(images[40:], labels[40:]), "val": Split(images[20:40], labels[20:40])}
    classifier = train_in_process(create_run_config(name), Dataset(info, splits)).classifier
    for image, patch_cell in zip(images[1:20:2], cells[1:20:2], strict=True):
        peak_cell = np.unravel_index(np.argmax(compute_occlusion_map(classifier, image)), (8, 8))
        assert abs(peak_cell - patch_cell).max() <= 1
