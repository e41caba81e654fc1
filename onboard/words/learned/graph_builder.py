"""Builds an ONNX graph from the named weights of a convolutional network."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from adrost_base.arrays import Array

INPUT_NAME = "image"
_OPSET_VERSION = 14  # the first with HardSwish
_IR_VERSION = 7
_BATCH_NORM_EPSILON = 1e-5


class GraphBuilder:
    """Each `add_` method appends nodes and returns the name of their output tensor."""

    def __init__(self, weights: Mapping[str, Array]) -> None:
        self._weights = weights
        self._nodes: list[NodeProto] = []
        self._initializers: list[TensorProto] = []

    def has_layer(self, layer: str) -> bool:
        return f"{layer}.weight" in self._weights

    def add_node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"tensor_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def add_standardization(self, source: str, mean: Sequence[float], std: Sequence[float]) -> str:
        """Add (source - mean) / std, with one value of each for each colour channel."""
        mean_name, std_name = (self._add_initializer(np.reshape(values, (1, 3, 1, 1))) for values in (mean, std))
        return self.add_node("Div", self.add_node("Sub", source, mean_name), std_name)

    def add_convolution(
        self, source: str, layer: str, batch_norm: str | None = None, stride: int = 1, is_depthwise: bool = False
    ) -> str:
        """Add the convolution `layer`, with the layer `batch_norm` folded into its kernel and bias."""
        kernel = self._read_weight(f"{layer}.weight")
        if batch_norm is None:
            bias = self._read_weight(f"{layer}.bias")
        else:
            gain, offset, mean, variance = (
                self._read_weight(f"{batch_norm}.{name}") for name in ("weight", "bias", "running_mean", "running_var")
            )
            scale = gain / np.sqrt(variance + _BATCH_NORM_EPSILON)
            kernel, bias = kernel * scale[:, None, None, None], offset - mean * scale
        return self.add_node(
            "Conv",
            source,
            self._add_initializer(kernel),
            self._add_initializer(bias),
            kernel_shape=kernel.shape[2:],
            strides=[stride] * 2,
            pads=[kernel.shape[2] // 2] * 4,
            group=len(kernel) if is_depthwise else 1,
        )

    def add_hard_sigmoid(self, source: str) -> str:
        """Add clip(source / 6 + 1 / 2, 0, 1)."""
        # OpenCV 5.1 rewrites Mul(x, HardSigmoid(y)) as HardSwish(y) even if x is not y, so that operator is avoided.
        one_sixth, one_half, zero, one = (self._add_initializer(np.array(value)) for value in (1 / 6, 0.5, 0, 1))
        return self.add_node("Clip", self.add_node("Add", self.add_node("Mul", source, one_sixth), one_half), zero, one)

    def serialize_model(self, outputs: Sequence[str]) -> bytes:
        """Return an ONNX model whose input is one RGB image of any size, in NCHW order, with values from 0 to 1."""
        graph = helper.make_graph(
            self._nodes,
            "learned_words",
            [helper.make_tensor_value_info(INPUT_NAME, TensorProto.FLOAT, [1, 3, "height", "width"])],
            [helper.make_tensor_value_info(output, TensorProto.FLOAT, [1, None, None, None]) for output in outputs],
            self._initializers,
        )
        model = helper.make_model(
            graph, ir_version=_IR_VERSION, opset_imports=[helper.make_opsetid("", _OPSET_VERSION)]
        )
        return bytes(model.SerializeToString())

    def _read_weight(self, name: str) -> Array:
        # Basic float64 operations are correctly rounded, so every machine folds to the same bytes.
        return self._weights[name].astype(np.float64)

    def _add_initializer(self, values: Array) -> str:
        name = f"initializer_{len(self._initializers)}"
        self._initializers.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name
