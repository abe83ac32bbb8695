import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from torch import nn

from tests.helpers.projects import ROOT, SHORT_TRAINING
from tests.helpers.samples import create_bar_images
from tests.helpers.training import (
    CPU,
    INPUT_SPEC,
    compute_logits,
    create_bar_dataset,
    create_run_config,
    flatten_weights,
    train_in_process,
)
from thimble import load_dataset
from thimble.core.config import read_yaml
from thimble.dataset import InputSpec
from thimble.errors import ThimbleError
from thimble.hardware.distributed import ProcessGroup
from thimble.modeling.classifier import Classifier
from thimble.training import memory, optimizers
from thimble.training.augmentation import Augmentation
from thimble.training.calibration import fit_temperature
from thimble.training.checkpoint import Checkpoint
from thimble.training.config import TrainingConfig
from thimble.training.logger import TrainingLogger
from thimble.training.optimizers import Optimizer, orthogonalize_matrix
from thimble.training.run import create_model_spec, create_trainer
from thimble.training.sampler import Sampler
from thimble.training.schedule import compute_learning_rate, plan_steps


@pytest.fixture
def train_with_logging(caplog):
    caplog.set_level("INFO", "thimble")
    return train_in_process


@pytest.mark.parametrize(("name", "expected_count"), [("mlp", 1), ("cnn", 3)])
def test_activation_applies_to_every_layer(name, expected_count):
    layers = {"layers": [4, "pool", 4]} if name == "cnn" else {}
    network = create_run_config(name, activation="gelu", hidden=[8], **layers).architecture.build(
        INPUT_SPEC, 3
    )
    assert [type(layer) for layer in network if isinstance(layer, nn.ReLU | nn.GELU)] == [
        nn.GELU
    ] * expected_count


@pytest.mark.parametrize("name", ["mlp", "cnn"])
@pytest.mark.parametrize(
    "settings",
    [
        {},  # 129 images leave a final batch of size 1
        {"batch_size": 5000, "epochs": 12},
        {"optimizer": "sgd", "schedule": "constant", "batch_norm": False, "epochs": 12},
        {"optimizer": "adam", "schedule": "cosine", "dropout": 0.1, "shuffle": False},
        {"optimizer": "adamw", "epochs": 4.5, "erase": 0.2, "normalize": "none"},
    ],
)
def test_training_reaches_full_accuracy(train_with_logging, name, settings):
    history = train_with_logging(
        create_run_config(name, **settings), create_bar_dataset(channels=3)
    ).history
    assert history[-1]["val_accuracy"] == 1
    assert history[-1]["epoch"] == settings.get("epochs", 3)


def test_training_in_bf16_reaches_full_accuracy(train_with_logging):
    model = train_with_logging(create_run_config(), hardware=replace(CPU, dtype=torch.bfloat16))
    assert model.history[-1]["val_accuracy"] == 1
    assert model.training["environment"]["precision"] == "bf16"


def test_training_handles_constant_channel(train_with_logging, tmp_path):
    images, labels = create_bar_images(200, channels=3)
    images[..., 2] = 7
    np.savez(tmp_path / "data.npz", images=images, labels=labels)
    assert (
        train_with_logging(create_run_config(), load_dataset(tmp_path / "data.npz")).history[-1][
            "val_accuracy"
        ]
        == 1
    )


def test_seed_determines_weights(train_with_logging):
    first, repeated, other = (
        flatten_weights(train_with_logging(create_run_config(seed=seed, dropout=0.2)))
        for seed in (0, 0, 1)
    )
    assert torch.equal(first, repeated) and not torch.equal(first, other)


def test_non_finite_loss_error_names_learning_rate(train_with_logging):
    with pytest.raises(ThimbleError, match=r"epoch 1.*lower models\.mlp\.lr from 1e\+30"):
        train_with_logging(
            create_run_config("mlp", optimizer="sgd", lr=1e30, batch_norm=False, batch_size=8)
        )


def test_calibration_is_skipped_when_validating_on_test(train_with_logging, caplog):
    assert train_with_logging(create_run_config()).classifier.temperature != 1
    assert (
        train_with_logging(
            create_run_config(), create_bar_dataset(val_is_test=True)
        ).classifier.temperature
        == 1
    )
    assert "the val columns hold test metrics" in caplog.text


