"""Resolving the `hardware` params to a device, a dtype and a thread count."""

import os
import platform
import re
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch

from thimble.core.log import logger
from thimble.errors import ThimbleError
from thimble.hardware.config import HardwareConfig
from thimble.hardware.workers import count_usable_cores

BF16_CPU_FLAGS = ("avx512_bf16", "amx_bf16", "bf16")  # the last is ARM's


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype  # of matrix multiplications; the weights stay float32
    threads: int

    def autocast(self) -> AbstractContextManager[object]:
        if self.dtype == torch.float32:
            return nullcontext()
        # Cached casts would outlive an optimizer step if this is nested in another autocast.
        return torch.autocast(self.device.type, self.dtype, cache_enabled=False)

    def get_environment(self) -> dict[str, str | int]:
        """Return everything besides code, params and data that a bit-exact rerun depends on."""
        processor = (
            torch.cuda.get_device_name(self.device)
            if self.device.type == "cuda"
            else f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
        )
        return {
            "python": platform.python_version(),
            "torch": str(torch.__version__),
            "numpy": np.__version__,
            "device": self.device.type,
            "processor": processor,
            "precision": "bf16" if self.dtype == torch.bfloat16 else "float32",
            "threads": self.threads,
        }


def resolve_hardware(config: HardwareConfig, device: torch.device | None = None) -> Hardware:
    """Resolve each `auto` in `config`. `device` overrides `config.device`."""
    device = device or select_device(config.device)
    threads = config.threads
    if threads == "auto":
        threads = max(1, min(torch.get_num_threads(), count_usable_cores()))
    is_bf16 = supports_bf16(device) if config.precision == "auto" else config.precision == "bf16"
    return Hardware(device, torch.bfloat16 if is_bf16 else torch.float32, threads)


def select_device(requested: str | torch.device) -> torch.device:
    """Resolve `auto`, `cpu`, `mps`, `cuda` or `cuda:N`. Raises ThimbleError if it is unusable."""
    name, _, index = str(requested).partition(":")
    is_usable = {
        "cuda": name in ("auto", "cuda") and _has_usable_cuda(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    name = max(is_usable, key=is_usable.__getitem__) if name == "auto" else name
    if not is_usable.get(name):
        raise ThimbleError(
            f"device is {requested}, but torch finds none that it can use; set it to auto or cpu"
        )
    if name != "cuda":
        return torch.device(name)
    device = torch.device("cuda", int(index or os.environ.get("LOCAL_RANK", "0")))
    if device.index >= (gpu_count := torch.cuda.device_count()):
        raise ThimbleError(
            f"{device} is needed, and there are {gpu_count} GPU(s); lower the device index or "
            "hardware.processes"
        )
    return device


def _has_usable_cuda() -> bool:
    # torch also reports a GPU as available if it is older than every kernel in the build.
    if not torch.cuda.is_available():
        return False
    architectures = map(int, re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list())))
    major, minor = torch.cuda.get_device_capability()
    if not (is_supported := 10 * major + minor >= min(architectures, default=0)):
        logger.warning(f"this build of torch is too new for the {torch.cuda.get_device_name()}")
    return is_supported


def supports_bf16(device: torch.device) -> bool:
    """Return whether bf16 runs natively. Emulated, it is many times slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and any(capabilities.get(flag) for flag in BF16_CPU_FLAGS)
