"""A project on photos, after common changes to its data and params."""

import json

import pytest

from tests.helpers.projects import Project
from tests.helpers.samples import write_photos
from thimble.core.files import read_csv

MODEL_PATH = "models/mlp.safetensors"


@pytest.fixture(scope="module")
def photo_project(tmp_path_factory):
    path = tmp_path_factory.mktemp("photos") / "project"
    image_directory = write_photos(path / "photos", 150)
    write_photos(image_directory.parent / "mislabeled", 30, seed=9)
    for file in list((image_directory.parent / "mislabeled/a").iterdir()):  # causes mistakes
        file.rename(image_directory / "b" / f"mislabeled-{file.name}")
    project = Project.create_with_init(path, image_directory)
    project.repro()
    project.commit()
    return project


def test_mistakes_report_lists_misclassified_files(photo_project):
    samples = {row["path"]: row for row in read_csv(photo_project / "build/samples.csv")}
    mistakes = read_csv(photo_project / "reports/mistakes/mlp.csv")
    predictions = photo_project.read_json("reports/predictions/mlp.json")
    pairs = [
        pair
        for split in (predictions, predictions["val"])
        for pair in zip(split["actual"], split["predicted"], strict=True)
    ]
    assert len(mistakes) == sum(actual != predicted for actual, predicted in pairs) > 0
    for row in mistakes:
        assert samples[row["path"]]["split"] == row["split"]
        assert samples[row["path"]]["label"] == row["label"] != row["predicted"]
    worst_path = next(row["path"] for row in mistakes if row["split"] == "test")
    assert "mislabeled-" in worst_path
    assert worst_path in (photo_project / "reports/report.html").read_text("utf-8")


def test_compare_gives_verdict_after_resizing_adding_and_relabeling_images(
    photo_project, tmp_path, run_cli
):
    project = photo_project.copy(tmp_path / "project")

    def evaluate_and_compare():
        project.repro("evaluate@mlp")
        result = run_cli("compare", "HEAD", "--json", cwd=project.path)
        comparison = json.loads(result.out)["models"]["mlp"]
        assert comparison["verdict"] == comparison["validation"]["verdict"] == "within noise"
        return comparison

    test_count = project.read_json("reports/data.json")["sizes"]["test"]
    project.set_params({"data.size": 20})
    assert evaluate_and_compare()["images"] == test_count
    write_photos(project / "photos", 30, "new-{}.jpg", seed=1)
    rows = read_csv(project / "build/samples.csv")
    for row in (row for row in rows if row["split"] == "test" and "mislabeled-" in row["path"]):
        (project / "photos" / row["path"]).rename(project / "photos/a" / row["path"][2:])
    comparison = evaluate_and_compare()
    assert test_count / 2 < comparison["images"] <= test_count and comparison["relabelled"] > 0
    assert "newer labels" in run_cli("compare", "HEAD", cwd=project.path).out


def test_score_reports_metrics_for_new_directory_and_rejects_unknown_class(
    photo_project, tmp_path, run_cli
):
    image_directory = write_photos(tmp_path / "new", 12, seed=2)
    (image_directory / "a/0.jpg").rename(image_directory / "c/0.jpg")
    result = run_cli("score", photo_project / MODEL_PATH, image_directory, "--json")
    assert result.status == 0, result.err
    scores = json.loads(result.out)
    assert (scores["images"], scores["accuracy"]) == (12, round(11 / 12, 4))
    assert [row["recall"] for row in scores["classes"]] == [1, 1, 0.8]
    (image_directory / "c").rename(image_directory / "cc")
    assert "cc (is it c?)" in run_cli("score", photo_project / MODEL_PATH, image_directory).err
