"""The `seed` and `models` blocks of params.yaml. Imports no torch."""

import difflib
import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from thimble.core.config import Auto, BaseConfig, parse_config, reject_unknown_keys, require_mapping
from thimble.errors import ThimbleError
from thimble.hardware.config import HardwareConfig, parse_hardware_config
from thimble.modeling.kinds import load_kind
from thimble.models.architecture import Architecture

TOP_LEVEL_KEYS = ("seed", "data", "hardware", "models")
Fraction = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0)]


class TrainingConfig(BaseConfig):
    epochs: float = Field(gt=0, le=100_000)
    batch_size: int = Field(ge=1)
    lr: float = Field(gt=0, le=1e30)
    optimizer: Literal["muon", "adamw", "adam", "sgd"] = "adamw"
    momentum: Fraction = 0.9
    betas: tuple[Fraction, Fraction] = (0.9, 0.999)
    weight_decay: float = Field(0, ge=0)
    schedule: Literal["linear", "cosine", "constant"] = "linear"
    warmup: Fraction = 0.05
    label_smoothing: Fraction = 0
    gamma: float = Field(1.0, gt=0, le=4)
    normalize: Literal["auto", "data", "none"] | tuple[float, Positive] = "auto"
    shuffle: bool = True
    subset: float = Field(1.0, gt=0, le=1)
    balance: Annotated[float, Field(ge=0, le=1)] | Auto = "auto"
    flip: bool | Auto = "auto"
    shift: Annotated[int, Field(ge=0, le=128)] | Auto = "auto"
    zoom: Fraction | Auto = 0.0
    light: Fraction | Auto = 0.0
    erase: Fraction | Auto = 0.0
    average_shifts: bool = False
    min_epoch_images: Annotated[int, Field(ge=0, le=10_000_000)] | Auto = "auto"


class SeedConfig(BaseConfig):
    seed: int = Field(ge=0, lt=2**63)


@dataclass(frozen=True)
class RunConfig:
    """Every param that affects the training of one model."""

    name: str
    kind: str
    architecture: Architecture
    training: TrainingConfig
    hardware: HardwareConfig
    seed: int

    def dump_settings(self) -> dict[str, Any]:
        """Return the model's params and seed, including defaults."""
        return {
            "kind": self.kind,
            **self.architecture.model_dump(mode="json"),
            **self.training.model_dump(mode="json"),
            "seed": self.seed,
        }


def parse_run_config(params: dict[str, Any], name: str) -> RunConfig:
    """Validate `models.<name>`, `seed` and `hardware` in `params`."""
    key = f"models.{name}"
    # The name goes into a shell command, file names and a dotted DVC key.
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,39}", name):
        raise ThimbleError(
            f"{key}: rename it to a letter and then up to 39 letters, digits, - or _"
        )
    block = require_mapping(require_mapping(params.get("models"), "models").get(name), key)
    if "kind" not in block:
        raise ThimbleError(f"{key}.kind is missing; set it to a model kind, such as mlp or cnn")
    kind = block.pop("kind")
    architecture = load_kind(kind, f"{key}.kind")
    reject_unknown_keys(
        block, [*architecture.model_fields, *TrainingConfig.model_fields], f"{key}."
    )
    training = {field: block.pop(field) for field in TrainingConfig.model_fields if field in block}
    return RunConfig(
        name=name,
        kind=kind,
        architecture=parse_config(architecture, block, key),
        training=parse_config(TrainingConfig, training, key),
        hardware=parse_hardware_config(params),
        seed=parse_config(SeedConfig, {"seed": params.get("seed")}, "").seed,
    )


def parse_run_configs(params: dict[str, Any]) -> list[RunConfig]:
    """Validate all of params.yaml except its `data` block."""
    _validate_top_level_keys(params)
    names = list(require_mapping(params.get("models"), "models"))
    if not names:
        raise ThimbleError("models is empty; add at least one model")
    if len({name.lower() for name in names}) < len(names):
        raise ThimbleError(
            "two names in models differ only by case, so their files could collide; rename one"
        )
    return [parse_run_config(params, name) for name in names]


def _validate_top_level_keys(params: dict[str, Any]) -> None:
    # Other keys are for the user's own stages, unless they look like a typo or a wrong indent.
    nested_keys = TrainingConfig.model_fields | HardwareConfig.model_fields
    for key in (key for key in params if key not in TOP_LEVEL_KEYS):
        if matches := difflib.get_close_matches(key, TOP_LEVEL_KEYS, cutoff=0.8):
            raise ThimbleError(
                f"{key} is not a setting; did you mean {matches[0]}? If it is for a custom stage, "
                "choose a more distinct name"
            )
        if key in nested_keys and not isinstance(params[key], dict):
            raise ThimbleError(
                f"{key} has no effect at the top level of params.yaml; indent it under a model or "
                "`hardware`, or under a key of your own if a custom stage reads it"
            )
