import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from tests.helpers.projects import Project
from tests.helpers.samples import create_tiny_backbone, write_photos
from thimble.audit import cross_validation
from thimble.audit.label_noise import estimate_mislabel_probability
from thimble.core.files import read_csv, write_csv


@pytest.mark.parametrize("kind", ["timm", "mlp"])
def test_audit_reports_injected_faults_and_leaves_workspace_clean(
    tmp_path, run_cli, monkeypatch, kind
):
    monkeypatch.setitem(cross_validation.SMALL_CNN, "min_epoch_images", 2000)
    train_directory = write_photos(tmp_path / "photos/train", 240)
    test_directory = write_photos(tmp_path / "photos/test", 30, seed=1)
    for directory, index in (
        (train_directory, 0),
        (train_directory, 3),
        (train_directory, 6),
        (test_directory, 9),
    ):
        (directory / f"a/{index}.jpg").rename(directory / f"c/swapped-{index}.jpg")
    shutil.copy(train_directory / "b/1.jpg", train_directory / "a/copy.jpg")
    shutil.copy(train_directory / "b/4.jpg", test_directory / "b/leak.jpg")
    Image.new("RGB", (120, 90), "white").save(train_directory / "b/blank.jpg")
    stripes = np.indices((90, 120))[0] // 6 % 2 * 255
    Image.fromarray(stripes.astype(np.uint8)).save(train_directory / "b/stripes.png")
    project = Project.create_with_init(tmp_path / "project", tmp_path / "photos")
    if kind == "timm":
        project.set_params({"models": {"probe": create_tiny_backbone(tmp_path)}, "data.size": 64})
    project.repro("train@probe" if kind == "timm" else "preprocess")
    project.commit()

    result = run_cli("audit", cwd=project / "stages")
    assert ("using the features of probe" in result.out) == (kind == "timm")
    assert project.run("git", "status", "--porcelain") == ""
    rows = read_csv(project / "reports/audit.csv")
    assert len(rows) <= 12
    assert {(row["path"], row["finding"], row["suggested"]) for row in rows} >= {
        *((f"train/c/swapped-{index}.jpg", "label", "a") for index in (0, 3, 6)),
        ("test/c/swapped-9.jpg", "label", "a"),
        ("train/a/copy.jpg", "clash", "b"),
        ("train/b/1.jpg", "clash", ""),
        ("train/b/blank.jpg", "blank", ""),
        ("train/b/stripes.png", "stranger", ""),
        ("test/b/leak.jpg", "leak", ""),
    }
    assert (scores := [row["score"] for row in rows]) == sorted(scores, reverse=True)

    accepted = [{"id": row["id"], "label": row["suggested"]} for row in rows if row["suggested"]]
    write_csv(project / "corrections.csv", accepted)
    output = project.run("dvc", "repro", "preprocess")
    assert "relabeled by corrections.csv" in output and ", 1 test" in output


def test_closed_form_cross_validation_matches_leave_one_group_out(monkeypatch):
    monkeypatch.setattr(cross_validation, "REFIT_ROUNDS", 1)
    features = torch.randn(60, 20, generator=torch.Generator().manual_seed(0))
    labels, groups, is_test = np.arange(60) % 3, np.arange(60) // 2, torch.arange(60) >= 50
    logits = cross_validation.cross_validate_features(
        features, labels, groups, is_test.numpy()
    ).logits
    inputs = cross_validation._create_design_matrix((features - features.mean(0)) / features.std(0))
    for index in (7, 55):
        is_train = torch.from_numpy(groups != groups[index]) & ~is_test
        train_inputs, train_targets = inputs[is_train], torch.eye(3)[labels][is_train]
        weights = torch.linalg.solve(
            train_inputs.T @ train_inputs + cross_validation.RIDGE_PENALTY * torch.eye(21),
            train_inputs.T @ train_targets,
        )
        torch.testing.assert_close(logits[index], inputs[index] @ weights, atol=1e-3, rtol=0)


@pytest.mark.parametrize("noise_rate", [0.05, 0.2])
def test_mislabel_probability_is_calibrated(noise_rate):
    generator = torch.Generator().manual_seed(0)
    logits = 3 * torch.randn(20_000, 5, generator=generator)
    true_labels = logits.softmax(dim=1).multinomial(1, generator=generator)[:, 0]
    is_swapped = torch.rand(20_000, generator=generator) < noise_rate
    labels = (true_labels + is_swapped * torch.randint(1, 5, (20_000,), generator=generator)) % 5
    probabilities = estimate_mislabel_probability(logits / 7, labels)
    for lower_bound in (0, 0.5):
        is_in_bin = (lower_bound < probabilities) & (probabilities <= lower_bound + 0.5)
        assert abs(probabilities[is_in_bin].mean() - is_swapped[is_in_bin].float().mean()) < 0.06
