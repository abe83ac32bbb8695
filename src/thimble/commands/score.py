"""`thimble score`."""

import json
from pathlib import Path

from thimble.data.load import load_dataset
from thimble.evaluation.evaluate import evaluate_model
from thimble.evaluation.metrics import format_summary
from thimble.model import load


def run_score(
    model_file: Path, source: Path, labels: str, label_column: str, as_json: bool
) -> None:
    model = load(model_file, device="auto")
    dataset = load_dataset(source, like=model, labels=labels, label_column=label_column)
    metrics = evaluate_model(model, dataset)
    if as_json:
        classes = [
            {key: value for key, value in row.items() if key != "split"}
            for row in metrics.reports["classes"]["classes"]
        ]
        print(json.dumps(metrics | {"images": len(dataset.index), "classes": classes}, indent=2))
    else:
        print(format_summary(f"{source}: accuracy", metrics))
