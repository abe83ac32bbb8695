"""The sources of a built-in data set's files, in the order in which they are tried."""

import importlib.util
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from thimble.core.log import logger
from thimble.core.progress import track_progress
from thimble.data.download.manifest import Manifest

if TYPE_CHECKING:
    from requests import Response


MAX_ATTEMPTS = 3
TIMEOUT_SECONDS = 10.0
MAX_FILE_BYTES = 8 * 2**30
CHUNK_BYTES = 2**18


class FileUnavailableError(Exception):
    """This source cannot supply this file."""


class SourceUnreachableError(FileUnavailableError):
    """This source cannot supply any file, so it is not tried again."""


@dataclass(frozen=True)
class Source:
    description: str
    fetch_file: Callable[[str], Path]  # maps a file name to an unverified, possibly gzipped copy
    should_cache: bool = False


def iterate_sources(
    manifest: Manifest, cache_directory: Path, temporary_directory: Path
) -> Iterator[Source]:
    if mirror := os.environ.get("THIMBLE_MIRROR"):
        if re.match("https?://", mirror):
            yield _create_http_source(f"{mirror.rstrip('/')}/{manifest.name}", temporary_directory)
        else:
            # A queued experiment runs in a copy; DVC_ROOT is the original project.
            directory = (
                os.environ.get("DVC_ROOT", "") / Path(mirror.removeprefix("file://")).expanduser()
            )
            yield _create_directory_source(directory / manifest.name, should_cache=True)
    yield _create_directory_source(cache_directory)
    if manifest.python_package:
        package, _, subdirectory = manifest.python_package.partition("/")
        spec = importlib.util.find_spec(package)  # importing the package would take a second
        if spec and spec.origin:
            yield _create_directory_source(Path(spec.origin).parent / subdirectory)
    if manifest.debian_folder:
        yield _create_directory_source(Path(manifest.debian_folder))
    for url in manifest.mirrors:
        yield _create_http_source(url.rstrip("/"), temporary_directory)
    if manifest.debian_package and manifest.debian_folder and shutil.which("apt-get"):
        unpack = cache(
            partial(_unpack_debian_package, manifest.debian_package, temporary_directory)
        )
        subdirectory = manifest.debian_folder.lstrip("/")
        yield Source(
            description=f"Debian's package {manifest.debian_package}",
            fetch_file=lambda name: _find_file(unpack() / subdirectory, name),
            should_cache=True,
        )


def _list_name_variants(name: str) -> list[str]:
    names = dict.fromkeys([name, name.replace("-idx", ".idx")])
    return [f"{variant}{suffix}" for variant in names for suffix in (".gz", "")]


def _create_directory_source(directory: Path, should_cache: bool = False) -> Source:
    return Source(str(directory), partial(_find_file, directory), should_cache)


def _find_file(directory: Path, name: str) -> Path:
    for variant in [name, *_list_name_variants(name)]:  # the cache uses the plain name
        if os.path.isfile(directory / variant):  # unlike Path.is_file, False if access is denied
            return directory / variant
    raise FileUnavailableError("not found")


def _create_http_source(url: str, temporary_directory: Path) -> Source:
    def fetch_file(name: str) -> Path:
        _download_first(
            [f"{url}/{variant}" for variant in _list_name_variants(name)],
            temporary_directory / "download",
        )
        return temporary_directory / "download"

    return Source(re.sub("//[^/]*@", "//", url), fetch_file, should_cache=True)  # hides a password


def _download_first(urls: list[str], target: Path) -> None:
    """Save the first URL that exists. Retries also cover a connection that drops midway."""
    import requests

    for attempt in range(MAX_ATTEMPTS):
        time.sleep(0.25 * attempt)
        try:
            statuses = []
            for url in urls:
                with requests.get(url, stream=True, timeout=TIMEOUT_SECONDS) as response:
                    if response.ok:
                        return _save_response(response, target)
                statuses.append(response.status_code)
                if response.status_code not in (403, 404):  # S3 returns 403 for a missing file
                    break
            if set(statuses) == {404}:
                raise FileUnavailableError("not found (HTTP 404)")
            failure = f"HTTP {next(status for status in reversed(statuses) if status != 404)}"
        except requests.Timeout:
            failure = "timed out"
        except requests.RequestException as error:
            failure = f"connection failed ({type(error).__name__})"
    raise SourceUnreachableError(f"{failure}, {MAX_ATTEMPTS} attempts")


def _save_response(response: Response, target: Path) -> None:
    size = int(response.headers.get("Content-Length", 0)) or None
    with target.open("wb") as file, track_progress(response.url.split("/")[-1], size) as advance:
        for chunk in response.iter_content(CHUNK_BYTES):
            advance(file.write(chunk))
            if file.tell() > MAX_FILE_BYTES:
                raise SourceUnreachableError(f"sent more than {MAX_FILE_BYTES >> 30} GiB")


def _unpack_debian_package(package: str, temporary_directory: Path) -> Path:
    """With its own package lists, apt needs no root and does not modify the system."""
    directory = temporary_directory.resolve() / "apt"
    for part in ("lists/partial", "cache/archives/partial"):
        (directory / part).mkdir(parents=True)
    apt = [
        "apt-get",
        "-o",
        f"Dir::State::Lists={directory}/lists",
        "-o",
        f"Dir::Cache={directory}/cache",
    ]
    run = partial(subprocess.run, cwd=directory, check=True, capture_output=True, timeout=300)
    logger.info(f"downloading {package} with apt")
    try:
        run([*apt, "update"], check=False)  # a failing repository may not be the relevant one
        run([*apt, "download", package])
        run(["dpkg-deb", "-x", *directory.glob("*.deb"), "unpacked"])
    except subprocess.CalledProcessError as error:
        raise SourceUnreachableError(error.stderr.decode().strip().rpartition("\n")[2]) from error
    except subprocess.TimeoutExpired as error:
        raise SourceUnreachableError("timed out") from error
    return directory / "unpacked"
