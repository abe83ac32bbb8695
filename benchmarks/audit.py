"""The audit's detection of label noise, against cleanlab's; and the server's latency under load."""

import io
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from statistics import mean, median

import numpy as np
import psutil
import requests
import torch
from PIL import Image, ImageDraw

import thimble
from benchmarks.harness import (
    SEEDS,
    edit_params,
    log_progress,
    print_table,
    read_report,
    run_command,
    run_repro,
)
from benchmarks.in_process import load_project_dataset
from thimble.core import paths
from thimble.core.files import read_csv, write_csv

DETECTION_NOISE_RATE = 0.05
CORRECTION_NOISE_RATE = 0.2
# Each column's format string takes the mean scores of `_measure_detection`.
DETECTION_COLUMNS = {
    "Precision@k": "{precision_at_k:.1%}",
    "Recall, false positives": "{recall:.1%}, {false_positives:.0f}",
    "cleanlab's": "{cleanlab_recall:.1%}, {cleanlab_false_positives:.0f}",
    "False positives at cleanlab's recall": "{matched_false_positives:.0f}",
    "Wall, s": "{wall_seconds:.1f}",
}

CLIENT_COUNT = 8
LATENCY_SECONDS = 3
LOAD_PHASE_SECONDS = (15, 45)  # the server's RSS is read after each phase


def run_audit(workspace):
    detection_rows, correction_rows = [], []
    for name in ("waste", "clothing"):
        project, _ = workspace.get_photo_project(name)
        edit_params(project, {"seed": SEEDS[0]})
        clean_accuracy = _measure_accuracy(project, {})
        samples = read_csv(project / paths.SAMPLES)
        log_progress(f"audit of {name}")
        trials = [_measure_detection(project, samples, seed) for seed in SEEDS[:3]]
        means = {key: mean(float(trial[key]) for trial in trials) for key in trials[0]}
        cells = (template.format(**means) for template in DETECTION_COLUMNS.values())
        detection_rows.append([name, *cells])

        accuracies = clean_accuracy, *_measure_correction(project, samples)
        correction_rows.append([name, *(f"{100 * accuracy:.1f}" for accuracy in accuracies)])
        _measure_accuracy(project, {})  # restores the project for other benchmarks
    print_table(
        f"{DETECTION_NOISE_RATE:.0%} label noise, with k corrupted labels; means of three seeds",
        ["Data set", *DETECTION_COLUMNS],
        detection_rows,
    )
    print_table(
        "Test accuracy with label noise in the train split",
        ["Data set", "Clean, %", f"{CORRECTION_NOISE_RATE:.0%} noise", "Suggestions accepted"],
        correction_rows,
    )
    measurement = run_command(workspace.create_preprocessed_project(), "thimble", "audit")
    print(f"\nFashion-MNIST: {measurement.wall_seconds:.0f} s")


def _sample_noisy_labels(samples, noise_rate, seed):
    """Return a random incorrect label, by sample id, for a fraction `noise_rate` of `samples`."""
    rng, classes = np.random.default_rng(seed), sorted({row["label"] for row in samples})
    return {
        row["id"]: str(rng.choice([label for label in classes if label != row["label"]]))
        for row in rng.choice(samples, round(noise_rate * len(samples)), replace=False)
    }


def _write_corrections(project, labels_by_id):
    rows = [{"id": sample_id, "label": label} for sample_id, label in labels_by_id.items()]
    write_csv(project / paths.CORRECTIONS, rows, ["id", "label"])


def _measure_accuracy(project, labels_by_id):
    _write_corrections(project, labels_by_id)
    run_repro(project, "evaluate@photos")
    return read_report(project, "metrics", "photos")["accuracy"]


def _measure_correction(project, samples):
    """Return the test accuracy with noisy train labels, before and after accepting suggestions."""
    train_samples = [row for row in samples if row["split"] == "train"]
    noisy_labels = _sample_noisy_labels(train_samples, CORRECTION_NOISE_RATE, SEEDS[0])
    noisy_accuracy = _measure_accuracy(project, noisy_labels)
    run_command(project, "thimble", "audit")
    train_ids = {row["id"] for row in train_samples}
    suggested_labels = {
        finding["id"]: finding["suggested"]
        for finding in read_csv(project / paths.AUDIT)
        if finding["suggested"] and finding["id"] in train_ids
    }
    return noisy_accuracy, _measure_accuracy(project, noisy_labels | suggested_labels)


