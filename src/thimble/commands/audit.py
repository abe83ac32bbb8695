"""`thimble audit`."""

import os
from collections import Counter
from pathlib import Path

from thimble.audit.run import COLUMNS, audit_dataset
from thimble.core import paths
from thimble.core.files import write_csv
from thimble.core.text import format_table
from thimble.dataset import Dataset
from thimble.hardware.config import parse_hardware_config
from thimble.model import Model, load
from thimble.project.revision import Revision

MAX_PRINTED_ROWS = 15


def run_audit(root: Path) -> None:
    workspace = Revision(root)
    hardware = parse_hardware_config(workspace.params)
    dataset = Dataset.load(root / paths.DATASET, cache_directory=root / paths.CACHE)
    os.environ.setdefault("THIMBLE_TMPDIR", str(root / paths.BUILD))
    model = _load_backbone_model(workspace, dataset, hardware.device)
    findings = audit_dataset(dataset, model, hardware=hardware.model_dump())
    rows = [row | {"score": f"{row['score']:.4f}"} for row in findings]
    write_csv(root / paths.AUDIT, rows, COLUMNS)

    if rows:
        cells = ([row[key] for key in COLUMNS[1:]] for row in rows[:MAX_PRINTED_ROWS])
        print(format_table([COLUMNS[1:], *cells]))
    counts = Counter(row["finding"] for row in rows)
    summary = ", ".join(f"{count:,} {kind}" for kind, count in counts.items()) or "no findings"
    print(f"wrote {paths.AUDIT}: {summary}, in {len(dataset.index):,} samples")
    if rows:
        print("Review them with `thimble serve`, or edit corrections.csv; then run `dvc repro`.")


def _load_backbone_model(workspace: Revision, dataset: Dataset, device: str) -> Model | None:
    for name in workspace.models:
        if (path := workspace.root / paths.get_model_path(name)).exists():
            model = load(path, device)
            if model.classifier.frozen and model.info.input_spec == dataset.info.input_spec:
                print(f"using the features of {name}", flush=True)
                return model
    return None
