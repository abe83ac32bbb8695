import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from tests.helpers.training import create_bar_dataset
from thimble.dataset import Dataset, SampleIndex
from thimble.evaluation.difference import Difference
from thimble.evaluation.metrics import compute_metrics, format_summary
from thimble.evaluation.predictions import Predictions, SplitPredictions
from thimble.evaluation.statistics import (
    compute_calibration_error,
    compute_grouped_interval,
    compute_wilson_interval,
)

COUNTS = st.integers(0, 3000)


def simulate_differences(sample_count, fixed_rate, broken_rate, trial_count=2000):
    rng = np.random.default_rng(0)
    draws = rng.multinomial(sample_count, [fixed_rate, broken_rate, 0], trial_count)
    return [Difference(sample_count, int(fixed), int(broken)) for fixed, broken, _ in draws]


@given(COUNTS, COUNTS)
def test_wilson_interval_matches_scipy(correct_count, error_count):
    sample_count = correct_count + error_count + 1
    expected = stats.binomtest(correct_count, sample_count).proportion_ci(method="wilson")
    assert compute_wilson_interval(correct_count, sample_count) == pytest.approx(expected, abs=1e-9)


@given(COUNTS, COUNTS)
def test_mcnemar_p_value_matches_scipy_and_difference_is_antisymmetric(fixed, broken):
    forward, backward = Difference(10_000, fixed, broken), Difference(10_000, broken, fixed)
    expected = stats.binomtest(fixed, fixed + broken).pvalue if fixed + broken else 1
    assert forward.p_value == pytest.approx(expected, rel=1e-8, abs=1e-200)
    assert forward.interval == pytest.approx([-bound for bound in reversed(backward.interval)])
    assert {forward.verdict, backward.verdict} in ({"within noise"}, {"better", "worse"})


@pytest.mark.parametrize(
    ("sample_count", "fixed_rate", "broken_rate"),
    [(10_000, 0.03, 0.02), (300, 0.05, 0.1), (10_000, 0.002, 0.003)],
)
def test_paired_interval_has_95_percent_coverage(sample_count, fixed_rate, broken_rate):
    differences = simulate_differences(sample_count, fixed_rate, broken_rate)
    intervals = np.array([difference.interval for difference in differences])
    true_change = fixed_rate - broken_rate
    is_covered = (intervals[:, 0] <= true_change) & (true_change <= intervals[:, 1])
    assert is_covered.mean() == pytest.approx(0.95, abs=0.015)


def test_verdict_has_few_false_positives_and_detects_one_point_regression():
    unchanged = simulate_differences(10_000, 0.02, 0.02)
    regressed = simulate_differences(10_000, 0.02, 0.03)
    assert np.mean([difference.verdict != "within noise" for difference in unchanged]) < 0.04
    assert np.mean([difference.verdict == "worse" for difference in regressed]) > 0.95
    assert Difference(20, 0, 5).verdict == "within noise"  # 5 discordant samples give p > 0.05


def test_calibration_error_measures_overconfidence():
    rng = np.random.default_rng(0)
    confidence = rng.uniform(0.3, 1, 100_000)
    uniform_draws = rng.random(100_000)
    assert compute_calibration_error(confidence, uniform_draws < confidence) < 0.006
    assert compute_calibration_error(confidence, uniform_draws < confidence - 0.1) == pytest.approx(
        0.1, abs=0.005
    )


def test_reports_include_class_without_test_images():
    actual, predicted = np.array([0, 0, 2, 2, 2]), np.array([0, 2, 2, 2, 0])
    names, model = ["accuracy", "absent", "c"], {"val_is_test": True}
    predictions = Predictions(
        "", names, model, {"test": SplitPredictions(actual, predicted, np.ones(5), np.arange(5))}
    )
    samples = [("train", "c", "leaking")] * 2 + [
        ("train", "accuracy", "other"),
        ("test", "accuracy", "leaking"),
    ]
    samples += [("test", names[label], f"group {i}") for i, label in enumerate(actual[1:])]
    rows = [
        {"id": str(i), "split": split, "label": label, "group": group, "leak_group": group}
        for i, (split, label, group) in enumerate(samples)
    ]
    info = create_bar_dataset(val_is_test=True).info.model_copy(update={"classes": names})
    result = compute_metrics(
        predictions, Dataset(info, {"val": None}, SampleIndex(rows), corrected_test_count=3)
    )
    reports = result.reports | {"metrics": result}
    assert [row["recall"] for row in reports["classes"]["classes"]] == [0.5, None, 0.6667]
    expected = {"balanced_accuracy": 0.5833, "baseline": 0.6, "leaked": 1, "corrected": 3}
    assert expected.items() <= reports["metrics"].items()
    assert "1 of 5 test images have a duplicate" in format_summary("", result)
    macro_f1 = metrics.f1_score(actual, predicted, average="macro")
    assert (
        reports["metrics"]["macro_f1"]
        == round(macro_f1, 4)
        == reports["classes"]["macro avg"]["f1"]
    )
    assert reports["metrics"]["val"] == "test"
    assert {"actual": "c", "predicted": "accuracy", "images": 1} in reports["confusion"]["cells"]


@given(st.lists(st.booleans(), min_size=5, max_size=80), st.integers(2, 6))
def test_duplicates_in_one_group_count_as_one_sample(is_correct, copy_count):
    is_correct, groups = np.array(is_correct), np.arange(len(is_correct))
    grouped_interval = compute_grouped_interval(
        is_correct.repeat(copy_count), groups.repeat(copy_count)
    )
    assert grouped_interval == pytest.approx(
        compute_wilson_interval(is_correct.sum(), len(is_correct))
    )
    original = Difference.from_runs(is_correct[None], is_correct[None, ::-1], groups)
    duplicated = Difference.from_runs(
        *(run.repeat(copy_count)[None] for run in (is_correct, is_correct[::-1])),
        groups.repeat(copy_count),
    )
    assert duplicated.verdict == original.verdict
    assert duplicated.noise_margin == pytest.approx(original.noise_margin)


def test_multi_seed_verdict_uses_measured_seed_variance():
    rng = np.random.default_rng(0)

    def simulate_verdict(accuracy_drop):
        """Give each seed an offset common to all samples, as with a constant learning rate."""
        difficulty = rng.random(2000)
        accuracies = (
            0.85 + rng.normal(0, 0.01, (2, 5, 1)) - np.array([0, accuracy_drop])[:, None, None]
        )
        runs = difficulty + rng.normal(0, 0.02, (2, 5, 2000)) < accuracies
        return Difference.from_runs(*runs, np.arange(2000)).verdict

    assert np.mean([simulate_verdict(0) != "within noise" for _ in range(400)]) <= 0.06
    assert np.mean([simulate_verdict(0.03) == "worse" for _ in range(100)]) > 0.9