def _measure_detection(project, samples, seed):
    noisy_labels = _sample_noisy_labels(samples, DETECTION_NOISE_RATE, seed)
    _write_corrections(project, noisy_labels)
    run_repro(project, "--single-item", "preprocess")
    wall_seconds = run_command(project, "thimble", "audit").wall_seconds
    findings, noisy_count = read_csv(project / paths.AUDIT), len(noisy_labels)
    # For each flagged sample, whether it is a true positive.
    hits = np.array([row["id"] in noisy_labels for row in findings if row["suggested"]], bool)
    cleanlab_hits = np.array(
        [samples[index]["id"] in noisy_labels for index in _find_cleanlab_issues(project)], bool
    )
    # Past the end, which selects every flag, if the audit never reaches cleanlab's recall.
    matched_count = np.searchsorted(hits.cumsum(), cleanlab_hits.sum()) + 1
    return {
        "precision_at_k": mean(row["id"] in noisy_labels for row in findings[:noisy_count]),
        "recall": hits.sum() / noisy_count,
        "false_positives": np.sum(~hits),
        "cleanlab_recall": cleanlab_hits.sum() / noisy_count,
        "cleanlab_false_positives": np.sum(~cleanlab_hits),
        "matched_false_positives": np.sum(~hits[:matched_count]),
        "wall_seconds": wall_seconds,
    }


def _find_cleanlab_issues(project):
    """Return the flagged indices, using the audit's features and cross-validated regularization."""
    from cleanlab.filter import find_label_issues
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss
    from sklearn.model_selection import cross_val_predict
    from sklearn.preprocessing import scale

    dataset = load_project_dataset(project)
    classifier = thimble.load(project / paths.get_model_path("photos")).classifier
    batches = chain.from_iterable(
        classifier.batch_images(split.images, dataset.feature_cache)
        for split in dataset.splits.values()
    )
    features = scale(torch.cat([views[0] for views in batches]).double().numpy())
    labels = np.concatenate([split.labels for split in dataset.splits.values()])
    alphas = (1 / 0.0003, 1 / 0.001, 1 / 0.003)
    estimators = (LogisticRegression(alpha=alpha, max_iter=300) for alpha in alphas)
    candidates = (
        cross_val_predict(estimator, features, labels, method="predict_proba")
        for estimator in estimators
    )
    probabilities = min(candidates, key=lambda candidate: log_loss(labels, candidate))
    return np.flatnonzero(find_label_issues(labels, probabilities, n_jobs=1))


def run_load_tests(workspace):
    digit = Image.new("RGB", (320, 320), "white")
    ImageDraw.Draw(digit).line([(90, 70), (230, 70), (140, 260)], "black", 20)
    photo = Image.effect_noise((1000, 750), 40).convert("RGB").resize((4000, 3000))
    digit_project = workspace.get_default_project("mnist")
    photo_project, _ = workspace.get_photo_project("waste")
    rows = []
    for description, project, route, image, image_format in (
        ("a drawn digit, to both default models", digit_project, "try", digit, "PNG"),
        ("a 12-megapixel JPEG, to `photos`", photo_project, "predict", photo, "JPEG"),
    ):
        image.save(content := io.BytesIO(), image_format)
        rows.append([description, *_measure_server(project, route, content.getvalue())])
    total_seconds = sum(LOAD_PHASE_SECONDS)
    header = [
        "Request",
        "Median latency, ms",
        f"Responses to {CLIENT_COUNT} clients in {total_seconds} s",
        "Errors",
        f"RSS at {LOAD_PHASE_SECONDS[0]} s and {total_seconds} s, MB",
    ]
    print_table("`thimble serve`", header, rows)


def _measure_server(project, route, content):
    command = ["thimble", "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=project, stdout=subprocess.PIPE, text=True) as server:
        url = re.search(r"http\S+", server.stdout.readline())[0] + route

        def send_requests(seconds):
            deadline, results = time.perf_counter() + seconds, []
            with requests.Session() as session:
                while (start := time.perf_counter()) < deadline:
                    is_ok = session.post(url, files={"file": content}).ok
                    results.append((time.perf_counter() - start, is_ok))
            return results

        try:
            latencies = [latency for latency, _ in send_requests(LATENCY_SECONDS)]
            responses, rss_cells = [], []
            for seconds in LOAD_PHASE_SECONDS:
                with ThreadPoolExecutor(CLIENT_COUNT) as pool:
                    responses += chain(*pool.map(send_requests, [seconds] * CLIENT_COUNT))
                rss_cells.append(f"{psutil.Process(server.pid).memory_info().rss / 1e6:.0f}")
        finally:
            server.terminate()
    error_count = sum(not is_ok for _, is_ok in responses)
    latency_ms = 1000 * median(latencies)
    return f"{latency_ms:.0f}", f"{len(responses):,}", error_count, ", ".join(rss_cells)
