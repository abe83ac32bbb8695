"""Fetching a manifest's files, decompressed and verified, from the first source that has them."""

import hashlib
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from thimble.core.compression import DECOMPRESSION_ERRORS, open_decompressed
from thimble.core.files import write_atomically
from thimble.core.log import logger
from thimble.core.paths import get_user_cache_directory
from thimble.data.download.manifest import Manifest
from thimble.data.download.sources import (
    CHUNK_BYTES,
    MAX_FILE_BYTES,
    FileUnavailableError,
    SourceUnreachableError,
    iterate_sources,
)
from thimble.errors import ThimbleError, format_list


def download_files(manifest: Manifest, output_directory: Path) -> None:
    """Write every file of `manifest`, or raise one ThimbleError that lists the sources tried."""
    missing, cache_directory = dict(manifest.files), get_user_cache_directory() / manifest.name
    failures: dict[str, None] = {}  # an ordered set
    with tempfile.TemporaryDirectory(prefix="thimble-") as temporary:
        for source in iterate_sources(manifest, cache_directory, Path(temporary)):
            for name, checksum in list(missing.items()):
                try:
                    _copy_verified(source.fetch_file(name), output_directory / name, checksum)
                except FileUnavailableError as error:
                    failures[f"{source.description}: {error}"] = None
                    if isinstance(error, SourceUnreachableError):
                        logger.info(f"{source.description}: {error}")
                        break
                    continue
                logger.info(f"{name}: verified, from {source.description}")
                del missing[name]
                if source.should_cache:
                    # With a read-only home directory, the next run downloads again.
                    with suppress(OSError), write_atomically(cache_directory / name) as partial:
                        shutil.copyfile(output_directory / name, partial)
            if not missing:
                return
    raise ThimbleError(
        f"could not download {manifest.name}. Tried:{format_list(list(failures))}\n"
        f"To supply it yourself, put these files, gzipped or not, in DIR/{manifest.name}/ and set "
        f"THIMBLE_MIRROR=DIR (a directory or URL):{format_list(list(missing))}\n"
        "Or set data.source to datasets/digits.yaml, which needs no download."
    )


def _copy_verified(source: Path, target: Path, checksum: str) -> None:
    digest = hashlib.sha256()
    try:
        with (
            write_atomically(target) as partial,
            open_decompressed(source) as reader,
            partial.open("wb") as writer,
        ):
            while writer.tell() <= MAX_FILE_BYTES and (chunk := reader.read(CHUNK_BYTES)):
                digest.update(chunk)
                writer.write(chunk)
            if digest.hexdigest() != checksum:
                raise FileUnavailableError(f"{target.name} fails its checksum")
    except DECOMPRESSION_ERRORS as error:
        raise FileUnavailableError(f"{target.name} is damaged") from error
