"""`thimble serve`."""

import ipaddress
import socket
from pathlib import Path

import uvicorn

from thimble.core.paths import find_project_root
from thimble.data.images.decode import allow_large_images
from thimble.errors import ThimbleError
from thimble.hardware.config import HardwareConfig
from thimble.hardware.device import resolve_hardware
from thimble.hardware.torch_state import use_hardware
from thimble.web.app import create_app
from thimble.web.model_store import ModelStore
from thimble.web.sample_store import SampleStore


def run_server(model_file: Path | None, host: str, port: int) -> None:
    root = find_project_root()
    if root is None and model_file is None:
        raise ThimbleError("pass a model file, or run this inside a project")
    with allow_large_images(), use_hardware(resolve_hardware(HardwareConfig(device="cpu"))):
        models, listener = ModelStore(root, model_file), _create_listener(host, port)
        address, port = listener.getsockname()[:2]
        is_loopback = ipaddress.ip_address(address).is_loopback
        samples = SampleStore(root) if root and is_loopback else None
        app = create_app(models, samples, host, is_loopback)
        if not is_loopback:
            print(
                "Anyone who reaches this address can use the models. Review and your data are off."
            )
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
        print(f"Open {url} (Ctrl-C stops it)", flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning", limit_concurrency=128)).run(
            [listener]
        )


def _create_listener(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise ThimbleError(
            f"cannot listen on {host}:{port} ({error.strerror}); pass another --port"
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each response waits 40 ms
    return listener
