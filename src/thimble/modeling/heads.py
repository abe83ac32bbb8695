"""The fully connected head that the mlp, cnn and timm kinds share."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from thimble.models.architecture import Architecture

if TYPE_CHECKING:
    from torch import nn

Width = Annotated[int, Field(ge=1, le=16384)]


class DenseHead(Architecture):
    hidden: list[Width] = []
    dropout: float = Field(0, ge=0, lt=1)
    batch_norm: bool = True
    activation: Literal["relu", "gelu"] = "relu"
    zero_head: bool = True  # uniform initial predictions speed up a short run

    def create_activation(self) -> nn.Module:
        from torch import nn

        return nn.GELU() if self.activation == "gelu" else nn.ReLU(inplace=True)

    def create_dense_layers(self, input_width: int, class_count: int) -> list[nn.Module]:
        from torch import nn

        layers: list[nn.Module] = [nn.Flatten()]
        for width in self.hidden:
            layers.append(nn.Linear(input_width, width, bias=not self.batch_norm))
            if self.batch_norm:  # which has its own bias
                layers.append(nn.BatchNorm1d(width))
            layers.append(self.create_activation())
            if self.dropout:
                layers.append(nn.Dropout(self.dropout))
            input_width = width
        if self.dropout and not self.hidden:
            layers.append(nn.Dropout(self.dropout))
        output_layer = nn.Linear(input_width, class_count)
        if self.zero_head:
            nn.init.zeros_(output_layer.weight)
            nn.init.zeros_(output_layer.bias)
        return [*layers, output_layer]
