"""Exporting a classifier as an ONNX graph that takes uint8 images of any size."""

import json
import warnings
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from thimble.dataset import InputSpec
from thimble.modeling.classifier import Classifier

OPSET = 20


class _ExportedClassifier(nn.Module):
    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        views = self.classifier.create_views(images)
        logits, ood_scores = self.classifier.forward_with_ood_score(views)
        return logits.softmax(dim=1), ood_scores > 1


def export_onnx(classifier: Classifier) -> bytes:
    info = classifier.spec.data
    with warnings.catch_warnings(action="ignore"):  # they concern the exporter's internals
        program = torch.onnx.export(
            _ExportedClassifier(classifier).eval(),
            (torch.zeros(2, *info.input_spec.shape, dtype=torch.uint8),),
            input_names=["preprocessed"],
            output_names=["probabilities", "unknown"],
            dynamic_shapes=({0: "batch"},),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    network = program.model_proto
    for node in network.graph.node:
        del node.metadata_props[:]  # stack traces, which contain local paths
    model = onnx.compose.merge_models(
        _create_preprocessing_graph(info.input_spec, network.ir_version),
        network,
        [("pre_bytes", "preprocessed")],
    )
    model.metadata_props.add(key="classes", value=json.dumps(info.classes))
    model.metadata_props.add(key="form", value=info.input_spec.model_dump_json())
    return bytes(model.SerializeToString())


def _create_preprocessing_graph(spec: InputSpec, ir_version: int) -> Any:
    """Reproduce `preprocess_image`: Pillow's grayscale weights and antialiased bilinear resize."""
    channel_weights = [0.299, 0.587, 0.114] if spec.channels == 1 else [1, 0, 0, 0, 1, 0, 0, 0, 1]
    return onnx.parser.parse_model(f"""
        <ir_version: {ir_version}, opset_import: ["": {OPSET}]>
        preprocess (uint8[batch, height, width, channels] images)
            => (uint8[batch, {spec.height}, {spec.width}, {spec.channels}] pre_bytes)
        <int64[1] pre_three = {{3}}, int64[1] pre_width = {{{spec.width}}},
         int64[2] pre_size = {{{spec.height}, {spec.width}}}, float pre_half = {{0.5}},
         float[3, {spec.channels}] pre_mix = {{{", ".join(map(str, channel_weights))}}}>
        {{
            pre_floats = Cast <to = 1> (images)
            pre_rgb = Expand (pre_floats, pre_three)
            pre_mixed = MatMul (pre_rgb, pre_mix)
            pre_rounded = Round (pre_mixed)
            pre_0 = Transpose <perm = [0, 3, 1, 2]> (pre_rounded)
            {_format_resize_nodes(0, "pre_width", kept_axes=3)}
            {_format_resize_nodes(1, "pre_size", kept_axes=2)}
            pre_pixels = Transpose <perm = [0, 2, 3, 1]> (pre_2)
            pre_bytes = Cast <to = 2> (pre_pixels)
        }}
    """)


def _format_resize_nodes(step: int, size: str, kept_axes: int) -> str:
    """Pillow resizes horizontally and then vertically, and rounds after each."""
    node, options = f"pre_{step}", 'mode = "linear", antialias = 1, exclude_outside = 1'
    return f"""
        {node}_kept = Shape <end = {kept_axes}> ({node})
        {node}_sizes = Concat <axis = 0> ({node}_kept, {size})
        {node}_scaled = Resize <{options}> ({node}, , , {node}_sizes)
        {node}_raised = Add ({node}_scaled, pre_half)
        pre_{step + 1} = Floor ({node}_raised)
    """
