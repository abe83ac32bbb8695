"""Imported first by every stage, so that the stage runs the `src/` of its own checkout.

An editable install points at the live workspace. `dvc exp run --temp` and `--queue` run in a
snapshot, and would otherwise record the snapshot's hashes for the live code's results.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "src"))
