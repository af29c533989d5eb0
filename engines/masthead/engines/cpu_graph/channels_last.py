"""Rules that leave an image's channels last after Winograd's convolution, since each change of layout is a copy."""

import numpy as np

from masthead.engines.cpu_graph.editor import GraphEditor
from masthead.engines.cpu_graph.onnx_format import Node, attributes_of

REPEATING = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
"""The attributes of a Resize that repeats each cell."""


def is_plain_convolution(graph: GraphEditor, node: Node, kernel: int) -> bool:
    """Whether a convolution of one image is square, dense and centred, has a bias, and keeps the image's size."""
    if len(node.input) != 3:
        return False
    (image, weights, bias), attributes = map(graph.shape, node.input), attributes_of(node)
    return (
        len(image) == 4
        and weights == (*bias, image[1], kernel, kernel)
        and graph.shape(node.output[0]) == (1, *bias, *image[2:])
        and attributes.get("pads", (0,) * 4) == (kernel // 2,) * 4
        and attributes.get("dilations", (1, 1)) == attributes.get("strides", (1, 1)) == (1, 1)
    )


def apply_per_channel(graph: GraphEditor, node: Node, operator: str, image: str, values: str) -> str:
    """Gives a node's output as the sum or product of an image, whose channels are last, and a value for each channel.

    The values are repeated for a whole row, since ONNX Runtime pays for each stretch over which it broadcasts.
    """
    _, channels, rows, columns = graph.shape(node.output[0])
    row = graph.add("Tile", graph.reshape(values, channels), [columns])
    return graph.from_channels_last(node, graph.add(operator, graph.reshape(image, rows, -1), row))


def relu(graph: GraphEditor, node: Node) -> str | None:
    image = graph.channels_last.get(node.input[0])
    return graph.from_channels_last(node, graph.add("Relu", image)) if image else None


def transpose(graph: GraphEditor, node: Node) -> str | None:
    return graph.channels_last.get(node.input[0]) if attributes_of(node).get("perm") == (0, 2, 3, 1) else None


def sum_of_images(graph: GraphEditor, node: Node) -> str | None:
    same_shapes = all(graph.shape(name) == graph.shape(node.output[0]) for name in node.input)
    if not (same_shapes and any(name in graph.channels_last for name in node.input)):
        return None
    return graph.from_channels_last(node, graph.add("Add", *map(graph.to_channels_last, node.input)))


def pointwise_convolution(graph: GraphEditor, node: Node) -> str | None:
    image = graph.channels_last.get(node.input[0])
    if not (image and is_plain_convolution(graph, node, kernel=1)):
        return None
    weights = graph.add("Transpose", graph.reshape(node.input[1], *graph.shape(node.input[1])[:2]))
    return apply_per_channel(graph, node, "Add", graph.add("MatMul", image, weights), node.input[2])


def channel_means(graph: GraphEditor, node: Node) -> str | None:
    if not (image := graph.channels_last.get(node.input[0])):
        return None
    _, channels, rows, columns = graph.shape(node.input[0])
    if graph.shape(node.output[0]) != (1, channels, 1, 1):
        return None
    column_means = graph.add("MatMul", np.full((1, rows), 1 / rows), graph.reshape(image, rows, -1))
    means = graph.add("MatMul", np.full((1, columns), 1 / columns), graph.reshape(column_means, columns, -1))
    return graph.reshape(means, 1, channels, 1, 1)


def channel_gate(graph: GraphEditor, node: Node) -> str | None:
    """Fits the product of an image and a weight for each channel."""
    image = graph.channels_last.get(node.input[0])
    if not image or graph.shape(node.input[-1]) != (*graph.shape(node.input[0])[:2], 1, 1):
        return None
    return apply_per_channel(graph, node, "Mul", image, node.input[-1])


def doubling(graph: GraphEditor, node: Node) -> str | None:
    """Fits a Resize that repeats each cell 2 x 2 times."""
    if not (image := graph.channels_last.get(node.input[0])):
        return None
    _, channels, rows, columns = graph.shape(node.input[0])
    is_doubled = graph.shape(node.output[0]) == (1, channels, 2 * rows, 2 * columns)
    if not (is_doubled and attributes_of(node).items() >= REPEATING.items()):
        return None
    sources = np.arange(rows * columns).reshape(rows, columns).repeat(2, axis=0).repeat(2, axis=1)
    return graph.from_channels_last(node, graph.add("Gather", graph.reshape(image, -1, channels), sources))