@pytest.mark.parametrize(
    ("overrides", "should_resume"), [({}, True), ({"lr": 0.02}, False), ({"data": 130}, False)]
)
def test_checkpoint_resumes_only_identical_run_and_gives_identical_weights(
    train_with_logging, tmp_path, monkeypatch, caplog, overrides, should_resume
):
    def interrupt_at_epoch_2(self, row):
        if row["epoch"] == 2:
            raise KeyboardInterrupt

    settings = {"dropout": 0.2, "shift": 1, "subset": 0.6}
    second_run = (
        create_run_config(**settings, lr=overrides.get("lr", 0.03)),
        create_bar_dataset(overrides.get("data", 129)),
    )
    expected = train_with_logging(*second_run)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TrainingLogger, "log_epoch", interrupt_at_epoch_2)
        train_with_logging(
            create_run_config(**settings), checkpoint=Checkpoint(tmp_path / "resume")
        )
    model = train_with_logging(*second_run, checkpoint=Checkpoint(tmp_path / "resume"))
    assert ("resuming an interrupted run after epoch 2" in caplog.text) == should_resume
    assert torch.equal(flatten_weights(model), flatten_weights(expected))
    assert model.history == expected.history


@pytest.mark.parametrize("optimizer", ["muon", "sgd"])
def test_train_epoch_does_not_synchronize_with_device(monkeypatch, optimizer):
    """Tensors on torch's `meta` device have no values, so any read of one would raise."""
    updates = []
    for name in ("adam", "sgd"):  # the fused kernels have no meta implementation
        monkeypatch.setattr(optimizers, name, lambda *_, **__: updates.append(1))
    meta_hardware, dataset = replace(CPU, device=torch.device("meta")), create_bar_dataset()
    config = create_run_config(
        optimizer=optimizer, shift=1, zoom=0.2, light=0.2, erase=0.5, dropout=0.1
    )
    classifier = Classifier(create_model_spec(config, dataset.info)).to(meta_hardware.device)
    trainer = create_trainer(config, classifier, dataset, meta_hardware, ProcessGroup())
    assert trainer.train_epoch(classifier.network, 0, trainer.loader.sample_epoch(0), print).is_meta
    assert len(updates) == 2


