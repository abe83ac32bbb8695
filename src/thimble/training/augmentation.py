"""Vectorized augmentation of uint8 images: flip, shift, zoom, color jitter and random erasing."""

from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import Tensor

from thimble.dataset import DataInfo
from thimble.training.config import TrainingConfig

# Worth four points of validation accuracy on 2,500 photos. Large data sets do better without.
SMALL_DATA_STRENGTHS = {"zoom": 0.25, "light": 0.4, "erase": 0.5}
RANDOM_VALUES_PER_IMAGE = 11  # two each for shift, zoom and light, and five for erasing


@dataclass(frozen=True)
class Augmentation:
    flip: bool = False
    shift: int = 0  # the maximum offset in pixels; edge pixels are replicated
    zoom: float = 0  # the maximum relative change of height and of width
    light: float = 0  # the maximum relative change of brightness and of contrast
    erase: float = 0  # the probability that a rectangle is erased

    @classmethod
    def from_config(
        cls,
        config: TrainingConfig,
        info: DataInfo,
        is_small_data: bool,
        has_frozen_part: bool = False,
    ) -> Augmentation:
        """Resolve the `auto` values of `config` from the data set's metadata."""
        spec = info.input_spec
        auto: dict[str, Any] = {"flip": info.mirror, "shift": info.jitter}
        if is_small_data and spec.style == "photo" and min(spec.height, spec.width) >= 16:
            auto |= SMALL_DATA_STRENGTHS
        if has_frozen_part:  # any other augmentation would bypass the feature cache
            auto = {"flip": info.mirror}
        params = config.model_dump(include={field.name for field in fields(cls)})
        return cls(
            **{key: auto.get(key, 0) if value == "auto" else value for key, value in params.items()}
        )

    def augment_batch(
        self, images: Tensor, indices: Tensor, is_flipped: Tensor, random_values: Tensor
    ) -> Tensor:
        """Return `images[indices]`, augmented.

        Args:
            images: uint8 (count, height, width, channels).
            indices: (batch,).
            is_flipped: bool (batch,).
            random_values: (batch, RANDOM_VALUES_PER_IMAGE), uniform in [0, 1).
        """
        shift, zoom, light, erase = random_values.split([2, 2, 2, 5], dim=1)
        if self.flip or self.shift or self.zoom:
            # These only remap coordinates, so one gather of rows and one of columns does all three.
            _, height, width, _ = images.shape
            rows = self._map_coordinates(height, shift[:, :1], zoom[:, :1])  # (batch, height)
            columns = self._map_coordinates(width, shift[:, 1:], zoom[:, 1:])  # (batch, width)
            if self.flip:
                columns = torch.where(is_flipped[:, None], width - 1 - columns, columns)
            row_indices = (indices[:, None] * height + rows).ravel()
            batch = images.flatten(0, 1).index_select(0, row_indices).view(-1, *images.shape[1:])
            batch = batch.gather(2, columns[:, None, :, None].expand_as(batch))
        else:
            batch = images.index_select(0, indices)
        if self.light:
            batch = self._jitter_brightness(batch, light)
        if self.erase:
            self._erase_rectangles(batch, erase)
        return batch

    def _map_coordinates(self, side: int, shift: Tensor, zoom: Tensor) -> Tensor:
        center = (side - 1) / 2
        offsets = torch.arange(side, device=shift.device) - center
        zoomed = (center + offsets * (1 + self.zoom * (2 * zoom - 1))).round().long()
        return (zoomed + (shift * (2 * self.shift + 1)).long() - self.shift).clamp_(0, side - 1)

    def _jitter_brightness(self, images: Tensor, random_values: Tensor) -> Tensor:
        brightness, contrast = (1 + self.light * (2 * random_values - 1)).T[:, :, None, None, None]
        pixels = images.float()
        mean = pixels.mean(dim=(1, 2, 3), keepdim=True)
        return pixels.sub_(mean).mul_(contrast).add_(mean * brightness).clamp_(0, 255).byte()

    def _erase_rectangles(self, images: Tensor, random_values: Tensor) -> None:
        ys, xs = (torch.arange(side, device=images.device) / side for side in images.shape[1:3])
        trial, center_y, center_x, height, width = random_values[:, :, None].unbind(1)  # (batch, 1)
        row_mask = ((ys - center_y).abs() < 0.1 + 0.2 * height) & (trial < self.erase)
        column_mask = (xs - center_x).abs() < 0.1 + 0.2 * width
        images.masked_fill_(row_mask[:, :, None, None] & column_mask[:, None, :, None], 128)
