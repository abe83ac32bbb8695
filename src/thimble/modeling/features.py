"""Running the frozen part of a network, through the feature cache.

An image's features must be bit-identical in any batch, or the cache would change results. So all
batches have one size, and each runs on one thread.
"""

import copy
import hashlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import batched

import torch
from torch import Tensor, nn

from thimble.core.cache import WRITE_CHUNK_SIZE, Cache, get_or_compute
from thimble.core.progress import track_progress


class FeatureExtractor:
    def __init__(
        self,
        frozen: nn.Module,
        normalize: Callable[[Tensor], Tensor],
        probe_image: Tensor,
        dtype: torch.dtype,
    ) -> None:
        self.frozen = frozen if dtype == torch.float32 else _cast_weights(frozen, dtype)
        self.normalize, self.dtype, self.probe_image = normalize, dtype, probe_image
        self.device = next(frozen.parameters()).device
        self.batch_size = 4 if self.device.type == "cpu" else 64
        self.computed_count = 0  # cache misses so far

    def extract(
        self, images: Tensor, indices: Sequence[int], is_flipped: bool, cache: Cache | None
    ) -> Tensor:
        """Return the features of `images[indices]`: float32 (len(indices), *shape) on the CPU."""

        def get_image(index: int) -> Tensor:
            return images[index].flip(1) if is_flipped else images[index]

        def compute_misses(misses: Sequence[int]) -> Iterator[Tensor]:
            with track_progress("features", len(misses), len(misses) > WRITE_CHUNK_SIZE) as advance:
                for chunk in batched(misses, WRITE_CHUNK_SIZE, strict=False):
                    self.computed_count += len(chunk)
                    yield from self._run_network(list(map(get_image, chunk)))
                    advance(len(chunk))

        features = dict(
            get_or_compute(
                cache,
                indices,
                get_key=lambda index: self._get_cache_key(get_image(index)),
                compute=compute_misses,
                serialize=lambda values: values.numpy().tobytes(),
                deserialize=lambda data: torch.frombuffer(
                    bytearray(data), dtype=torch.float32
                ).view(self.shape),
            )
        )
        return torch.stack([features[position] for position in range(len(indices))]).contiguous()

    @property
    def shape(self) -> torch.Size:
        return self._probe_features.shape[1:]

    def _get_cache_key(self, image: Tensor) -> bytes:
        digest = hashlib.sha256(self._cache_key_prefix)
        digest.update(image.cpu().contiguous().numpy().data)
        return digest.digest()

    @cached_property
    def _cache_key_prefix(self) -> bytes:
        # The output for a fixed input changes with the code, libraries, dtype and processor.
        digest = hashlib.sha256(self._probe_features.contiguous().numpy().data)
        for tensor in self.frozen.state_dict().values():
            digest.update(tensor.cpu().flatten().view(torch.uint8).numpy().data)
        return digest.digest()

    @cached_property
    def _probe_features(self) -> Tensor:
        outputs = self._run_network([self.probe_image] * self.batch_size)
        if not (outputs == outputs[0]).all():  # a kernel's rounding depends on the batch index
            self.batch_size = 1
            return self._run_network([self.probe_image])
        return outputs[:1]

    def _run_network(self, images: list[Tensor]) -> Tensor:
        @torch.no_grad()
        def run_batch(batch: tuple[Tensor, ...]) -> Tensor:
            padded = torch.stack(batch + batch[:1] * (self.batch_size - len(batch)))
            with torch.autocast(self.device.type, torch.bfloat16, self.dtype != torch.float32):
                features: Tensor = self.frozen(self.normalize(padded.to(self.device)))
            return features[: len(batch)].float().cpu()

        self.frozen.eval()
        thread_count, batches = (
            torch.get_num_threads(),
            batched(images, self.batch_size, strict=False),
        )
        worker_count = thread_count if self.device.type == "cpu" else 1
        try:
            with ThreadPoolExecutor(worker_count, "features", torch.set_num_threads, (1,)) as pool:
                return torch.cat(list(pool.map(run_batch, batches)))
        finally:
            torch.set_num_threads(thread_count)


def _cast_weights(frozen: nn.Module, dtype: torch.dtype) -> nn.Module:
    """Return a copy whose weights autocast need not convert on every call.

    The stem convolution stays in float32. Rounding it causes three times the error of all other
    layers together, enough to change 1% of the predictions.
    """
    frozen = copy.deepcopy(frozen)
    for layer in frozen.modules():
        if isinstance(layer, nn.Conv2d) and layer.in_channels <= 3:
            vars(layer)["forward"] = partial(_forward_in_float32, layer)
        elif isinstance(layer, nn.Conv2d | nn.Linear):
            layer.to(dtype)
    return frozen


def _forward_in_float32(layer: nn.Module, pixels: Tensor) -> Tensor:
    with torch.autocast(pixels.device.type, enabled=False):
        output: Tensor = type(layer).forward(layer, pixels.float())
    return output