@pytest.mark.parametrize(
    ("name", "reference_class"),
    [("sgd", torch.optim.SGD), ("adam", torch.optim.Adam), ("adamw", torch.optim.AdamW)],
)
def test_optimizer_matches_torch_reference(name, reference_class):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(5, 7), nn.ReLU(), nn.Linear(7, 3))
    reference_network, inputs = copy.deepcopy(network), torch.randn(6, 9, 5)
    config = TrainingConfig(**SHORT_TRAINING | {"optimizer": name, "weight_decay": 0.1})
    optimizer = Optimizer(network, config, torch.float32)
    momentum = {"momentum": 0.9} if name == "sgd" else {}
    reference_optimizer = reference_class(
        reference_network.parameters(), 0.03, weight_decay=0.1, **momentum
    )
    for batch in inputs:
        reference_optimizer.zero_grad()
        for module in (network, reference_network):
            module(batch).square().mean().backward()
        optimizer.step(0.03)
        reference_optimizer.step()
    torch.testing.assert_close(network.state_dict(), reference_network.state_dict())


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_orthogonalize_matrix_gives_singular_values_near_one(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * 100
    singular_values = torch.linalg.svdvals(orthogonalize_matrix(matrix))
    assert singular_values.min() > 0.6 and singular_values.max() < 1.3


@given(st.integers(2, 3000), st.integers(2, 600), st.integers(0, 5000))
def test_epoch_plan_covers_every_image_equally(image_count, batch_size, min_epoch_images):
    config = TrainingConfig(
        **SHORT_TRAINING | {"batch_size": batch_size, "min_epoch_images": min_epoch_images}
    )
    plan = plan_steps(config, image_count, INPUT_SPEC, min_batch_size=2)
    assert (
        min_epoch_images
        <= sum(plan.batch_sizes[0])
        == image_count * plan.pass_count
        <= min_epoch_images + image_count
    )
    assert min(plan.batch_sizes[0]) >= 2


@pytest.mark.parametrize("schedule", ["linear", "cosine"])
def test_learning_rate_warms_up_then_decays(schedule):
    config = TrainingConfig(**SHORT_TRAINING, schedule=schedule, warmup=0.1)
    rates = np.array([compute_learning_rate(config, step, 100) for step in range(100)])
    assert (np.diff(rates[:10]) > 0).all() and (np.diff(rates[10:]) < 0).all()
    assert rates.max() == pytest.approx(config.lr) and 0 < rates[-1] < config.lr / 50


def test_auto_zoom_applies_only_to_small_photo_datasets():
    config = TrainingConfig(**SHORT_TRAINING, zoom="auto", light=0.1)

    def resolve_augmentation(style, is_small_data):
        input_spec = InputSpec(height=32, width=32, channels=3, style=style)
        info = create_bar_dataset(mirror=False, jitter=3).info.model_copy(
            update={"input_spec": input_spec}
        )
        return Augmentation.from_config(config, info, is_small_data)

    assert resolve_augmentation("photo", True) == Augmentation(shift=3, zoom=0.25, light=0.1)
    assert (
        resolve_augmentation("photo", False)
        == resolve_augmentation("ink", True)
        == Augmentation(shift=3, light=0.1)
    )


@pytest.mark.parametrize("temperature", [0.5, 3])
def test_fit_temperature_recovers_known_temperature(temperature):
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(20_000, 5, generator=generator)
    labels = logits.softmax(dim=1).multinomial(1, generator=generator)[:, 0]
    assert fit_temperature(logits * temperature, labels) == pytest.approx(temperature, rel=0.03)


def test_resolved_auto_params_are_logged_and_recorded(train_with_logging, caplog):
    resolved = train_with_logging(
        create_run_config(min_epoch_images="auto", epochs=1), create_bar_dataset(jitter=2)
    ).training["resolved"]
    assert resolved == {
        "flip": True,
        "shift": 2,
        "balance": 0,
        "min_epoch_images": 3200,
        "normalize": "data",
        "batch_norm_momentum": 0.1,
    }
    assert "auto: flip True, shift 2" in caplog.text


def test_memory_error_names_param_to_lower(train_with_logging, monkeypatch):
    with pytest.raises(ThimbleError, match=r"lower data\.size or models\.mlp\.hidden"):
        train_with_logging(create_run_config("mlp", hidden=[16384] * 3))
    monkeypatch.setattr(memory, "get_available_memory", lambda: 10**6)
    train_with_logging(create_run_config(batch_size=16))
    with pytest.raises(ThimbleError, match=r"lower data\.size or models\.cnn\.batch_size"):
        train_with_logging(create_run_config(batch_size=128))


def test_muon_matches_svd_reference():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(2, 4, 3), nn.Flatten(), nn.Linear(4, 9), nn.Linear(9, 3))
    reference_network, lr, beta, decay = copy.deepcopy(network), 0.03, 0.8, 0.1
    optimizer = Optimizer(
        network, TrainingConfig(**SHORT_TRAINING, momentum=beta, weight_decay=decay), CPU.dtype
    )
    momentum_by_weight = {reference_network[0].weight: 0, reference_network[2].weight: 0}
    adam = torch.optim.Adam(
        [
            parameter
            for parameter in reference_network.parameters()
            if parameter not in momentum_by_weight
        ],
        lr / 3,
    )
    for batch in torch.randn(4, 16, 2, 3, 3):
        reference_network.zero_grad()
        for module in (network, reference_network):
            module(batch).square().mean().backward()
        optimizer.step(lr)
        adam.step()
        for weight in momentum_by_weight:
            momentum_by_weight[weight] = beta * momentum_by_weight[weight] + weight.grad
            nesterov = (weight.grad + beta * momentum_by_weight[weight]).flatten(1)
            left_vectors, singular_values, right_vectors = torch.linalg.svd(
                nesterov / nesterov.norm(), full_matrices=False
            )
            for _ in range(3):  # Newton-Schulz is this polynomial of the singular values
                singular_values = (
                    3.4445 * singular_values
                    - 4.7750 * singular_values**3
                    + 2.0315 * singular_values**5
                )
            step = (
                lr
                * max(1, len(left_vectors) / right_vectors.shape[1]) ** 0.5
                * (left_vectors * singular_values)
                @ right_vectors
            )
            weight.data = (1 - lr * decay) * weight.data - step.view_as(weight)
    torch.testing.assert_close(
        network.state_dict(), reference_network.state_dict(), atol=1e-4, rtol=1e-3
    )


