"""Arguments and help. Each command imports its code when it runs, so that `--help` is instant."""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from thimble.commands.outputs import protect_outputs
from thimble.core.paths import AUDIT, PARAMS_FILE, find_project_root
from thimble.errors import ThimbleError, format_list
from thimble.pipeline.process import configure_logging, run_program, tune_process

app = typer.Typer(
    help="Use, compare and check the image classifiers that `dvc repro` trains.",
    epilog="Exit status: 0 for success, 1 for a finding (see each command), 2 for an error.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
ModelFile = Annotated[Path, Argument(help="Such as models/cnn.safetensors.", show_default=False)]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
LabelColumn = Annotated[str, Option(help="In a table: first, last, none or a column name.")]
Force = Annotated[bool, Option("--force", help="Overwrite a file that Thimble did not write.")]


def main() -> None:
    tune_process()
    run_program(app, error_status=2)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"thimble {version('thimble-pipeline')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    pass


@app.command("init")
def init_project(
    directory: Annotated[Path, Argument(help="Where to create it. No file is overwritten.")],
    recipe: Annotated[
        str | None,
        Option(metavar="NAME", help="Such as photos-best or default. Photos get `photos`."),
    ] = None,
    data: Annotated[
        str | None,
        Option(
            metavar="PATH_OR_NAME",
            help="A directory or file, or digits, mnist or fashion-mnist.",
        ),
    ] = None,
) -> None:
    """Create a project, pinned to this Thimble."""
    from thimble.project.init import create_project

    create_project(directory, recipe, data)
    print(
        f"Created a project in {directory}. Next:\n  cd {shlex.quote(str(directory))}\n"
        '  dvc repro\n  git add . && git commit -m "First run"'
    )


@app.command("upgrade")
def upgrade_pin() -> None:
    """Move this project to the installed Thimble.

    Never overwrites a file that you edited. Exits 1 if one of those needs merging.
    """
    from thimble.project.upgrade import upgrade_project

    # By params.yaml alone, since dvc.yaml is among the files that an upgrade restores.
    if (root := find_project_root((PARAMS_FILE,))) is None:
        raise ThimbleError(f"no {PARAMS_FILE} here or above; run this inside a project")
    conflicts = upgrade_project(root)
    print("wrote thimble.lock; now run `make`, or `dvc repro`")
    if conflicts:
        print(f"These keep your edits; merge the .new file beside each:{format_list(conflicts)}")
        raise typer.Exit(1)


@app.command("predict")
def predict_images(
    model_file: ModelFile,
    paths: Annotated[
        list[Path] | None, Argument(help="Images, directories, CSV or NPZ files.")
    ] = None,
    top: Annotated[int, Option("--top", "-k", min=1, help="The number of classes per image.")] = 3,
    as_json: AsJson = False,
    csv: Annotated[Path | None, Option(help="Write the results to this CSV file.")] = None,
    sheet: Annotated[
        Path | None, Option(help="Save the preprocessed inputs to this PNG file.")
    ] = None,
    test_index: Annotated[
        int | None,
        Option(min=0, help="Predict this test image of the project, and show its label."),
    ] = None,
    label_column: LabelColumn = "auto",
    force: Force = False,
) -> None:
    """Classify images with a trained model.

    Exits 1 if some could not be read; the rest are still classified.
    """
    if bool(paths) == (test_index is not None):
        raise ThimbleError("pass either paths to predict or --test-index")
    from thimble.commands.predict import run_predict

    configure_logging("stderr")
    with protect_outputs(csv, sheet, force=force):
        is_complete = run_predict(
            model_file, paths or [], test_index, top, as_json, csv, sheet, label_column
        )
    if not is_complete:
        raise typer.Exit(1)


@app.command("score")
def score_model(
    model_file: ModelFile,
    path: Annotated[Path, Argument(help="Labeled data, in any layout that training reads.")],
    labels: Annotated[str, Option(help="As data.labels: a table in PATH, or none.")] = "auto",
    label_column: LabelColumn = "auto",
    as_json: AsJson = False,
) -> None:
    """Print a model's accuracy and per-class scores on new labeled data."""
    from thimble.commands.score import run_score

    configure_logging("stderr")
    run_score(model_file, path, labels, label_column, as_json)


@app.command("audit")
def audit_data(force: Force = False) -> None:
    """List probable label errors, label conflicts, outliers and data leakage, worst first.

    Writes reports/audit.csv, and changes nothing else.
    """
    from thimble.commands.audit import run_audit
    from thimble.project.revision import require_project_root

    root = require_project_root()
    with protect_outputs(root / AUDIT, force=force):
        run_audit(root)


@app.command("serve")
def serve_page(
    model_file: Annotated[
        Path | None, Argument(help="By default, all the project's models.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free port.")] = 8000,
    host: Annotated[
        str, Option(help="Any address but loopback disables Review and the training images.")
    ] = "127.0.0.1",
) -> None:
    """Try the models and review the data in a browser, and serve POST /predict."""
    from thimble.commands.serve import run_server

    run_server(model_file, host, port)


@app.command("compare")
def compare_runs(
    base: Annotated[str | None, Argument(help="A git revision or a DVC experiment.")] = None,
    rev: Annotated[str | None, Argument(help="Another; the workspace by default.")] = None,
    models: Annotated[
        tuple[str, str] | None,
        Option(metavar="A B", help="Compare model B with model A, in BASE or the workspace."),
    ] = None,
    validation: Annotated[
        bool, Option("--validation", help="Use only the validation split, to choose params.")
    ] = False,
    as_markdown: Annotated[bool, Option("--md", help="Print Markdown.")] = False,
    as_json: AsJson = False,
    fail_if_worse: Annotated[
        bool, Option("--fail-if-worse", help="Exit 1 if a model is significantly worse.")
    ] = False,
) -> None:
    """Test whether a change is better, worse or within noise.

    Reads only the predictions in git: no weights or data. For several seeds per side, pass a
    glob of experiment names, such as 'wide-*', or a comma-separated list.
    """
    if base is None and models is None:
        raise ThimbleError("pass a revision, as in `thimble compare main`, or --models A B")
    if as_json and as_markdown:
        raise ThimbleError("pass --json or --md, not both")
    from thimble.commands import compare_output
    from thimble.project.compare import compare_revisions
    from thimble.project.revision import require_project_root

    comparison = compare_revisions(
        require_project_root(), base, rev, models, ["val"] if validation else ["val", "test"]
    )
    print(
        compare_output.format_json(comparison)
        if as_json
        else compare_output.format_text(comparison, as_markdown)
    )
    if fail_if_worse and comparison.warnings:
        raise ThimbleError("stale reports cannot show that nothing is worse")
    matched_runs = [pair.splits["val" if validation else "test"] for pair in comparison.pairs]
    if fail_if_worse and any(matched.difference.verdict == "worse" for matched in matched_runs):
        raise typer.Exit(1)


@app.command("check")
def check_reports() -> None:
    """Check that the reports are current with the code and params.

    Also checks the minimum scores in floors.yaml. Needs no data or cache. Exits 1 on a problem.
    """
    from thimble.project.check import check_project
    from thimble.project.floors import read_floors
    from thimble.project.revision import Revision, require_project_root

    workspace = Revision(require_project_root())
    if problems := check_project(workspace):
        print("\n".join(heading + format_list(lines) for heading, lines in problems.items()))
        raise typer.Exit(1)
    count = len(read_floors(workspace))
    floors = f"{count} accuracy floor(s) met" if count else "floors.yaml sets none for this data"
    print(f"dvc.lock and reports/ are current. Floors: {floors}.")
    if not (workspace.root / workspace.source).exists():
        print(f"data.source ({workspace.source}) is absent here, and `dvc repro` needs it.")


@app.command("mend")
def repair_state() -> None:
    """Repair DVC's and git's own files after a killed process or a full disk."""
    from thimble.project.repair import find_damage
    from thimble.project.revision import Revision, require_project_root

    for item in (damage := find_damage(Revision(require_project_root()))):
        item.repair()
        print(f"repaired: {item.description}")
    print("now run `dvc repro`" if damage else "nothing to repair")


@app.command("prune")
def prune_outputs() -> None:
    """Delete the outputs of models that are no longer in params.yaml."""
    from thimble.project.prune import prune_project
    from thimble.project.revision import Revision, require_project_root

    stages = prune_project(Revision(require_project_root()))
    print("now run `dvc repro`" if stages else "nothing to prune")


@app.command("export")
def export_model(
    model_file: ModelFile,
    output: Annotated[
        Path | None, Option("--output", "-o", help="By default the model's path with .onnx.")
    ] = None,
    force: Force = False,
) -> None:
    """Write a model as ONNX, from uint8 images to probabilities."""
    from thimble.commands.export import run_export

    output = output or model_file.with_suffix(".onnx")
    with protect_outputs(output, force=force):
        run_export(model_file, output)
