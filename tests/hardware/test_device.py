"""Hardware resolution on other machines, simulated by patching torch's queries."""

import sys

import pytest
import torch

from thimble.errors import ThimbleError
from thimble.hardware.config import HardwareConfig
from thimble.hardware.device import resolve_hardware
from thimble.hardware.distributed import launch_workers


def test_auto_threads_respect_cpu_quota(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)  # a host with 64 cores
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # joblib treats this like a cgroup CPU quota
    assert resolve_hardware(HardwareConfig(device="cpu")).threads == 1


def test_unsupported_gpu_is_skipped_by_auto_and_rejected_by_cuda(monkeypatch, caplog):
    return_values = {"is_available": True, "get_arch_list": ["sm_75", "sm_120"]}
    return_values |= {"get_device_capability": (6, 1), "get_device_name": "GTX 1080"}
    for name, value in return_values.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    assert resolve_hardware(HardwareConfig()).device.type != "cuda"
    assert "too new for the GTX 1080" in caplog.text
    with pytest.raises(ThimbleError, match="none that it can use"):
        resolve_hardware(HardwareConfig(device="cuda"))


@pytest.mark.parametrize(("flag", "dtype"), [("bf16", torch.bfloat16), ("neon", torch.float32)])
def test_auto_precision_on_arm_is_bf16_only_if_supported(monkeypatch, flag, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {flag: True})
    assert resolve_hardware(HardwareConfig(device="cpu")).dtype == dtype


def test_multiple_processes_on_windows_error_suggests_wsl(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(ThimbleError, match="use WSL"):
        launch_workers(HardwareConfig(processes=2))
