"""A linear probe or MLP head on the cached features of a pretrained timm backbone."""

import difflib
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, StringConstraints

from thimble.dataset import InputSpec
from thimble.errors import ThimbleError
from thimble.modeling.heads import DenseHead
from thimble.modeling.pretrained import Pretrained, read_weights

if TYPE_CHECKING:
    from torch import Tensor, nn

NAME_PATTERN = r"\w+(\.[\w-]+)?"  # no `hf-hub:` prefix, so a model file cannot trigger a download


class Config(Pretrained, DenseHead):
    name: str = Field("convnext_tiny.fb_in22k", pattern=f"^{NAME_PATTERN}$")
    unfreeze: int = Field(0, ge=0)  # how many of the last blocks are trained too
    join: list[
        Annotated[str, StringConstraints(pattern=rf"^{NAME_PATTERN}(@[0-9a-f]{{40}})?$")]
    ] = []

    def get_normalization(self) -> tuple[list[float], list[float]]:
        return [0.0], [1.0]  # each backbone applies its own

    def build(self, input_spec: InputSpec, class_count: int) -> nn.Module:
        import torch
        from torch import nn

        from thimble.modeling.backbone import BackboneConcat, FrozenBackbone, TrainableBlocks

        backbones = BackboneConcat(
            FrozenBackbone(_create_model(name, input_spec), 0) for name in self.join
        )
        backbones.append(
            primary := FrozenBackbone(_create_model(self.name, input_spec), self.unfreeze)
        )
        try:
            with torch.no_grad():
                features = backbones(
                    torch.zeros(1, input_spec.channels, input_spec.height, input_spec.width)
                )
                unfrozen = [TrainableBlocks(primary)] if self.unfreeze else []
                width = nn.Sequential(*unfrozen)(features).shape[1]
        except (RuntimeError, AssertionError, TypeError) as error:
            raise ThimbleError(
                f"{self.name} cannot run on {input_spec.height}x{input_spec.width} pixels "
                f"with unfreeze {self.unfreeze} ({error}); try data.size 224, and unfreeze 0"
            ) from error
        standardize = nn.BatchNorm1d(width, eps=1e-6, affine=False)
        head = nn.Sequential(*unfrozen, standardize, *self.create_dense_layers(width, class_count))
        return nn.Sequential(backbones, head)

    def split(self, network: Any) -> tuple[nn.Module, nn.Module]:
        return network[0], network[1]

    def initialize(self, network: Any) -> dict[str, str]:
        (*joined, primary), head = network
        for backbone, entry in zip(joined, self.join, strict=True):
            name, _, revision = entry.partition("@")
            _load_weights(
                backbone.model, read_weights(_get_repository(backbone.model), revision)[0], name
            )
        source = self.weights or _get_repository(primary.model)
        weights, provenance = read_weights(source, self.revision, self.weights_sha256)
        unfrozen_blocks = (
            list(zip(primary.unfrozen_names, head[0].blocks, strict=True)) if self.unfreeze else []
        )
        placeholders = [(name, primary.model.get_submodule(name)) for name, _ in unfrozen_blocks]
        for name, block in unfrozen_blocks:  # reinserted while the weights load
            primary.model.set_submodule(name, block)
        _load_weights(primary.model, weights, source)
        for name, placeholder in placeholders:
            primary.model.set_submodule(name, placeholder)
        return provenance


def _create_model(entry: str, input_spec: InputSpec, **options: Any) -> Any:
    import timm

    from thimble.modeling.initialization import SkipWeightInit

    name = entry.partition("@")[0]
    known_names = timm.list_pretrained()
    if name not in known_names and not ("." not in name and timm.is_model(name)):
        hints = difflib.get_close_matches(name, known_names, cutoff=0)
        raise ThimbleError(f"timm has no model {name!r}; did you mean {' or '.join(hints)}?")
    if (config := timm.get_pretrained_cfg(name)) and config.fixed_input_size:
        options["img_size"] = (input_spec.height, input_spec.width)
    with SkipWeightInit():
        model: Any = timm.create_model(name, num_classes=0, **options)
    model.recreate = lambda **overrides: _create_model(entry, input_spec, **overrides)
    return model


def _get_repository(model: Any) -> str:
    return str(model.pretrained_cfg.get("hf_hub_id") or model.pretrained_cfg["architecture"])


def _load_weights(model: Any, weights: dict[str, Tensor], source: str) -> None:
    """Load through timm, which remaps old keys and resamples position embeddings."""
    try:
        loaded = model.recreate(pretrained=True, pretrained_cfg_overlay={"state_dict": weights})
        # When num_classes differs, timm ignores missing weights without an error.
        if missing := [
            name for name, parameter in loaded.named_parameters() if parameter.flatten()[0].isnan()
        ]:
            raise KeyError(missing[0])
    except (RuntimeError, KeyError, AssertionError) as error:
        raise ThimbleError(
            f"{source} does not hold this model's weights: {str(error)[:200]}"
        ) from error
    model.load_state_dict(loaded.state_dict())
