"""The false positive rate of `thimble compare` across seeds, and its power on a real regression."""

from itertools import combinations, product

from benchmarks.harness import format_mean_and_range, log_progress, print_table
from benchmarks.in_process import evaluate_correctness, load_project_dataset, train_project_model
from thimble.evaluation.difference import Difference

SEEDS = range(201, 209)  # not those on which the significance test was tuned
REGRESSION_PARAMS = {"epochs": 1.75}  # few enough to lose accuracy
# (recipe, model name). One run with a constant learning rate gets no verdict, so none is listed.
FAST_MODELS = [("default", "mlp"), ("mnist-sprint", "cnn"), ("fashion-sprint", "cnn")]
SLOW_MODELS = [("default", "cnn"), ("mnist-adam", "cnn"), ("fashion-sgd", "deep")]


def run_seed_noise(workspace, models):
    rows = []
    for recipe, model_name in models:
        project = workspace.create_preprocessed_project(recipe)
        dataset = load_project_dataset(project)
        runs = _evaluate_seeds(project, dataset, model_name)
        rows.append([recipe, model_name, *_compare_runs(dataset, runs)])
        if model_name == "mlp":
            regressed_runs = _evaluate_seeds(project, dataset, model_name, REGRESSION_PARAMS)
            title = f"against {REGRESSION_PARAMS['epochs']} epochs"
            rows.append([title, model_name, *_compare_runs(dataset, runs, regressed_runs)])
    header = ["Recipe", "Model", "Accuracy, %", "Significant pairs"]
    print_table(f"{len(SEEDS)} seeds", header, rows)


def run_photo_seed_noise(workspace):
    project, _ = workspace.get_photo_project("waste")
    dataset = load_project_dataset(project)
    runs = _evaluate_seeds(project, dataset, "photos")
    print("\nphotos, on waste:", *_compare_runs(dataset, runs))


def _evaluate_seeds(project, dataset, model_name, overrides=None):
    """Return one run per seed: whether each of its test predictions is correct."""
    log_progress(f"seed noise: {model_name}")
    seeds = [seed + 100 for seed in SEEDS] if overrides else SEEDS
    models = (train_project_model(project, dataset, model_name, seed, overrides) for seed in seeds)
    return [evaluate_correctness(model, dataset) for model in models]


def _compare_runs(dataset, runs, regressed_runs=None):
    """Return two table cells: the accuracy, and how many pairs of runs differ significantly."""
    group_ids = dataset.index.select_split("test").get_group_ids()
    pairs = list(product(runs, regressed_runs) if regressed_runs else combinations(runs, 2))
    significant_count = sum(
        Difference.from_runs(before[None], after[None], group_ids).verdict != "within noise"
        for before, after in pairs
    )
    accuracies = [is_correct.mean() for is_correct in regressed_runs or runs]
    return format_mean_and_range(accuracies), f"{significant_count} of {len(pairs)}"
