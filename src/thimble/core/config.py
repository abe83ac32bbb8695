"""Parsing YAML params into the config class that each component defines."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from thimble.core.paths import PARAMS_FILE
from thimble.errors import ThimbleError, find_closest_match

SAFE_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # libyaml is ten times as fast
Auto = Literal["auto"]


class BaseConfig(BaseModel):
    """An immutable set of params that rejects unknown keys. A field's alias is its stored key."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        validate_by_name=True,
        serialize_by_alias=True,
    )


def read_yaml(path: Path = PARAMS_FILE) -> dict[str, Any]:
    return parse_yaml(path.read_bytes(), path)


def parse_yaml(content: bytes, origin: object) -> dict[str, Any]:
    """Parse a YAML mapping. `origin` names the file in errors."""
    try:
        return require_mapping(yaml.load(content, SAFE_LOADER) or {}, str(origin))
    except yaml.YAMLError as error:
        if b"<<<<<<< " in content:
            raise ThimbleError(
                f"{origin} has a merge conflict. Resolve params.yaml by hand; for dvc.lock and "
                "reports/, keep your side (`git checkout HEAD -- dvc.lock reports`) and run "
                "`dvc repro`"
            ) from error
        raise ThimbleError(f"{origin} is not valid YAML: {error}") from error


def require_mapping(values: object, key: str) -> dict[str, Any]:
    if not isinstance(values, Mapping):
        raise ThimbleError(f"{key} must be a mapping of `name: value` pairs, not {values!r}")
    return {str(name): value for name, value in values.items()}


def reject_unknown_keys(keys: Iterable[str], known_keys: Collection[str], prefix: str) -> None:
    if errors := [
        f"{prefix}{key} is not a setting; did you mean "
        f"{prefix}{find_closest_match(key, known_keys)}?"
        for key in keys
        if key not in known_keys
    ]:
        raise ThimbleError("\n".join(errors))


def parse_config[T: BaseConfig](config_class: type[T], values: object, key: str) -> T:
    """Validate the mapping `values` as a `config_class`.

    Raises ThimbleError with a line per invalid param, prefixed by `key`, such as `models.cnn`.
    """
    params = require_mapping(values, key)
    prefix = f"{key}." if key else ""
    reject_unknown_keys(params, config_class.model_fields, prefix)
    try:
        return config_class.model_validate(params)
    except ValidationError as error:
        constraints: dict[str, list[str]] = {}  # a union type fails once per member
        for failure in error.errors():
            message = failure["msg"].removeprefix("Value error, ").removeprefix("Input ")
            message = message.partition(", unable to parse")[0]
            constraints.setdefault(str(failure["loc"][0]), []).append(message)
        lines = [
            f"{prefix}{name} is {params[name]!r}: {', or '.join(dict.fromkeys(messages))}"
            if name in params
            else f"{prefix}{name} is missing"
            for name, messages in constraints.items()
        ]
        raise ThimbleError("\n".join(lines)) from error
