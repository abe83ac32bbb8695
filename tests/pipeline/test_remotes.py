import json
import socket
import time
import urllib.request

import pytest

from tests.helpers.projects import create_layered_venv


def assert_pull_restores_outputs(project, clone_directory, *dvc_command, **options):
    project.commit()
    project.run(*dvc_command, "push", **options)
    clone = project.clone(clone_directory)
    clone.run(*dvc_command, "pull", "--allow-missing", **options)
    assert not any(stage.startswith(("train", "evaluate")) for stage in clone.repro())
    assert clone.read_outputs() == project.read_outputs()
    arguments = ["predict", "models/cnn.safetensors", "--test-index", 0, "--json"]
    (row,) = json.loads(clone.run("thimble", *arguments))
    assert row["label"] == row["actual"]


def test_directory_remote_restores_outputs_without_retraining(project, tmp_path):
    project.run("dvc", "remote", "add", "-d", "team", tmp_path / "remote")
    assert_pull_restores_outputs(project, tmp_path / "clone", "dvc")


@pytest.mark.slow
def test_s3_remote_restores_outputs_without_retraining(project, tmp_path):
    env = create_layered_venv(tmp_path / "venv")
    project.run("python", "-m", "pip", "install", "dvc-s3", "moto[s3,server]", env=env)
    env = {key: value for key, value in env.items() if not key.startswith("AWS_")} | {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "aws"),
    }
    (tmp_path / "aws").touch()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    server = project.start("moto_server", "-H", "127.0.0.1", "-p", port, env=env)
    try:
        assert any("Running on" in line for line in server.stdout)
        time.sleep(0.2)
        urllib.request.urlopen(urllib.request.Request(f"{url}/team", method="PUT")).close()
        project.run("dvc", "remote", "add", "-d", "team", "s3://team/thimble")
        project.run("dvc", "remote", "modify", "team", "endpointurl", url)
        assert_pull_restores_outputs(project, tmp_path / "clone", "python", "-m", "dvc", env=env)
    finally:
        server.kill()
        server.communicate()
