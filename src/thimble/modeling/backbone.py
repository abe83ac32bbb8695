"""A timm model as a frozen backbone that gives one vector per image, and its trainable blocks."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from thimble.errors import ThimbleError
from thimble.modeling.hooks import capture_outputs, pool_spatial

POOLED_DEPTH_COUNT = 4  # gains two points on waste photos over pooling only the last


class _StopForward(Exception):
    pass


class FrozenBackbone(nn.Module):
    """Maps pixels in [0, 1] to pooled features, followed by the input of any unfrozen blocks."""

    mean: Tensor
    std: Tensor

    def __init__(self, model: Any, unfreeze: int) -> None:
        super().__init__()
        self.model, self.unfreeze = model.requires_grad_(False).eval(), unfreeze
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(model.pretrained_cfg[name]).view(-1, 1, 1))
        names = list_block_names(model)
        if unfreeze >= max(len(names), 1):
            raise ThimbleError(
                f"unfreeze is {unfreeze}, and can be at most {max(len(names) - 1, 0)}"
            )
        pooled_names = {
            names[-(-len(names) * depth // POOLED_DEPTH_COUNT) - 1]
            for depth in range(1, POOLED_DEPTH_COUNT + 1)
            if names
        }
        frozen_names, self.unfrozen_names = (
            names[: len(names) - unfreeze],
            names[len(names) - unfreeze :],
        )
        self.pooled_block_names = [name for name in frozen_names if name in pooled_names]
        self.last_frozen_name = frozen_names[-1] if unfreeze else None
        self.is_channels_last = getattr(model, "output_fmt", "") == "NHWC"
        self.map_shape: tuple[int, ...] = ()  # set by the first forward pass

    def forward(self, pixels: Tensor) -> Tensor:
        pooled_blocks = [self.model.get_submodule(name) for name in self.pooled_block_names]
        last_frozen = (
            [self.model.get_submodule(self.last_frozen_name)] if self.last_frozen_name else []
        )
        features = []

        def collect_output(block: nn.Module, output: Tensor) -> None:
            if block in pooled_blocks:
                features.append(pool_block_output(output, self.is_channels_last))
            if block in last_frozen:
                self.map_shape = tuple(output.shape[1:])
                features.append(output.flatten(1).float())
                raise _StopForward

        with (
            capture_outputs(dict.fromkeys(pooled_blocks + last_frozen), collect_output),
            suppress(_StopForward),
        ):
            features.append(self.model((pixels - self.mean) / self.std).flatten(1).float())
        return torch.cat(features, dim=1)


class BackboneConcat(nn.ModuleList):
    def forward(self, pixels: Tensor) -> Tensor:
        return torch.cat([backbone(pixels) for backbone in self], dim=1)


class TrainableBlocks(nn.Module):
    """Removes the unfrozen blocks from a backbone, after its first forward pass, and runs them."""

    def __init__(self, backbone: FrozenBackbone) -> None:
        super().__init__()
        self.blocks = nn.Sequential(*map(backbone.model.get_submodule, backbone.unfrozen_names))
        self.blocks.requires_grad_(True)
        for name in backbone.unfrozen_names:
            backbone.model.set_submodule(name, nn.Identity())
        self.shape, self.is_channels_last = (
            torch.Size(backbone.map_shape),
            backbone.is_channels_last,
        )

    def forward(self, features: Tensor) -> Tensor:
        pooled_features, flat_map = (
            features[:, : -self.shape.numel()],
            features[:, -self.shape.numel() :],
        )
        output = self.blocks(flat_map.reshape(-1, *self.shape))
        return torch.cat([pooled_features, pool_block_output(output, self.is_channels_last)], dim=1)


def pool_block_output(output: Tensor, is_channels_last: bool) -> Tensor:
    if output.ndim == 3:  # a transformer's tokens, a few of which have outlier norms
        return pool_spatial(
            nn.functional.layer_norm(output, output.shape[-1:]), is_channels_last=True
        )
    return pool_spatial(output, is_channels_last)


def list_block_names(model: Any) -> Sequence[str]:
    """Return the module names of a timm model's stages or blocks, in order."""
    for name in ("stages", "layers", "blocks"):
        if isinstance(container := getattr(model, name, None), nn.Sequential | nn.ModuleList):
            return [f"{name}.{child}" for child, _ in container.named_children()]
    names = [info["module"] for info in getattr(model, "feature_info", [])]
    return [name for name in names if name and name in dict(model.named_modules())]
