"""Builds and runs the ONNX graph of the matcher's frozen encoder, without PyTorch."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sigmodels.onnx_sessions import create_session
from sigmodels.types import FloatArray

ENCODER_FILE = "encoder.onnx"
TRUNK = "conv1", "bn1", "act1", "maxpool", "layer1", "layer2"
"""The first two stages of timm's ResNet-18. Weight keys use the indices of this tuple."""
OPSET = 17
IR_VERSION = 8
BATCH_NORM_EPSILON = 1e-5


def build_encoder_graph(weights: Mapping[str, FloatArray]) -> bytes:
    """Build the encoder's graph, with each batch normalization folded into its convolution.

    The starter converts downloaded weights on first use, also in the service's image, which has no
    PyTorch. That rules out `torch.onnx.export`, against which a test checks this graph.

    Args:
        weights: The output of `imagenet.load_encoder_weights`.

    Returns:
        The serialized ONNX model.
    """
    from onnx import TensorProto, helper, numpy_helper

    nodes: list[Any] = []
    initializers: list[Any] = []

    def add_node(operator: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"x{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def add_conv(x: str, name: str, norm: str, stride: int = 1) -> str:
        variance = weights[f"{norm}.running_var"]
        scale = weights[f"{norm}.weight"] / np.sqrt(variance + BATCH_NORM_EPSILON)
        kernel = weights[f"{name}.weight"] * scale[:, None, None, None]
        bias = weights[f"{norm}.bias"] - scale * weights[f"{norm}.running_mean"]
        initializers.extend(map(numpy_helper.from_array, (kernel, bias), (name, norm)))
        pads = [kernel.shape[-1] // 2] * 4
        return add_node("Conv", x, name, norm, strides=[stride] * 2, pads=pads)

    x = add_node("Relu", add_conv("images", "trunk.0", "trunk.1", stride=2))
    x = add_node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block, stride in ("trunk.4.0", 1), ("trunk.4.1", 1), ("trunk.5.0", 2), ("trunk.5.1", 1):
        shortcut = x
        if stride > 1:
            shortcut = add_conv(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = add_node("Relu", add_conv(x, f"{block}.conv1", f"{block}.bn1", stride))
        x = add_node("Add", add_conv(x, f"{block}.conv2", f"{block}.bn2"), shortcut)
        x = add_node("Relu", x)
    images = helper.make_tensor_value_info("images", TensorProto.FLOAT, ["n", 1, "height", "width"])
    output = helper.make_tensor_value_info(x, TensorProto.FLOAT, ["n", 128, "rows", "columns"])
    graph = helper.make_graph(nodes, "encoder", [images], [output], initializers)
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION).SerializeToString()


class OnnxEncoder:
    """A picklable ONNX Runtime session for the serialized model `content`."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        self._session = create_session(content)

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return OnnxEncoder, (self.content,)

    def compute_feature_maps(self, images: FloatArray) -> FloatArray:
        """Map (images, 1, height, width) to (images, 128, height / 8, width / 8)."""
        return self._session.run(None, {"images": images})[0]
