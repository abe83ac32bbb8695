"""Starting and interrupting a training process."""

import os
from contextlib import suppress

TRAIN_COMMAND = ("python", "stages/train.py", "cnn")
MODEL_PATH = "models/cnn.safetensors"
LONG_TRAINING = {"models.cnn.epochs": 20, "models.cnn.dropout": 0.1, "models.cnn.shift": 1}


def wait_for_output(process, text):
    """Read the output of `process` up to the first line that contains `text`."""
    assert any(text in line for line in process.stdout), f"the output ended without {text!r}"


def signal_process_group(process, signal_number):
    """Send the signal, wait for `process` to exit, and return its remaining output."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal_number)
    return process.communicate(timeout=60)[0]
