"""The `hardware` block of params.yaml. `use_hardware` applies it."""

from typing import Annotated, Any, Literal

from pydantic import Field

from thimble.core.config import Auto, BaseConfig, parse_config


class HardwareConfig(BaseConfig):
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    precision: Literal["auto", "float32", "bf16"] = "auto"
    threads: Annotated[int, Field(ge=1, le=1024)] | Auto = "auto"
    processes: int = Field(1, ge=1, le=64)
    nodes: int = Field(1, ge=1, le=1024)
    rendezvous: str = Field("localhost:29500", pattern=r"^[\w.-]+:\d+$")


def parse_hardware_config(params: dict[str, Any]) -> HardwareConfig:
    return parse_config(HardwareConfig, params.get("hardware"), "hardware")
