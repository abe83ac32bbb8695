"""Saving the training state after each epoch, so that an interrupted stage resumes."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from thimble.core.files import write_tensors
from thimble.errors import ThimbleError
from thimble.hardware.distributed import ProcessGroup

History = list[dict[str, float]]


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    key: str = ""  # a file with another key belongs to another run, and is ignored
    verify_inputs: Callable[[], None] = lambda: None  # raises if the key has become outdated

    def extend_key(self, *values: object) -> Checkpoint:
        """Return a copy whose key also covers these JSON-serializable values."""
        content = json.dumps([self.key, *values], sort_keys=True)
        return replace(self, key=hashlib.sha256(content.encode()).hexdigest())

    def save(self, state: list[Tensor], history: History, group: ProcessGroup) -> None:
        self.verify_inputs()
        if group.rank == 0:
            tensors = {str(index): tensor.contiguous() for index, tensor in enumerate(state)}
            metadata = {"key": self.key, "history": json.dumps(history)}
            write_tensors(self.path, save_file, tensors, metadata)

    def restore(self, state: list[Tensor], group: ProcessGroup) -> History:
        """Load `state` in place and return the finished epochs, which may be none."""
        key, (saved, history) = group.broadcast((self.key, self._read_file()))
        if key != self.key:
            raise ThimbleError(
                "this node's code, params or data differ from the first node's; "
                "check out the same commit and run `dvc repro preprocess`"
            )
        for tensor, value in zip(state, saved, strict=bool(history)):
            tensor.copy_(value)
        return history

    def _read_file(self) -> tuple[list[Tensor], History]:
        with suppress(FileNotFoundError, SafetensorError), safe_open(self.path, "pt") as file:
            if file.metadata()["key"] == self.key:
                saved = [file.get_tensor(str(index)) for index in range(len(file.keys()))]
                return saved, json.loads(file.metadata()["history"])
        return [], []
