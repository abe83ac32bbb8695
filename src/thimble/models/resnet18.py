"""torchvision's ResNet-18, fine-tuned from pretrained weights."""

from typing import TYPE_CHECKING, Any

from pydantic import Field

from thimble.dataset import InputSpec
from thimble.errors import ThimbleError
from thimble.modeling.pretrained import Pretrained, read_weights

if TYPE_CHECKING:
    from torch import nn

IMAGENET_MEAN_STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


class Config(Pretrained):
    weights: str | None = "timm/resnet18.a1_in1k"
    freeze: int = Field(0, ge=0, le=4)  # how many of the four stages are frozen

    def get_normalization(self) -> tuple[list[float], list[float]] | None:
        return IMAGENET_MEAN_STD if self.weights else None

    def build(self, input_spec: InputSpec, class_count: int) -> nn.Module:
        from torch import nn
        from torchvision.models import resnet18

        network: nn.Module = resnet18(num_classes=class_count)
        if input_spec.channels == 1:
            network.conv1 = nn.Conv2d(1, 64, 7, stride=2, padding=3, bias=False)
        return network

    def split(self, network: nn.Module) -> tuple[nn.Module, nn.Module] | None:
        from torch import nn

        *layers, head = network.children()
        frozen_count = 4 + self.freeze  # the stem has four layers
        parts = (
            nn.Sequential(*layers[:frozen_count]),
            nn.Sequential(*layers[frozen_count:], nn.Flatten(), head),
        )
        return parts if self.freeze else None

    def initialize(self, network: Any) -> dict[str, str]:
        if self.weights is None:
            return {}
        weights, provenance = read_weights(self.weights, self.revision, self.weights_sha256)
        state = network.state_dict()
        try:
            if network.conv1.in_channels == 1:  # grayscale equals three identical channels
                weights["conv1.weight"] = weights["conv1.weight"].sum(dim=1, keepdim=True)
            head = {name: state[name].zero_() for name in ("fc.weight", "fc.bias")}
            network.load_state_dict(weights | head)
        except (KeyError, RuntimeError) as error:
            raise ThimbleError(
                f"{self.weights} does not hold ResNet-18 weights with torchvision's names: "
                f"{str(error)[:200]}"
            ) from error
        return provenance
