"""Moving a project to the installed Thimble, without overwriting the user's edits."""

from pathlib import Path

from thimble.core.config import read_yaml
from thimble.core.files import write_bytes, write_text
from thimble.core.log import logger
from thimble.core.paths import PARAMS_FILE
from thimble.errors import ThimbleError
from thimble.pipeline.pin import PIN_FILE
from thimble.project.pinning import compute_checksum, format_pin_file, parse_file_checksums
from thimble.project.scaffold import create_managed_files, create_user_files


def upgrade_project(root: Path) -> list[str]:
    """Update the managed files and the pin, and return the edited files that need a merge."""
    if (root / "src/thimble/__init__.py").exists():
        raise ThimbleError(
            "this project has its own copy of the library in src/; if Thimble 0.1.0 made it, "
            "follow the steps in Thimble's changelog"
        )
    pin, managed = root / PIN_FILE, create_managed_files()
    checksums = parse_file_checksums(pin.read_text("utf-8")) if pin.exists() else {}
    missing = {
        name: content
        for name, content in create_user_files(read_yaml(root / PARAMS_FILE)).items()
        if not (root / name).exists() and (not checksums or name != "README.md")
    }
    conflicts = [
        name
        for name, content in (managed | missing).items()
        if not _update_file(root, name, content, checksums.get(name))
    ]
    for name in checksums.keys() - managed.keys():
        path = (root / name).resolve()
        is_own_file = path.is_relative_to(root.resolve()) and path.is_file()
        if is_own_file and compute_checksum(path.read_bytes()) == checksums[name]:
            path.unlink()
            logger.info(f"deleted {name}")
    write_text(pin, format_pin_file(managed))  # last, so that an interrupted upgrade can be rerun
    return conflicts


def _update_file(root: Path, name: str, content: bytes, original_checksum: str | None) -> bool:
    """Return False if both sides changed the file, so that `content` was written beside it."""
    path = root / name
    current = path.read_bytes() if path.exists() else None
    if current == content or (
        current is not None and compute_checksum(content) == original_checksum
    ):
        return True  # Thimble's version is unchanged, so any edit stays
    if current is None or compute_checksum(current) == original_checksum:
        write_bytes(path, content)
    elif name in (".gitignore", ".dvcignore"):  # a new line may keep an image out of git
        lines = [line for line in content.splitlines() if line not in current.splitlines()]
        with path.open("ab") as file:
            file.writelines(b"\n" + line for line in [*lines, b""] if lines)
    else:
        new_path = path.with_name(f"{path.name}.new")
        while new_path.exists() and new_path.read_bytes() != content:
            new_path = new_path.with_name(f"{new_path.name}.new")
        write_bytes(new_path, content)
        return False
    logger.info(f"updated {name}")
    return True
