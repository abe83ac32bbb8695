"""Turn data.source into uint8 tensors for train, val and test, a sample index and a report."""

from pathlib import Path

import _checkout  # noqa: F401

from thimble.pipeline.stage import Stage, run_stage


def main(stage: Stage) -> None:
    from thimble.core import paths
    from thimble.core.files import write_csv, write_json
    from thimble.data.load import load_dataset

    params = dict(stage.params["data"])
    dataset = load_dataset(
        Path(str(params.pop("source"))),
        corrections=paths.CORRECTIONS,
        cache_directory=stage.cache_directory,
        download_directory=paths.RAW,
        dvc_root=Path.cwd(),
        **params,
    )
    dataset.save(paths.DATASET)
    write_csv(paths.SAMPLES, dataset.index.rows)
    write_json(paths.DATA_REPORT, dataset.report)
    skipped = dataset.skipped.items()
    rows = [{"name": name, "reason": reason} for reason, names in skipped for name in names]
    write_csv(paths.SKIPPED, rows, ["name", "reason"])


if __name__ == "__main__":
    run_stage("preprocess", main)
