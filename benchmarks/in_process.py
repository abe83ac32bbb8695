"""Training and evaluating in the benchmark's own process, which saves each stage's imports."""

import numpy as np

import thimble
from thimble.core import paths
from thimble.core.config import read_yaml
from thimble.dataset import Dataset


def load_project_dataset(project):
    """Return the output of the project's preprocess stage, with the project's feature cache."""
    return Dataset.load(project / paths.DATASET, cache_directory=project / paths.CACHE)


def train_project_model(project, dataset, name, seed, overrides=None):
    """Train `models.<name>` of the project's params.yaml, with `overrides`, on `dataset`."""
    params = read_yaml(project / paths.PARAMS_FILE)
    model_params = params["models"][name] | (overrides or {})
    return thimble.train_model(dataset, model_params, seed, hardware=params["hardware"], name=name)


def evaluate_correctness(model, dataset):
    """Return whether each test prediction is correct, as a boolean array of shape (count,)."""
    predictions = thimble.evaluate_model(model, dataset).reports["predictions"]
    return np.equal(predictions["actual"], predictions["predicted"])
