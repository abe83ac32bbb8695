"""Time to accuracy, with the runs of Thimble and of the baselines interleaved."""

from statistics import median

from benchmarks.harness import (
    SEEDS,
    edit_params,
    format_mean_and_range,
    log_progress,
    print_table,
    read_report,
    run_command,
    run_python,
    run_repro,
    run_script,
)
from thimble.core import paths
from thimble.hardware.device import select_device, supports_bf16

DEFAULT_MODELS = ("cnn", "mlp")
TUTORIALS = ["mnist-adam", "fashion-sgd", "fashion-quickstart", "fashion-dropout"]
SPRINT_SEEDS = range(501, 511)  # more seeds, since short runs vary more; none was used in tuning
CLOCK_HEADER = ["Accuracy, %", "Training clock, s", "Slowdown"]


def _time_thimble(project, model_name, seed):
    return run_script(project, "thimble_clock.py", model_name, seed)


def _time_tutorial(project, name, loader_name, seed):
    return run_script(project, "plain_tutorials.py", name, loader_name, seed, paths.RAW)


def _compute_median_clock(runs):
    return median(run.result["clock"] for run in runs)


def _format_clock_cells(runs, thimble_runs=None):
    seconds = _compute_median_clock(runs)
    slowdown = f"{seconds / _compute_median_clock(thimble_runs):.1f}x" if thimble_runs else ""
    accuracy = format_mean_and_range([run.result["accuracy"] for run in runs])
    return [accuracy, f"{seconds:.2f}", slowdown]


def _read_default_accuracies(project):
    return [read_report(project, "metrics", name)["accuracy"] for name in DEFAULT_MODELS]


def _format_default_accuracies(accuracies_by_seed):
    cnn, mlp = map(format_mean_and_range, zip(*accuracies_by_seed, strict=True))
    return f"CNN {cnn}, MLP {mlp}"


def run_default_pipeline(workspace):
    wall_times, accuracies = [], []
    for index, seed in enumerate(SEEDS):
        log_progress(f"default pipeline, seed {seed}")
        edit_params(project := workspace.create_project(), {"seed": seed})
        wall_times.append(run_repro(project))
        accuracies.append(_read_default_accuracies(project))
        if index == len(SEEDS) // 2:  # in the middle, so that varying load affects both sides
            baseline = _time_tutorial(project, "fashion-dropout", "dataloader", seed)
    workspace.default_projects["fashion-mnist"] = project
    seconds = median(wall_times)
    rows = [
        ["`dvc repro`", _format_default_accuracies(accuracies), f"{seconds:.1f}", ""],
        [
            "plain `fashion-dropout`",
            f"{100 * baseline.result['accuracy']:.2f}",
            f"{baseline.wall_seconds:.1f}",
            f"{baseline.wall_seconds / seconds:.1f}x",
        ],
    ]
    header = ["Task", "Accuracy, %", "Wall, s", "Slowdown"]
    print_table("A clean build of the default pipeline, with downloads cached", header, rows)
    for name in DEFAULT_MODELS:
        flops = run_script(project, "flops.py", name).result
        print(f"{name}: {flops['training'] / 1e9:.0f} of {flops['peak'] / 1e9:.0f} GFLOP/s")
    print(flops["hardware"])


def run_sprints(workspace):
    mnist_project = workspace.create_preprocessed_project("mnist-sprint")
    fashion_project = workspace.create_preprocessed_project("fashion-sprint")
    precisions = ["float32", "bf16"] if supports_bf16(select_device("auto")) else ["float32"]
    mnist_runs, fashion_runs, baseline_runs = [], [], {precision: [] for precision in precisions}
    for seed in SPRINT_SEEDS:
        mnist_runs.append(_time_thimble(mnist_project, "cnn", seed))
        for precision, runs in baseline_runs.items():
            run = run_script(mnist_project, "plain_fast_mnist.py", seed, paths.RAW, precision)
            runs.append(run)
        fashion_runs.append(_time_thimble(fashion_project, "cnn", seed))
    rows = [
        ["`mnist-sprint`", *_format_clock_cells(mnist_runs)],
        *(
            [f"`fast-mnist`, channels-last, {precision}", *_format_clock_cells(runs, mnist_runs)]
            for precision, runs in baseline_runs.items()
        ),
        ["`fashion-sprint`", *_format_clock_cells(fashion_runs)],
    ]
    print_table("Sprints", ["Recipe", *CLOCK_HEADER], rows)


def run_recipe(workspace, recipe, seed_count):
    wall_times, reports = [], []
    for seed in SEEDS[:seed_count]:
        edit_params(project := workspace.create_project(recipe), {"seed": seed})
        wall_times.append(run_repro(project))
        reports.append(read_report(project, "metrics", "cnn"))
    accuracy_cells = (
        format_mean_and_range([report[key] for report in reports])
        for key in ("val_accuracy", "accuracy")
    )
    header = ["Seeds", "Validation, %", "Test, %", "`dvc repro`, s"]
    print_table(f"`{recipe}`", header, [[seed_count, *accuracy_cells, f"{median(wall_times):.0f}"]])


def run_tutorials(workspace):
    rows = []
    for name in TUTORIALS:
        log_progress(name)
        project, thimble_runs, tensor_runs = workspace.create_preprocessed_project(name), [], []
        for seed in SEEDS[:3]:
            thimble_runs.append(_time_thimble(project, "mlp", seed))
            tensor_runs.append(_time_tutorial(project, name, "tensors", seed))
        loader_run = _time_tutorial(project, name, "dataloader", SEEDS[0])
        rows += [
            [f"`{name}`", "Thimble", *_format_clock_cells(thimble_runs)],
            ["", "script, in-memory tensors", *_format_clock_cells(tensor_runs, thimble_runs)],
            ["", "script, DataLoader, one run", *_format_clock_cells([loader_run], thimble_runs)],
        ]
    print_table("The tutorials", ["Recipe", "Implementation", *CLOCK_HEADER], rows)


def run_startup(workspace):
    wall_times, accuracies = {}, []

    def record_time(task, seconds):
        wall_times.setdefault(task, []).append(seconds)

    for seed in SEEDS:
        project = workspace.create_project(data="digits")
        edit_params(project, {"seed": seed})
        import_run = run_python(project, "-c", "import torch")
        record_time('`python -c "import torch"`', import_run.wall_seconds)
        record_time("`dvc repro`, clean build", run_repro(project))
        accuracies.append(_read_default_accuracies(project))
        edit_params(project, {"models.mlp.lr": 0.02})
        record_time("`dvc repro` after changing an MLP param", run_repro(project))
        record_time("`dvc repro`, up to date", run_repro(project))
        for command, *options in (["check"], ["compare", "--models", "mlp", "cnn"]):
            run = run_command(project, "thimble", command, *options)
            record_time(f"`thimble {command}`", run.wall_seconds)
    medians = {task: median(values) for task, values in wall_times.items()}
    import_seconds = next(iter(medians.values()))
    rows = [
        [task, f"{seconds:.2f}", f"{seconds / import_seconds:.1f}x"]
        for task, seconds in medians.items()
    ]
    print_table("Startup, on digits", ["Command", "Wall, s", "Relative to `import torch`"], rows)
    print(f"\n{_format_default_accuracies(accuracies)}")
