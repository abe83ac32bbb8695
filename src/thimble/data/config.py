"""The `data` block of params.yaml, and the part of it that a manifest can also set."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from thimble.core.config import Auto, BaseConfig
from thimble.dataset import DataInfo, Framing

Side = Annotated[int, Field(ge=4, le=1024)]
CountOrFraction = Annotated[int, Field(ge=1)] | Annotated[float, Field(gt=0, lt=1)]


class ReadOptions(BaseConfig):
    """How to read a source, and the properties of its images."""

    size: Side | tuple[Side, Side] | Auto = "auto"
    color: Literal["grey", "rgb", "auto"] = "auto"
    form: Framing | Auto = "auto"
    mirror: bool | Auto = "auto"
    jitter: Annotated[int, Field(ge=0, le=128)] | Auto = "auto"
    transpose: bool | Auto = "auto"
    groups: str = "auto"
    label_column: str = "auto"
    row_shape: tuple[Side, Side] | Auto = "auto"
    pixel_max: Annotated[float, Field(gt=0)] | Auto = "auto"


def get_read_options(info: DataInfo, label_column: str = "auto") -> ReadOptions:
    """Return the options for arrays that are stored like a model's training data."""
    height, width, _ = info.input_spec.shape
    return ReadOptions(
        row_shape="auto" if height == width else (height, width),
        transpose=info.transpose,
        label_column=label_column,
    )


class DataConfig(ReadOptions):
    source: Path
    labels: str = "auto"
    class_folder: Literal["top", "leaf", "auto"] = "auto"
    validation: CountOrFraction | Literal["auto", "test"] = "auto"
    test: CountOrFraction = 0.2
    # Separate from `seed`, so that runs with different seeds share a test set.
    split_seed: int = Field(0, ge=0, lt=2**63)

    def dump_settings(self) -> dict[str, Any]:
        """Return the params to record in git, which excludes those that hold file names."""
        return self.model_dump(mode="json", exclude={"source", "labels"})

    def apply_defaults(self, defaults: ReadOptions) -> DataConfig:
        """Return a copy in which each `auto` param has its value from `defaults`."""
        auto_keys = [key for key in ReadOptions.model_fields if getattr(self, key) == "auto"]
        return self.model_copy(update={key: getattr(defaults, key) for key in auto_keys})
