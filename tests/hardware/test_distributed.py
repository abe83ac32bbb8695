import os
import signal
import socket
import sys

import psutil
import pytest
import torch
from safetensors.torch import load_file

from tests.helpers.processes import (
    LONG_TRAINING,
    MODEL_PATH,
    TRAIN_COMMAND,
    signal_process_group,
    wait_for_output,
)


def test_two_processes_give_same_weights_as_one(project):
    # An odd batch_size, so that the two processes get shards of unequal size.
    settings = {"batch_norm": False, "optimizer": "sgd", "batch_size": 63, "shift": 1}
    settings |= {"epochs": 2, "subset": 0.3}
    project.set_params({f"models.cnn.{key}": value for key, value in settings.items()})
    project.run(*TRAIN_COMMAND)
    expected = {name: tensor.clone() for name, tensor in load_file(project / MODEL_PATH).items()}
    project.set_params({"hardware.processes": 2})
    assert project.run("dvc", "repro", "train@cnn").count("2 x 1 threads") == 1
    actual = load_file(project / MODEL_PATH)
    for tensors in (actual, expected):  # a principal axis is defined only up to its sign
        tensors["novelty.axes"] = tensors["novelty.axes"] @ tensors["novelty.axes"].T
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-3)


@pytest.mark.slow
def test_killed_worker_fails_stage_and_next_run_resumes(project):
    project.set_params(LONG_TRAINING | {"hardware.processes": 2})
    project.run(*TRAIN_COMMAND)
    expected = (project / MODEL_PATH).read_bytes()

    process = project.start("dvc", "repro", "train@cnn")
    wait_for_output(process, " 2      ")
    descendants = psutil.Process(process.pid).children(recursive=True)
    (worker,) = (child for child in descendants if child.environ().get("RANK") == "1")
    os.kill(worker.pid, signal.SIGKILL)
    assert "failed or was killed" in process.communicate(timeout=120)[0]
    assert process.returncode and not (project / MODEL_PATH).exists()

    assert "resuming" in project.run("dvc", "repro", "train@cnn")
    assert (project / MODEL_PATH).read_bytes() == expected


def train_on_two_nodes(first_node, second_node):
    """Train cnn in both projects at once, over loopback. Return each (exit status, output)."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        rendezvous = f"127.0.0.1:{listener.getsockname()[1]}"
    loopback_interface = "lo" if sys.platform == "linux" else "lo0"
    processes = []
    try:
        for rank, node in enumerate([first_node, second_node]):
            node.set_params(
                {"hardware.processes": 1, "hardware.nodes": 2, "hardware.rendezvous": rendezvous}
            )
            (node / MODEL_PATH).unlink()
            env = os.environ | {"THIMBLE_NODE": str(rank), "GLOO_SOCKET_IFNAME": loopback_interface}
            processes.append(node.start(*TRAIN_COMMAND, env=env))
        outputs = [process.communicate(timeout=120)[0] for process in processes]
    finally:
        for process in processes:
            if process.poll() is None:
                signal_process_group(process, signal.SIGKILL)
    return [
        (process.returncode, output) for process, output in zip(processes, outputs, strict=True)
    ]


@pytest.mark.slow
def test_two_nodes_give_same_weights_as_two_processes(project, tmp_path):
    project.set_params({"hardware.processes": 2, "models.cnn.dropout": 0.1, "models.cnn.shift": 1})
    project.run(*TRAIN_COMMAND)
    expected = {name: tensor.clone() for name, tensor in load_file(project / MODEL_PATH).items()}

    second_node = project.copy(tmp_path / "second-node")
    for status, output in train_on_two_nodes(project, second_node):
        assert status == 0, output
    torch.testing.assert_close(load_file(project / MODEL_PATH), expected, atol=0, rtol=0)
    assert not (second_node / MODEL_PATH).exists()


@pytest.mark.slow
def test_node_with_different_code_is_rejected(project, tmp_path):
    second_node = project.copy(tmp_path / "second-node")
    second_node.append_text("src/thimble/models/cnn.py")
    results = train_on_two_nodes(project, second_node)
    for status, output in results:
        assert status != 0 and "Traceback" not in output, output
    assert "this node's code, params or data differ from the first node's" in results[1][1]
    assert not any((node / MODEL_PATH).exists() for node in (project, second_node))
