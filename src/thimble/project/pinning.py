"""Writing thimble.lock: Thimble's origin, its library pins, and checksums of the managed files."""

import hashlib
import json
import re
from contextlib import suppress
from importlib.metadata import distribution
from pathlib import Path

from thimble.core.log import logger
from thimble.core.paths import get_template_directory
from thimble.errors import ThimbleError
from thimble.pipeline.pin import compute_build_id
from thimble.project.git import read_git_output

DISTRIBUTION_NAME = "thimble-pipeline"


def compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def format_pin_file(managed_files: dict[str, bytes]) -> str:
    """Return a pip requirements file, with Thimble's own metadata in comments."""
    url, version = _find_install_url(), distribution(DISTRIBUTION_NAME).version
    if url is None or url.removeprefix("git+").startswith("file:"):
        logger.info(
            f"Thimble is pinned to {url or 'no URL'}, which other machines cannot install. For "
            "those, install it from a git+https or wheel URL and run `thimble upgrade`."
        )
    requirements = (get_template_directory() / "requirements.txt").read_text("utf-8")
    lines = [
        "# Written by `thimble init` and `thimble upgrade`. Add libraries to requirements.txt.",
        f"# build: {compute_build_id()}",
        # Never by name alone, which would install whoever registered that name on PyPI.
        f"{DISTRIBUTION_NAME} @ {url}"
        if url
        else f"# {DISTRIBUTION_NAME} {version}: install it yourself",
        *re.findall(r"(?m)^\w.*", requirements),
        *(
            f"# wrote: {compute_checksum(managed_files[name])} {name}"
            for name in sorted(managed_files)
        ),
    ]
    return "\n".join(lines) + "\n"


def parse_file_checksums(pin_text: str) -> dict[str, str]:
    """Return the checksum that each managed file had when Thimble wrote it."""
    entries = re.findall(r"(?m)^# wrote: (\w+) (.*\S)", pin_text)
    return {name: checksum for checksum, name in entries}


def _find_install_url() -> str | None:
    origin = json.loads(distribution(DISTRIBUTION_NAME).read_text("direct_url.json") or "{}")
    url: str | None = origin.get("url")
    if url and "vcs_info" in origin:
        url = f"git+{url}@{origin['vcs_info']['commit_id']}"
    elif url and "dir_info" in origin:
        url = _find_commit_url(Path.from_uri(url)) or url
    url = url and url.replace("git+file:///", "git+file://localhost/")  # pip 23 needs a host
    return url and re.sub(r"(https?://)[^/]*@", r"\1", url)  # without a password or token


def _find_commit_url(clone: Path) -> str | None:
    """Return the URL of the clone's HEAD, if that is the installed code; the remote's if pushed."""
    with suppress(ThimbleError, OSError):
        is_clean = (clone / ".git").exists() and not read_git_output(clone, "status", "-s", "src")
        if is_clean and compute_build_id(clone / "src/thimble") == compute_build_id():
            is_pushed = read_git_output(clone, "branch", "-r", "--contains", "HEAD", "origin/*")
            url = read_git_output(clone, "config", "remote.origin.url") if is_pushed else str(clone)
            url = re.sub(r"^(\w+@[^:/]+):/?", r"ssh://\1/", url)
            url = url if "://" in url else (clone / url).resolve().as_uri()
            return f"git+{url}@{read_git_output(clone, 'rev-parse', 'HEAD')}"
    return None
