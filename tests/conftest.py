import os
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import pytest
import torch
from filelock import FileLock
from hypothesis import settings

from tests.helpers.projects import Project
from thimble.commands.cli import app
from thimble.pipeline.process import run_program

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _isolate_user_environment(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        patch.setenv("GIT_CONFIG_GLOBAL", str(home / "gitconfig"))
        for name in ("THIMBLE_CACHE", "DVC_SITE_CACHE_DIR", "DVC_GLOBAL_CONFIG_DIR"):
            patch.setenv(name, str(home / name))
        patch.setenv("no_proxy", "127.0.0.1,localhost")
        patch.setenv("OMP_NUM_THREADS", "1")  # tests run in parallel
        torch.set_num_threads(1)  # torch has already read OMP_NUM_THREADS
        patch.delenv("THIMBLE_MIRROR", raising=False)
        yield


@pytest.fixture(autouse=True)
def _enable_subnormals():
    torch.set_flush_denormal(False)  # training enables flushing, which Hypothesis rejects


@pytest.fixture(scope="session")
def built_project(tmp_path_factory):
    """Return a committed project with two small models trained on digits. Treat it as read-only."""
    shared_directory = tmp_path_factory.getbasetemp()
    shared_directory = (
        shared_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else shared_directory
    )
    with FileLock(shared_directory / "built.lock"):
        if not (shared_directory / "built").exists():
            project = Project.create_checkout(tmp_path_factory.mktemp("building"))
            project.repro()
            project.commit()
            project.copy(shared_directory / "built")
    return Project(shared_directory / "built")


@pytest.fixture
def project(built_project, tmp_path):
    """Return a writable copy of `built_project`, including its data and DVC cache."""
    return built_project.copy(tmp_path / "project")


@pytest.fixture
def cloned_project(built_project, tmp_path):
    """Return a git clone of `built_project`, without its data, model files or DVC cache."""
    return built_project.clone(tmp_path / "clone")


@pytest.fixture
def run_cli(capsys, monkeypatch, tmp_path):
    """Return a function that runs `thimble` in this process, so that torch is imported once."""

    def run_command(*arguments, cwd=tmp_path):
        monkeypatch.chdir(cwd)
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            run_program(partial(app, list(map(str, arguments))), error_status=2)
        out, err = capsys.readouterr()
        return SimpleNamespace(status=exit_info.value.code, out=out, err=err)

    return run_command


@pytest.fixture
def start_http_server():
    """Return a function that maps a directory or handler class to a new loopback server's URL."""
    servers = []

    def start_server(directory_or_handler):
        is_directory = isinstance(directory_or_handler, Path)
        handler = (
            partial(SimpleHTTPRequestHandler, directory=directory_or_handler)
            if is_directory
            else directory_or_handler
        )
        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), handler))
        Thread(target=servers[-1].serve_forever, args=[0.01], daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start_server
    for server in servers:
        server.shutdown()
        server.server_close()