def test_flip_tta_averages_two_views(train_with_logging):
    images = torch.from_numpy(create_bar_images(5, seed=3)[0])
    tta_classifier, plain_classifier = (
        train_with_logging(create_run_config()).classifier,
        train_with_logging(create_run_config(flip=False)).classifier,
    )
    views = [
        tta_classifier.network.eval()(tta_classifier.normalize(view))
        for view in (images, images.flip(2))
    ]
    torch.testing.assert_close(
        compute_logits(tta_classifier, images), sum(views) / 2 / tta_classifier.temperature
    )
    assert not torch.allclose(
        compute_logits(plain_classifier, images),
        compute_logits(plain_classifier, images.flip(2)),
        atol=1e-3,
    )


def test_shift_tta_averages_six_views(train_with_logging):
    images, classifier = (
        create_bar_images(5, seed=3)[0],
        train_with_logging(create_run_config(average_shifts=True)).classifier,
    )
    padded = torch.from_numpy(np.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)], mode="edge"))
    crops = [padded[:, start : start + 8, start : start + 8] for start in range(3)]
    views = [
        classifier.network.eval()(classifier.normalize(view))
        for crop in crops
        for view in (crop, crop.flip(2))
    ]
    torch.testing.assert_close(
        compute_logits(classifier, crops[1]), sum(views) / 6 / classifier.temperature
    )


@given(st.lists(st.integers(1, 400), min_size=2, max_size=5), st.integers(0, 99))
def test_balanced_sampler_draws_classes_and_their_images_equally(class_sizes, seed):
    labels = np.repeat(np.arange(len(class_sizes)), class_sizes)
    plan = plan_steps(TrainingConfig(**SHORT_TRAINING), len(labels), INPUT_SPEC, min_batch_size=1)
    (indices,), _ = Sampler(labels, 1.0, 0, plan).sample_indices(0, np.random.default_rng(seed))
    assert len(indices) == len(labels) and np.ptp(np.bincount(labels[indices])) <= 2
    draw_counts = np.bincount(indices, minlength=len(labels))
    assert all(np.ptp(draw_counts[labels == label]) <= 1 for label in range(len(class_sizes)))


def test_default_balance_improves_minority_class_recall(train_with_logging, tmp_path):
    digits = load_digits()
    is_eight = digits.target == 8
    is_train = ~is_eight & (np.arange(len(is_eight)) < 1200)
    is_train[np.flatnonzero(is_eight)[:12]] = True
    arrays = {"x_train": digits.images[is_train], "y_train": is_eight[is_train].astype(int)}
    np.savez(tmp_path / "data.npz", **arrays)
    dataset = load_dataset(tmp_path / "data.npz", pixel_max=16)
    held_out_eights = torch.from_numpy(
        digits.images[is_eight & ~is_train, ..., None] * 255 / 16
    ).byte()

    def compute_recall(**settings):
        config = create_run_config(
            "mlp",
            **read_yaml(ROOT / "params.yaml")["models"]["mlp"],
            min_epoch_images="auto",
            **settings,
        )
        return (
            compute_logits(train_with_logging(config, dataset).classifier, held_out_eights)
            .argmax(dim=1)
            .float()
            .mean()
        )

    assert compute_recall() > 0.4 > compute_recall(balance=0)


def test_hard_example_mining_oversamples_hard_images_with_unbiased_loss():
    dataset, config = (
        create_bar_dataset(9000),
        create_run_config("mlp", subset=0.3, label_smoothing=0.1),
    )
    loader = create_trainer(
        config, Classifier(create_model_spec(config, dataset.info)), dataset, CPU, ProcessGroup()
    ).loader
    assert sorted(loader.sample_epoch(0).indices) == list(range(9000))
    categories = np.repeat([0, 1, 2], [7000, 1500, 500])  # easy, hard and mislabeled
    losses = -np.log([0.9, 0.4, 0.01])[categories]
    loader.sampler.record_losses(np.arange(9000), losses)
    samples = loader.sample_epoch(1)
    sampling_rates = np.bincount(categories[samples.indices]) / np.bincount(categories)
    assert len(samples.indices) == 2700
    assert sampling_rates[1] >= 1
    assert max(sampling_rates[[0, 2]]) < 0.2
    assert np.average(losses[samples.indices], weights=samples.weights) == pytest.approx(
        losses.mean(), rel=0.1
    )


@pytest.mark.parametrize("rank", [1, 4, 128])
def test_orthogonalize_matrix_is_bounded_in_bf16(rank):
    torch.manual_seed(0)
    matrix = torch.randn(128, rank) @ torch.randn(rank, 1000)
    singular_values = torch.linalg.svdvals(orthogonalize_matrix(matrix.bfloat16()).float())
    assert 0.6 < singular_values.max() < 1.4
