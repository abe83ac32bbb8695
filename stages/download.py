"""Download and verify the files of a built-in data set into build/raw."""

from pathlib import Path

import _checkout  # noqa: F401

from thimble.pipeline.stage import Stage, run_stage


def main(stage: Stage) -> None:
    from thimble.core import paths
    from thimble.core.files import write_text
    from thimble.data.download.manifest import read_manifest
    from thimble.data.download.transfer import download_files

    if manifest := read_manifest(Path(stage.params["data"]["source"])):
        download_files(manifest, paths.RAW)
    else:
        write_text(paths.RAW / "nothing.txt", "data.source is read in place\n")


if __name__ == "__main__":
    run_stage("download", main)
