"""Data above MAX_IN_MEMORY_BYTES is memory-mapped, which must not change any result."""

import numpy as np
import pytest
import torch

from tests.helpers.samples import (
    compute_split_fingerprints,
    create_bar_images,
    write_idx,
    write_photos,
)
from tests.helpers.training import create_run_config, flatten_weights, train_in_process
from thimble import load_dataset
from thimble.core import limits
from thimble.dataset import Dataset
from thimble.errors import ThimbleError

IMAGES, LABELS = create_bar_images(90)


@pytest.fixture(autouse=True)
def _enter_project_directory(tmp_path, monkeypatch):
    (tmp_path / "build").mkdir()
    monkeypatch.chdir(tmp_path)


def test_readers_give_identical_dataset_when_memory_mapped(tmp_path, monkeypatch):
    np.savez_compressed("floats.npz", images=np.asfortranarray(IMAGES / 255), labels=LABELS)
    sources = [
        "floats.npz",
        write_idx(tmp_path / "idx", IMAGES, LABELS),
        write_photos(tmp_path / "photos", 45),
    ]
    expected = [compute_split_fingerprints(source) for source in sources]
    monkeypatch.setattr(limits, "MAX_IN_MEMORY_BYTES", 100)
    assert [compute_split_fingerprints(source) for source in sources] == expected
    assert not list((tmp_path / "build").iterdir())
    np.savez("objects.npz", images=IMAGES.astype(object), labels=LABELS)
    with pytest.raises(ThimbleError, match="pickled"):
        load_dataset("objects.npz")


@pytest.mark.filterwarnings("ignore:The given NumPy array")
def test_training_gives_identical_weights_when_memory_mapped(tmp_path, monkeypatch):
    load_dataset(write_idx(tmp_path / "idx", IMAGES, LABELS)).save(path := tmp_path / "data")
    in_memory = Dataset.load(path)
    monkeypatch.setattr(limits, "MAX_IN_MEMORY_BYTES", 100)
    mapped = Dataset.load(path)
    assert isinstance(mapped.splits["train"].images.base, np.memmap)
    models = (train_in_process(create_run_config(), dataset) for dataset in (in_memory, mapped))
    assert torch.equal(*map(flatten_weights, models))
