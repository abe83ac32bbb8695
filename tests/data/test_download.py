import gzip
import hashlib
import shutil
import subprocess
import time
from http.server import BaseHTTPRequestHandler

import pytest

from thimble.data.download import sources
from thimble.data.download.manifest import Manifest
from thimble.data.download.transfer import download_files
from thimble.errors import ThimbleError

FILE_NAME, CONTENT = "t10k-images-idx3-ubyte", bytes(range(256)) * 40
COMPRESSED_CONTENT = gzip.compress(CONTENT)


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("THIMBLE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sources, "TIMEOUT_SECONDS", 0.3)
    return tmp_path / "cache/toy"


@pytest.fixture
def download_file(tmp_path):
    def download_and_read(*mirrors, **manifest_fields):
        files = {FILE_NAME: hashlib.sha256(CONTENT).hexdigest()}
        manifest = Manifest(name="toy", classes=[], files=files, mirrors=mirrors, **manifest_fields)
        download_files(manifest, tmp_path / "raw")
        return (tmp_path / "raw" / FILE_NAME).read_bytes()

    return download_and_read


def create_handler(*responses):
    """Return a handler class that sends `responses` in order, and then repeats the last."""

    class Handler(BaseHTTPRequestHandler):
        request_count = 0

        def do_GET(self):
            response = responses[min(Handler.request_count, len(responses) - 1)]
            Handler.request_count += 1
            if response == "timeout":
                return time.sleep(0.6)
            body = b"<html>Sign in</html>" if response == "login page" else COMPRESSED_CONTENT
            self.send_response(response if isinstance(response, int) else 200)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body[:40] if response == "truncated" else body)

    return Handler


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


@pytest.mark.parametrize("failure", [403, 503, "timeout", "truncated"])
def test_transient_error_is_retried(download_file, start_http_server, failure):
    assert download_file(start_http_server(create_handler(failure, 200))) == CONTENT


@pytest.mark.parametrize("failure", [403, 404, "truncated", "login page"])
def test_persistent_error_falls_back_to_next_mirror(download_file, start_http_server, failure):
    assert (
        download_file(
            start_http_server(create_handler(failure)), start_http_server(create_handler(200))
        )
        == CONTENT
    )


def test_download_error_lists_every_mirror_and_leaves_no_files(
    download_file, start_http_server, tmp_path
):
    unavailable_url, portal_url = (
        start_http_server(create_handler(503)),
        start_http_server(create_handler("login page")),
    )
    with pytest.raises(ThimbleError) as error:
        download_file(unavailable_url, portal_url.replace("//", "//user:secret@"))
    for part in (
        f"{unavailable_url}: HTTP 503",
        f"{portal_url}: {FILE_NAME} fails",
        "THIMBLE_MIRROR",
        "digits.yaml",
    ):
        assert part in str(error.value)
    assert "secret" not in str(error.value)
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_cached_file_is_reused_unless_corrupt(download_file, start_http_server, cache_directory):
    url = start_http_server(handler := create_handler(200))
    assert download_file(url) == download_file(url) == CONTENT
    assert handler.request_count == 1
    (cache_directory / FILE_NAME).write_bytes(CONTENT[:-1])
    assert download_file(url) == CONTENT == (cache_directory / FILE_NAME).read_bytes()
    assert handler.request_count == 2


def test_corrupt_cached_archive_does_not_shadow_downloaded_file(
    download_file, start_http_server, cache_directory
):
    write_file(cache_directory / f"{FILE_NAME}.gz", COMPRESSED_CONTENT[:40])
    url = start_http_server(handler := create_handler(200))
    assert download_file(url) == download_file(url) == CONTENT
    assert handler.request_count == 1


@pytest.mark.parametrize("is_served", [False, True])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        (f"{FILE_NAME}.gz", COMPRESSED_CONTENT),
        (f"{FILE_NAME}.gz", CONTENT),
        (FILE_NAME, CONTENT),
        ("t10k-images.idx3-ubyte", CONTENT),
    ],
    ids=["compressed", "decompressed in transit", "uncompressed", "dotted"],
)
def test_user_mirror_precedes_public_mirrors(
    download_file, start_http_server, tmp_path, monkeypatch, name, content, is_served
):
    mirror = tmp_path / "mirror"
    write_file(mirror / "toy" / name, content)
    monkeypatch.setenv("THIMBLE_MIRROR", start_http_server(mirror) if is_served else str(mirror))
    assert download_file(start_http_server(public_handler := create_handler(200))) == CONTENT
    assert public_handler.request_count == 0


def test_installed_debian_files_precede_public_mirrors(download_file, start_http_server, tmp_path):
    write_file(tmp_path / "share" / f"{FILE_NAME}.gz", COMPRESSED_CONTENT)
    assert (
        download_file(
            start_http_server(public_handler := create_handler(200)),
            debian_folder=str(tmp_path / "share"),
        )
        == CONTENT
    )
    assert public_handler.request_count == 0


@pytest.mark.skipif(not shutil.which("apt-get"), reason="needs apt")
def test_debian_package_is_used_when_mirrors_fail(
    download_file, start_http_server, tmp_path, monkeypatch
):
    control = "Package: toy\nVersion: 1\nArchitecture: all\nMaintainer: x\nDescription: x\n"
    write_file(tmp_path / "package/DEBIAN/control", control.encode())
    (tmp_path / "package/DEBIAN").chmod(0o755)
    write_file(tmp_path / f"package/usr/share/thimble-toy/{FILE_NAME}.gz", COMPRESSED_CONTENT)
    (repository := tmp_path / "repository").mkdir()
    subprocess.run(["dpkg-deb", "-b", tmp_path / "package", repository / "toy.deb"], check=True)
    deb = (repository / "toy.deb").read_bytes()
    file_fields = (
        f"Filename: toy.deb\nSize: {len(deb)}\nSHA256: {hashlib.sha256(deb).hexdigest()}\n"
    )
    write_file(repository / "Packages", (control + file_fields).encode())
    write_file(
        tmp_path / "etc/sources.list",
        f"deb [trusted=yes] {start_http_server(repository)} ./\n".encode(),
    )
    write_file(tmp_path / "apt.conf", f'Dir::Etc "{tmp_path}/etc";\n'.encode())
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))

    manifest_fields = {"debian_package": "toy", "debian_folder": "/usr/share/thimble-toy"}
    assert download_file(start_http_server(create_handler(403)), **manifest_fields) == CONTENT


def test_http_403_for_archive_falls_back_to_uncompressed_file(download_file, start_http_server):
    class S3LikeHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path == f"/{FILE_NAME}" else 403)
            self.end_headers()
            self.wfile.write(CONTENT)

    assert download_file(start_http_server(S3LikeHandler)) == CONTENT
