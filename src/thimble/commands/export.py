"""`thimble export`."""

import logging
from importlib.util import find_spec
from pathlib import Path

from thimble.core.files import write_bytes
from thimble.errors import ThimbleError
from thimble.model import load


def run_export(model_file: Path, output: Path) -> None:
    if output.suffix != ".onnx":
        raise ThimbleError(f"{output} must end in .onnx")
    if find_spec("onnxscript") is None:
        raise ThimbleError('ONNX export needs more libraries: pip install onnx "onnxscript>=0.6"')
    from thimble.inference.onnx_export import export_onnx

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    model = load(model_file)
    write_bytes(output, export_onnx(model.classifier))
    print(
        f"wrote {output}: uint8 images of (batch, any height, any width, 3) to "
        f"{len(model.classes)} probabilities, and `unknown`"
    )
    if (style := model.info.input_spec.style) != "photo":
        print(
            f"The framing ({style}) is not in the graph. Pass images that are framed like the "
            "training images, light on black and centered; `thimble predict --sheet` shows how."
        )
