"""Consistency of dvc.yaml with the code, which DVC itself does not check."""

import ast
import re
from pathlib import Path

import pytest
import yaml

from tests.helpers.projects import ROOT
from thimble.modeling.kinds import list_builtin_kinds

PIPELINE = yaml.safe_load((ROOT / "dvc.yaml").read_text("utf-8"))
STAGES = {name: stage.get("do", stage) for name, stage in PIPELINE["stages"].items()}
LIBRARY = Path("src/thimble")
LAYERS = [
    "core/text.py",
    "errors.py",
    "core",
    "dataset.py",
    "hardware",
    "pipeline",
    "data",
    "models/architecture.py",
    "modeling",
    "models",
    "model.py",
    "training",
    "evaluation",
    "report",
    "inference",
    "audit",
    "project",
    "web",
    "commands",
]


def find_direct_imports(path):
    """Return the project files that `path` imports, including imports inside functions."""
    names = set()
    tree = ast.parse((ROOT / path).read_bytes())
    if path == Path("src/thimble/__init__.py"):
        return set()  # it imports lazily, and the stages use the modules directly
    # Model imports the readers only in `predict` and `compute_embeddings`, which no stage calls.
    for node in tree.body if path == LIBRARY / "model.py" else ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
    files = set()
    for parts in (name.split(".") for name in names):
        for end in range(1, len(parts) + 1):
            module = "/".join(parts[:end])
            files |= {f"src/{module}.py", f"src/{module}/__init__.py", f"stages/{module}.py"}
    return {Path(file) for file in files if (ROOT / file).is_file()}


def find_transitive_imports(*paths):
    visited, pending = set(), set(paths)
    while pending:
        visited |= pending
        pending = set().union(*map(find_direct_imports, pending)) - visited
    return visited


def get_script_path(stage):
    return Path(STAGES[stage]["cmd"].split()[1])


@pytest.mark.parametrize("kind", list_builtin_kinds())
@pytest.mark.parametrize("stage", STAGES)
def test_stage_deps_equal_imported_code(stage, kind):
    entry_points = [get_script_path(stage)]
    if stage in ("train", "evaluate"):
        entry_points.append(Path(f"src/thimble/models/{kind}.py"))
    if stage == "validate":
        entry_points += [path.relative_to(ROOT) for path in list_builtin_kinds().values()]
    deps = [Path(dep.replace("${item.kind}", kind)) for dep in STAGES[stage]["deps"]]
    deps = [dep for dep in deps if dep.parts[0] in ("src", "stages")]
    imported_files = {
        file for file in find_transitive_imports(*entry_points) if file.name != "__init__.py"
    }
    assert [file for file in imported_files if not any(map(file.is_relative_to, deps))] == []
    assert [
        dep for dep in deps if not any(file.is_relative_to(dep) for file in imported_files)
    ] == []


@pytest.mark.parametrize("stage", STAGES)
def test_stage_imports_checkout_before_thimble(stage):
    text = (ROOT / get_script_path(stage)).read_text()
    assert text.index("import _checkout") < text.index("from thimble")


def get_layer_rank(path):
    """Return the index in LAYERS of `path`. Raises StopIteration if no layer contains it."""
    return next(rank for rank, layer in enumerate(LAYERS) if path.is_relative_to(LIBRARY / layer))


def test_modules_import_only_same_or_lower_layers():
    assert [layer for layer in LAYERS if not (ROOT / LIBRARY / layer).exists()] == []
    for path in (ROOT / LIBRARY).rglob("[!_]*.py"):
        path = path.relative_to(ROOT)
        imported_files = {file for file in find_direct_imports(path) if file.name != "__init__.py"}
        assert [
            file for file in imported_files if get_layer_rank(file) > get_layer_rank(path)
        ] == [], path


@pytest.mark.parametrize("stage", STAGES)
def test_only_metrics_and_plots_disable_dvc_cache(stage):
    for entry in [*STAGES[stage].get("metrics", []), *STAGES[stage].get("plots", [])]:
        assert [options["cache"] for options in entry.values()] == [False]
    assert "cache" not in str(STAGES[stage].get("outs"))


def test_stage_commands_interpolate_only_model_name():
    interpolated_names = {
        name for stage in STAGES.values() for name in re.findall(r"\${(.*?)}", stage["cmd"])
    }
    assert interpolated_names == {"key"}


def test_dvc_analytics_are_disabled(built_project):
    assert built_project.run("dvc", "config", "core.analytics").strip() == "false"


def test_stage_runs_with_declared_params_and_avoids_heavy_imports(project):
    all_params = yaml.safe_load((project / "params.yaml").read_text())
    for name, stage in STAGES.items():
        params = all_params
        if name != "validate":
            params = {}
            for key in stage.get("params", []):
                block, _, subkey = key.replace("${key}", "mlp").partition(".")
                params[block] = {subkey: all_params[block][subkey]} if subkey else all_params[block]
        (project / "params.yaml").write_text(yaml.dump(params))
        output = project.run(
            "python", "-X", "importtime", *stage["cmd"].replace("${key}", "mlp").split()[1:]
        )
        modules = set(re.findall(r"\| +(\S+)$", output, re.MULTILINE))
        assert "thimble" in modules, name
        assert ("torch" in modules) == (name in ("train", "evaluate")), name
        assert not modules & {"torchvision", "torch._dynamo", "huggingface_hub", "sympy"}, name
