import json

import pytest

PREDICTIONS_PATH = "reports/predictions/cnn.json"


@pytest.fixture
def compare(run_cli, cloned_project):
    return lambda *arguments: run_cli("compare", *arguments, cwd=cloned_project / "stages")


def update_predictions(cloned_project, **changes):
    (cloned_project / PREDICTIONS_PATH).write_text(
        json.dumps(cloned_project.read_json(PREDICTIONS_PATH) | changes)
    )


def misclassify_threes(cloned_project, count):
    predictions = cloned_project.read_json(PREDICTIONS_PATH)
    pairs = enumerate(zip(predictions["actual"], predictions["predicted"], strict=True))
    for index in [index for index, pair in pairs if pair == (3, 3)][:count]:
        predictions["predicted"][index] = 8
    update_predictions(cloned_project, predicted=predictions["predicted"])


def test_fail_if_worse_fails_only_on_significant_regression(compare, cloned_project):
    misclassify_threes(cloned_project, 2)
    insignificant = compare("main", "--fail-if-worse")
    assert insignificant.status == 0 and "cnn is within noise" in insignificant.out
    misclassify_threes(cloned_project, 18)
    assert compare("main").status == 0
    significant = compare("main", "--fail-if-worse", "--json")
    cnn = json.loads(significant.out)["models"]["cnn"]
    assert (significant.status, cnn["verdict"], cnn["fixed"], cnn["broken"]) == (1, "worse", 0, 20)
    assert list(cnn["classes"]) == ["3"]
    cloned_project.commit()
    assert "cnn is better" in compare("HEAD", "HEAD~1", "--fail-if-worse").out


def test_models_option_lists_only_differing_params(compare):
    (pair,) = json.loads(compare("main", "--models", "mlp", "cnn", "--json").out)["models"].values()
    assert pair["params"]["kind"] == {"base": "mlp", "rev": "cnn"}
    assert "lr" not in pair["params"]


def test_added_and_removed_models_are_listed(compare, cloned_project):
    cloned_project.set_params({"models.mlp": None})
    assert "Removed: mlp" in compare("main").out
    assert "Added: mlp" in compare("workspace", "main").out


def test_changed_params_produce_stale_warning(compare, cloned_project):
    cloned_project.set_params({"models.cnn.lr": 0.5})
    assert "params of cnn in workspace have changed since it ran" in compare("main").out


@pytest.mark.parametrize("edited_path", ["src/thimble/training/loop.py", "datasets/digits.yaml"])
def test_changed_code_or_data_produces_stale_warning(compare, cloned_project, edited_path):
    assert "exactly the same images correctly" in compare("main").out
    cloned_project.append_text(edited_path)
    result = compare("main", "--fail-if-worse")
    assert result.status == 2 and "reports in the workspace are stale" in result.out
    assert "exactly the same" not in result.out


def test_git_error_is_not_reported_as_unknown_revision(compare, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    assert "dubious ownership" in compare("main").err


def test_corrupt_lock_file_exits_with_error_status(compare, cloned_project):
    (cloned_project / "dvc.lock").write_text("schema: '2.0'\nstages:\n")
    result = compare("main", "--fail-if-worse")
    assert result.status == 2 and "dvc.lock in workspace is damaged" in result.err


def test_class_names_are_escaped(compare, cloned_project):
    misclassify_threes(cloned_project, 5)
    update_predictions(cloned_project, classes=["<b>@team\x1b[2J"] * 10)
    assert "`<b>@team\\x1b[2J`" in compare("main", "--md").out
    assert "\x1b" not in compare("main").out


@pytest.mark.parametrize(
    ("changes", "revision", "message"),
    [
        ({"test_set": "another", "format": 1}, "main", "different test sets"),
        ({"samples": "others"}, "main", "describes other samples"),
        ({"format": 99}, "main", "upgrade Thimble"),
        ({"predicted": [1]}, "main", "damaged"),
        ({"predicted": [10**30]}, "main", "damaged"),
        ({}, "mian", "neither a git revision nor"),
    ],
)
def test_invalid_predictions_or_revision_are_rejected(
    compare, cloned_project, changes, revision, message
):
    update_predictions(cloned_project, **changes)
    result = compare(revision)
    assert result.status == 2 and message in result.err


@pytest.mark.parametrize("arguments", [["compare", "main"], ["check"], ["--help"], ["--version"]])
def test_lightweight_commands_do_not_import_torch(cloned_project, arguments):
    code = "from thimble.commands.cli import main; main()"
    output = cloned_project.run("python", "-X", "importtime", "-c", code, *arguments)
    assert " typer\n" in output and " torch\n" not in output


def test_validation_option_omits_test_split(compare, cloned_project):
    misclassify_threes(cloned_project, 20)
    result = compare("main", "--validation", "--fail-if-worse")
    assert result.status == 0 and " val " in result.out and " test " not in result.out


def test_single_run_with_constant_learning_rate_is_inconclusive(compare, cloned_project):
    misclassify_threes(cloned_project, 20)
    model = cloned_project.read_json(PREDICTIONS_PATH)["model"]
    update_predictions(
        cloned_project, model=model | {"settings": model["settings"] | {"schedule": "constant"}}
    )
    cloned_project.commit()
    result = compare("HEAD~1", "HEAD", "--fail-if-worse")
    assert result.status == 0 and "one run cannot tell" in result.out


def test_format_1_predictions_are_comparable_with_current_format(compare, cloned_project):
    predictions = cloned_project.read_json(PREDICTIONS_PATH)
    del predictions["val"], predictions["samples"]
    (cloned_project / PREDICTIONS_PATH).write_text(json.dumps(predictions | {"format": 1}))
    assert "cnn classifies exactly the same images correctly" in compare("main").out
