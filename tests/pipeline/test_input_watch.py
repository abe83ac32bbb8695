"""DVC must never record an input that was edited during a stage with that stage's outputs."""

import pytest

EDITS = {
    "code": "open('src/thimble/dataset.py', 'a').write('# edited')",
    "data": "open('datasets/digits.yaml', 'a').write('# edited')",
    "tensors": "os.utime('build/dataset.safetensors')",
    "lr": "(p := PARAMS_FILE).write_text(p.read_text().replace('lr: 0.03', 'lr: 0.5'))",
    "source": "(p := PARAMS_FILE).write_text(p.read_text().replace('digits.yaml', 'mnist.yaml'))",
    "threads": "(p := PARAMS_FILE).write_text(p.read_text().replace('threads: 1', 'threads: 2'))",
}
QUICK_CASES = [("preprocess", "data"), ("train@mlp", "lr"), ("evaluate@mlp", "code")]
SLOW_CASES = [("validate", "lr"), ("download", "source"), ("preprocess", "source"), ("plot", "lr")]
SLOW_CASES += [("train@mlp", "tensors"), ("evaluate@mlp", "threads"), ("draw@mlp", "tensors")]
SLOW_CASES += [
    (name, "code") for name in ("validate", "download", "preprocess", "train@mlp", "plot")
]


def inject_edit(project, edit):
    """Make each stage execute the statement `edit` before its main function, to avoid a race."""
    path = project / "src/thimble/pipeline/stage.py"
    text = path.read_text()
    assert "        main(stage)\n" in text
    path.write_text(text.replace("        main(stage)\n", f"        {edit}\n        main(stage)\n"))


@pytest.mark.parametrize(
    ("stage", "edit"),
    [*QUICK_CASES, *(pytest.param(*case, marks=pytest.mark.slow) for case in SLOW_CASES)],
)
def test_edit_during_stage_fails_it_and_records_nothing(project, stage, edit):
    def read_dvc_records():
        return (project / "dvc.lock").read_bytes(), set((project / ".dvc/cache/runs").rglob("*"))

    before = read_dvc_records()
    inject_edit(project, EDITS[edit])
    output = project.run("dvc", "repro", "--single-item", stage, fails=True)
    assert "changed while the stage ran" in output
    assert read_dvc_records() == before
    assert not list(project.path.glob("build/resume/*"))


def test_edit_to_other_model_params_does_not_fail_stage(project):
    inject_edit(project, "(p := PARAMS_FILE).write_text(p.read_text().replace('- 16', '- 8'))")
    assert project.repro("--single-item", "train@mlp") == {"train@mlp"}
    assert "- 8" in (project / "params.yaml").read_text()


def test_code_edit_during_imports_is_detected(project):
    project.append_text("src/thimble/training/loop.py", "__import__('os').utime(__file__)\n")
    assert "training/loop.py" in project.run("python", "stages/train.py", "mlp", fails=True)
