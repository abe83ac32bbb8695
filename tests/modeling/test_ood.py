import numpy as np
import pytest
import torch

from tests.helpers.samples import create_bar_images
from tests.helpers.training import create_bar_dataset, create_run_config, train_in_process
from thimble import load
from thimble.core import paths
from thimble.dataset import Dataset
from thimble.modeling.ood import MahalanobisDetector


@pytest.mark.parametrize("name", ["mlp", "cnn"])
def test_ood_images_are_flagged_unknown_and_keep_a_label(built_project, name):
    model = load(built_project / paths.get_model_path(name))
    test_images = Dataset.load(built_project / paths.DATASET).splits["test"].images
    assert 0.9 < np.mean([not prediction.unknown for prediction in model.predict(test_images)]) < 1
    ood_predictions = model.predict(create_bar_images(30, classes=6)[0])
    assert len(ood_predictions) == 30
    assert all(
        prediction.unknown and prediction.label in model.classes for prediction in ood_predictions
    )


def test_threshold_accepts_about_95_percent_across_seeds():
    acceptance_rates = []
    for seed in range(30):
        generator = torch.Generator().manual_seed(seed)
        features = torch.randn(1700, 20, generator=generator) @ torch.randn(
            20, 60, generator=generator
        )
        detector = MahalanobisDetector.fit(features[:500], features[500:700])
        acceptance_rates.append((detector(features[700:]) <= 1).float().mean())
    assert np.mean(acceptance_rates) < 0.98 and np.quantile(acceptance_rates, 0.2) > 0.95


def test_principal_axes_cannot_reconstruct_training_samples():
    features = torch.randn(40, 500, generator=torch.Generator().manual_seed(0))
    detector = MahalanobisDetector.fit(features, features)
    centered = (features - detector.mean) * detector.scale
    explained_variance = (centered @ detector.axes).square().sum(dim=1) / centered.square().sum(
        dim=1
    )
    assert explained_variance.max() < 0.5


def test_ood_threshold_is_independent_of_test_split(tmp_path):
    thresholds = set()
    for gray_level in (0, 255):
        dataset = create_bar_dataset(val_is_test=True)
        dataset.splits["val"].images[:] = gray_level
        model = train_in_process(create_run_config(), dataset)
        thresholds.add(model.classifier.ood_detector.threshold.item())
    assert len(thresholds) == 1
