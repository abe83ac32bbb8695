import re

import pytest
import yaml

from tests.helpers.projects import PARAMS, ROOT, Project, create_layered_venv
from tests.helpers.samples import create_bar_images, write_class_directories, write_photos
from thimble.project import upgrade


def test_init_creates_minimal_project_for_given_data(run_cli, tmp_path):
    write_class_directories(tmp_path / 'my "pics": #1', *create_bar_images(3))
    assert run_cli("init", "new", "--recipe", "photos", "--data", 'my "pics": #1').status == 0
    project = Project(tmp_path / "new")
    params = yaml.safe_load((project / "params.yaml").read_text())
    assert params["data"]["source"] == '../my "pics": #1'
    files = project.run("git", "ls-files", "--others").splitlines()
    assert len(files) < 30
    assert not any(name.startswith(("src", "tests", "benchmarks")) for name in files)
    readme, workflow = (
        (project / name).read_text() for name in ("README.md", ".github/workflows/ci.yml")
    )
    assert 'my "pics": #1' in readme and "Fashion" not in readme
    assert "make check" in workflow and "TORCH=cpu" in workflow and "make test" not in workflow
    assert "src/" not in (project / "dvc.yaml").read_text()
    commands = project.run("make", "--dry-run", "TORCH=cpu")
    assert "whl/cpu" in commands and "-dev" not in commands and "-e ." not in commands


@pytest.mark.slow
def test_custom_kind_trains_predicts_and_exports(tmp_path, run_cli):
    project = Project.create_with_init(tmp_path / "project")
    kind_code, _ = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/extending.md").read_text())
    (project / "kinds/linear.py").write_text(kind_code)
    project.set_params(
        {"models.linear": {"kind": "linear", "epochs": 1, "batch_size": 64, "lr": 0.01}}
    )
    project.repro()
    model = project / "models/linear.safetensors"
    assert run_cli("predict", model, "--test-index", 0, cwd=project / "kinds").status == 0
    assert run_cli("export", model, cwd=project.path).status == 0
    assert "kinds/ of the project" in run_cli("export", model, "-o", "x.onnx").err
    project.append_text("kinds/linear.py")
    assert project.repro() == {"train@linear", "evaluate@linear"}


def test_stage_rejects_unpinned_build_until_upgrade(tmp_path, run_cli):
    project = Project.create_with_init(tmp_path / "project")
    lock_text = (project / "thimble.lock").read_text()
    (project / "thimble.lock").write_text(re.sub("build: .*", "build: 0ld", lock_text))
    assert "thimble.lock pins 0ld" in project.run("dvc", "repro", fails=True)
    assert run_cli("upgrade", cwd=project.path).status == 0
    project.run("dvc", "repro", "validate")


def test_upgrade_does_not_overwrite_edited_files(tmp_path, run_cli, monkeypatch):
    project = Project.create_with_init(tmp_path / "project")
    edited_files = ["Makefile", "stages/plot.py", "README.md", "requirements.txt", ".gitignore"]
    for name in edited_files:
        project.append_text(name)
    new_release_files = upgrade.create_managed_files()
    for name in ("Makefile", "dvc.yaml", ".gitignore", "stages/new.py"):
        new_release_files[name] = new_release_files.get(name, b"") + b"# new release\n"
    del new_release_files["stages/plot.py"], new_release_files["stages/download.py"]
    monkeypatch.setattr(upgrade, "create_managed_files", lambda: new_release_files)

    assert run_cli("upgrade", cwd=project / "stages").status == 1
    assert all("# edited" in (project / name).read_text() for name in edited_files)
    for name in ("Makefile.new", "dvc.yaml", ".gitignore", "stages/new.py"):
        assert "# new release" in (project / name).read_text()
    assert not (project / "stages/download.py").exists()
    assert run_cli("upgrade", cwd=project.path).status == 0


@pytest.mark.parametrize("name", ["README.md", "models/user-file.txt", "stages"])
def test_init_writes_nothing_if_a_file_would_be_overwritten(run_cli, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("user content")
    result = run_cli("init", ".")
    assert result.status == 2 and "nothing was written" in result.err
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["user content"]


@pytest.mark.parametrize(
    ("option", "misspelled", "expected"),
    [("--recipe", "photo", "photos"), ("--data", "digit", "digits")],
)
def test_misspelled_option_value_error_suggests_closest_match(
    run_cli, tmp_path, option, misspelled, expected
):
    assert f"did you mean {expected}?" in run_cli("init", "new", option, misspelled).err
    assert not (tmp_path / "new").exists()


@pytest.mark.slow
@pytest.mark.parametrize("install_method", ["wheel", "git"])
def test_installed_package_supports_init_clone_and_upgrade(project, tmp_path, install_method):
    def install_package():
        package = f"git+{project.path.as_uri()}"
        if install_method == "wheel":
            wheel_directory = tmp_path / project.run("git", "rev-parse", "HEAD").strip()
            project.run("python", "-m", "hatchling", "build", "-t", "wheel", "-d", wheel_directory)
            (package,) = wheel_directory.glob("*.whl")
        parent_directory.run(
            "python", "-m", "pip", "install", "--no-deps", "--force-reinstall", package, env=env
        )

    env, parent_directory = create_layered_venv(tmp_path / "venv"), Project(tmp_path)
    install_package()
    parent_directory.run("thimble", "init", "new", "--data", "digits", env=env)
    new_project = Project(tmp_path / "new")
    new_project.set_params({"models": {"mlp": PARAMS["models"]["mlp"]}})
    new_project.run("dvc", "repro", env=env)
    new_project.run("thimble", "predict", "models/mlp.safetensors", "--test-index", 0, env=env)
    new_project.commit()

    project.append_text("src/thimble/training/loop.py")
    project.append_text("stages/train.py")
    project.commit()
    install_package()
    assert "thimble upgrade" in new_project.run("dvc", "repro", "--force", env=env, fails=True)

    clone = new_project.clone(tmp_path / "clone")
    clone_env = create_layered_venv(clone / ".venv")
    clone.run("make", env=clone_env)
    assert clone.run("git", "status", "--porcelain") == ""

    assert "updated stages/train.py" in new_project.run("thimble", "upgrade", env=env)
    assert "Running stage 'train@mlp'" in new_project.run("dvc", "repro", env=env)
    assert "current" in new_project.run("thimble", "check", env=env)


@pytest.mark.parametrize(
    ("size", "options", "kind"),
    [((120, 90), [], "timm"), ((120, 90), ["--recipe", "default"], "cnn"), ((28, 28), [], "cnn")],
)
def test_init_selects_photos_recipe_for_large_images(run_cli, tmp_path, size, options, kind):
    write_photos(tmp_path / "images", 6, size=size)
    result = run_cli("init", "new", "--data", "images", *options)
    assert f"kind: {kind}" in (tmp_path / "new/params.yaml").read_text()
    assert ("photos recipe" in result.out) == (kind == "timm")
