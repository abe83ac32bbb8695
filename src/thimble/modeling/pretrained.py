"""Loading pretrained weights, pinned so that params.yaml alone determines them."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ConfigDict, Field, field_serializer

from thimble.errors import ThimbleError
from thimble.models.architecture import Architecture

if TYPE_CHECKING:
    from torch import Tensor

# These need no `revision`. All are under the Apache 2.0 or BSD license.
PINNED_REVISIONS = {
    "timm/convnext_tiny.fb_in22k": "342f2588bb2ea79d793d0712c9be16ec6ae0149a",
    "timm/mobilenetv3_large_100.ra_in1k": "96f46a1c52932f27492dff66c72378eb99b443a7",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet18.tv_in1k": "bbd144b3e5565108aad885f145491d11bc6ce807",
    "timm/vit_base_patch14_reg4_dinov2.lvd142m": "3b06466a5548c52b8b98822e1390987695fcbf82",
    "timm/vit_small_patch14_reg4_dinov2.lvd142m": "c04b5193082a8d5b0c4856c7937384a48136c5de",
}
FROM_SCRATCH_ADVICE = (
    "To train without them, set data.size to 32 and `models` to\n"
    "  cnn: {kind: cnn, epochs: 5, batch_size: 128, optimizer: muon, lr: 0.03}\n"
    "or start again with `thimble init --recipe default`"
)


class Pretrained(Architecture):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    weights: str | None = None  # a Hugging Face repository or a local file
    revision: str | None = Field(None, pattern=r"^[0-9a-f]{40}$")  # a branch could move
    weights_sha256: str | None = None

    @field_serializer("weights")
    def _hide_directory(self, weights: str | None) -> str | None:
        # Model files and reports are shared, and a local path may reveal the user's name.
        is_path = weights and (weights.endswith(".safetensors") or Path(weights).is_absolute())
        return Path(str(weights)).name if is_path else weights


def read_weights(
    source: str, revision: str | None = None, sha256: str | None = None
) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Return the tensors of a local file or a Hugging Face repository, and their provenance.

    Raises ThimbleError unless `revision`, `sha256` or PINNED_REVISIONS pins exactly these weights.
    """
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    is_local = source.endswith(".safetensors") or Path(source).is_file()
    revision = revision or (None if sha256 else PINNED_REVISIONS.get(source))
    path = Path(source) if is_local else _download_weights(source, revision)
    with path.open("rb") as file:
        provenance = {"weights_sha256": hashlib.file_digest(file, "sha256").hexdigest()}
    # DVC tracks neither a local file nor the hub, so a value in params.yaml must identify them.
    if sha256 != provenance["weights_sha256"] and (is_local or sha256):
        raise ThimbleError(
            f"{source} does not match the model's weights_sha256 ({sha256}). If these are the "
            f"intended weights, set\n  weights_sha256: {provenance['weights_sha256']}"
        )
    if not is_local:
        provenance["revision"] = path.parent.name
        if not (revision or sha256):
            raise ThimbleError(
                f"{source} is not pinned, and could change on the hub. To pin today's version, "
                f"set (or, in `join`, put it after the name and an @)\n"
                f"  revision: {provenance['revision']}"
            )
    try:
        return load_file(path), provenance
    except SafetensorError as error:
        raise ThimbleError(f"{source} is not a safetensors file ({error})") from error


def _download_weights(repository: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, "model.safetensors", revision=revision))
    except Exception as error:  # the client's errors share no base class
        raise ThimbleError(
            f"could not download model.safetensors from the Hugging Face repository {repository} "
            f"({type(error).__name__}). Check the name and the network, or set `weights` to a "
            f"local .safetensors file. {FROM_SCRATCH_ADVICE}"
        ) from error
