"""The version pin of a project made by `thimble init`. DVC tracks the pin, not the library."""

import hashlib
import re
import sys
from pathlib import Path

from thimble.core.directories import walk_files
from thimble.core.log import logger
from thimble.core.paths import LIBRARY_DIRECTORY
from thimble.errors import ThimbleError, format_list

PIN_FILE = Path("thimble.lock")
PIN_PATTERN = r"(?m)^([\w.-]+)==([\w.]+)"


def compute_build_id(directory: Path = LIBRARY_DIRECTORY) -> str:
    """Return a checksum of the code in `directory`. One version number spans many commits."""
    digest = hashlib.sha256()
    files = (Path(file).relative_to(directory).as_posix() for file in walk_files(directory))
    for name in sorted(files):
        digest.update(name.encode() + hashlib.sha256((directory / name).read_bytes()).digest())
    return digest.hexdigest()[:16]


def read_library_pins(root: Path) -> dict[str, str]:
    """Return the `name==version` pins of requirements.txt and thimble.lock."""
    files = filter(Path.is_file, (root / PIN_FILE, root / "requirements.txt"))
    pins = (pin for file in files for pin in re.findall(PIN_PATTERN, file.read_text("utf-8")))
    return {re.sub(r"[-_.]+", "_", name.lower()): version for name, version in pins}


def warn_about_unpinned_libraries() -> None:
    """Warn if an installed library differs from the pin that dvc.lock will record for it."""
    # From the directory names: importlib.metadata would take 0.2 s to parse every package.
    installed = {
        name.replace(".", "_"): version.partition("+")[0]
        for directory in reversed(sys.path)
        for path in Path(directory).glob("*.dist-info")
        for name, _, version in [path.stem.lower().partition("-")]
    }
    if mismatches := [
        f"{name} {installed[name]} (pinned: {version})"
        for name, version in read_library_pins(Path()).items()
        if installed.get(name, version) != version
    ]:
        logger.warning(
            "dvc.lock will record pins that differ from the installed libraries; run `make setup`, "
            f"and then `dvc repro --force` in .venv:{format_list(mismatches, 5)}"
        )


def verify_pinned_build() -> None:
    """Raise ThimbleError if the project pins another build of Thimble than the running one."""
    if PIN_FILE.exists():
        pinned = "".join(re.findall(r"(?m)^# build: (\w+)", PIN_FILE.read_text("utf-8")))
        if pinned != (installed := compute_build_id()):
            raise ThimbleError(
                f"the Thimble in {LIBRARY_DIRECTORY} is build {installed}, and {PIN_FILE} pins "
                f"{pinned or 'none'}. Run `make` to install and use the pinned one, or "
                "`thimble upgrade` to move the project to this one"
            )
