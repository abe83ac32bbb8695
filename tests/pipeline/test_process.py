import subprocess
import sys

import pytest


def run_python(*lines):
    command = [sys.executable, "-c", "\n".join(lines)]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def test_run_program_prints_nothing_at_exit_after_compiler_import():
    result = run_python(
        "from thimble.pipeline.process import run_program",
        "run_program(lambda: __import__('torch._inductor.config'))",
    )
    assert result.stderr == ""


@pytest.mark.skipif(sys.platform != "linux", reason="requires GNU OpenMP")
def test_tune_process_sets_openmp_spin_count_before_torch_import(monkeypatch):
    monkeypatch.setenv("OMP_DISPLAY_ENV", "verbose")
    monkeypatch.delenv("GOMP_SPINCOUNT", raising=False)
    result = run_python(
        "from thimble.pipeline.process import tune_process", "tune_process()", "import torch"
    )
    assert "GOMP_SPINCOUNT = '10000'" in result.stderr
