"""Applying torch's global settings for the duration of a call, and then restoring the host's."""

import ctypes
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.utils.deterministic

from thimble.core.random_state import preserve_random_state
from thimble.hardware.device import Hardware

OMP_PAUSE_SOFT = 1


@contextmanager
def isolate_tensor_defaults() -> Iterator[None]:
    """Create float32 CPU tensors within the block, and leave the CPU random state unchanged."""
    with ExitStack() as stack, preserve_random_state():
        _override(stack, torch.get_default_dtype(), torch.set_default_dtype, torch.float32)
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        stack.enter_context(torch.inference_mode(False))  # which also enables gradients
        if torch.get_default_device().type != "cpu":  # only then, as it slows down every operation
            stack.enter_context(torch.device("cpu"))
        yield


@contextmanager
def use_hardware(hardware: Hardware) -> Iterator[Hardware]:
    """Make torch deterministic on `hardware` within the block, whatever the host has set."""
    device, backends = hardware.device, torch.backends
    # Freeing one large block raises glibc's adaptive mmap threshold, as `tune_process` does for a
    # stage. Otherwise each activation is unmapped and faulted in again, which costs 20%.
    np.empty(2**25 - 2**16, np.uint8)
    overrides: list[tuple[Any, str, object]] = [
        (torch.utils.deterministic, "fill_uninitialized_memory", False),
        (backends.cudnn, "benchmark", False),
        # No TF32 or bf16 shortcuts, so that float32 on a GPU agrees with a CPU.
        (backends.cudnn.conv, "fp32_precision", "ieee"),  # type: ignore[attr-defined]
        (backends.cuda.matmul, "fp32_precision", "ieee"),
        (backends.mkldnn.matmul, "fp32_precision", "ieee"),  # type: ignore[attr-defined]
    ]
    with ExitStack() as stack, isolate_tensor_defaults(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")  # memory maps
        for owner, name, value in overrides:
            _override(stack, getattr(owner, name), partial(setattr, owner, name), value)
        _override(stack, torch.get_num_threads(), torch.set_num_threads, hardware.threads)
        mode = 1 if device.type == "mps" else 2  # MPS lacks some deterministic kernels
        _override(stack, torch.get_deterministic_debug_mode(), _set_deterministic_mode, mode)
        # Adam's state for dead units decays into denormal numbers, which are very slow.
        _override(stack, sys.float_info.min / 2 == 0, _set_flush_denormal, True)
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        if device.type != "cpu":
            stack.enter_context(torch.random.fork_rng([device], device_type=device.type))
        stack.enter_context(torch.autocast(device.type, enabled=False))
        yield hardware


def seed_generators(seed: int, device: torch.device) -> None:
    """Seed the CPU and `device` only. torch.manual_seed would also reseed the host's other GPUs."""
    torch.default_generator.manual_seed(seed)
    if device.type in ("cuda", "mps"):
        torch.get_device_module(device).manual_seed(seed)


def _override[T](stack: ExitStack, current: T, set_value: Callable[[T], object], value: T) -> None:
    if value != current:
        stack.callback(set_value, current)
        set_value(value)


def _set_deterministic_mode(mode: int) -> None:
    # torch.set_deterministic_debug_mode, without the second that it spends importing the compiler.
    torch._C._set_deterministic_algorithms(mode > 0, warn_only=mode == 1)


def _set_flush_denormal(is_enabled: bool) -> None:
    torch.set_flush_denormal(is_enabled)
    # The flag is per thread, and GNU OpenMP's workers copy it only when they start. Releasing
    # them makes the next parallel region start new ones.
    if sys.platform == "linux" and hasattr(openmp := ctypes.CDLL(None), "omp_pause_resource_all"):
        openmp.omp_pause_resource_all(OMP_PAUSE_SOFT)
