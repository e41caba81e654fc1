"""Converts the weights of a timm MobileNetV3 to an ONNX feature network."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from adrost_base.arrays import Array
from onboard.words.learned.graph_builder import INPUT_NAME, GraphBuilder


class _Stage(NamedTuple):
    block_count: int
    stride: int  # of the first block
    activation: str


class Architecture(NamedTuple):
    """What the weights do not record. Layer widths and kernel sizes are read from the weights."""

    stages: tuple[_Stage, ...]  # up to the last output block
    output_blocks: tuple[str, ...]  # the outputs are these blocks' depthwise activations
    side_px: int  # the input size at which the network costs less CPU than the default channels


ARCHITECTURES = {
    "mobilenetv3_large_100": Architecture(
        stages=(
            _Stage(1, 1, "Relu"),
            _Stage(2, 2, "Relu"),
            _Stage(3, 2, "Relu"),
            _Stage(4, 2, "HardSwish"),
            _Stage(2, 1, "HardSwish"),
            _Stage(1, 2, "HardSwish"),
        ),
        output_blocks=("blocks.4.1", "blocks.5.0"),
        side_px=96,
    ),
    "mobilenetv3_small_100": Architecture(
        stages=(
            _Stage(1, 2, "Relu"),
            _Stage(2, 2, "Relu"),
            _Stage(3, 2, "HardSwish"),
            _Stage(2, 1, "HardSwish"),
            _Stage(3, 2, "HardSwish"),
        ),
        output_blocks=("blocks.4.0", "blocks.4.1", "blocks.4.2"),
        side_px=160,
    ),
}


def _add_squeeze_excitation(graph: GraphBuilder, source: str, block: str) -> str:
    if not graph.has_layer(f"{block}.se.conv_reduce"):
        return source
    pooled = graph.add_node("GlobalAveragePool", source)
    reduced = graph.add_node("Relu", graph.add_convolution(pooled, f"{block}.se.conv_reduce"))
    gate = graph.add_hard_sigmoid(graph.add_convolution(reduced, f"{block}.se.conv_expand"))
    return graph.add_node("Mul", source, gate)


def convert_to_onnx(
    architecture: Architecture, weights: Mapping[str, Array], mean: Sequence[float], std: Sequence[float]
) -> tuple[bytes, list[str]]:
    """Return the serialised model and its output names. `mean` and `std` are the model's input statistics."""
    graph, outputs = GraphBuilder(weights), []
    tensor = graph.add_standardization(INPUT_NAME, mean, std)
    tensor = graph.add_node("HardSwish", graph.add_convolution(tensor, "conv_stem", "bn1", stride=2))
    for stage_index, stage in enumerate(architecture.stages):
        for block_index in range(stage.block_count):
            block, block_input = f"blocks.{stage_index}.{block_index}", tensor
            stride = stage.stride if block_index == 0 else 1
            if stage_index == 0:  # a depthwise-separable block, which has no expansion layer
                depthwise_norm, projection, projection_norm = "bn1", "conv_pw", "bn2"
                has_residual = stride == 1
            else:
                depthwise_norm, projection, projection_norm = "bn2", "conv_pwl", "bn3"
                has_residual = block_index > 0
                tensor = graph.add_convolution(tensor, f"{block}.conv_pw", f"{block}.bn1")
                tensor = graph.add_node(stage.activation, tensor)
            tensor = graph.add_convolution(
                tensor, f"{block}.conv_dw", f"{block}.{depthwise_norm}", stride, is_depthwise=True
            )
            tensor = graph.add_node(stage.activation, tensor)
            if block in architecture.output_blocks:
                outputs.append(tensor)
            if block == architecture.output_blocks[-1]:
                break
            tensor = _add_squeeze_excitation(graph, tensor, block)
            tensor = graph.add_convolution(tensor, f"{block}.{projection}", f"{block}.{projection_norm}")
            if has_residual:
                tensor = graph.add_node("Add", block_input, tensor)
    return graph.serialize_model(outputs), outputs
