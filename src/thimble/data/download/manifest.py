"""A built-in data set's manifest, as in datasets/."""

from pathlib import Path
from typing import Annotated

from pydantic import ConfigDict, StringConstraints

from thimble.core.config import parse_config, read_yaml
from thimble.data.config import ReadOptions
from thimble.errors import ThimbleError

PlainName = Annotated[str, StringConstraints(pattern=r"^\w[\w.+-]*$")]
Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-fA-F]{64}$", to_lower=True)]


class Manifest(ReadOptions):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # classes: [0, 1, 2]

    name: PlainName  # its subdirectory in a mirror and in the cache
    title: str = ""
    credit: str = ""
    licence: str = ""
    classes: list[str]  # by label index
    files: dict[PlainName, Sha256]  # of the decompressed file, as mirrors compress differently
    mirrors: list[str] = []
    python_package: str | None = None  # package/directory that ships the files
    debian_package: PlainName | None = None
    debian_folder: str | None = None


def read_manifest(source: Path) -> Manifest | None:
    """Parse `source` if it is a YAML file, or else return None."""
    if source.suffix.lower() not in (".yaml", ".yml"):
        return None
    values = read_yaml(source)
    try:
        return parse_config(Manifest, values, "")
    except ThimbleError as error:
        raise ThimbleError(f"{source}: {error}") from error
