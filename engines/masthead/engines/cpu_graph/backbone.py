"""Rules that spare a MobileNet's backbone some passes over memory.

On x86-64, ONNX Runtime holds images with their channels in blocks. An operator that cannot take that layout costs a
copy before it and a copy after it.
"""

import math

from masthead.engines.cpu_graph.channels_last import REPEATING, is_plain_convolution
from masthead.engines.cpu_graph.editor import GraphEditor
from masthead.engines.cpu_graph.onnx_format import Node, attributes_of

_MAX_EXPANDED_VALUES = 2**22  # An image with more does not stay in the processor's cache.
_CHANNELS_AT_ONCE = 16


def channel_means(graph: GraphEditor, node: Node) -> str | None:
    """Pooling takes the blocked layout, and a mean does not."""
    image = graph.shape(node.input[0])
    fits = len(image) == 4 and graph.shape(node.output[0]) == (*image[:2], 1, 1)
    return graph.add("GlobalAveragePool", node.input[0]) if fits else None


def channel_gate(graph: GraphEditor, node: Node) -> str | None:
    """Fits the product of an image and a weight for each channel. Only equal shapes take the blocked layout."""
    image = graph.shape(node.input[0])
    if len(image) != 4 or graph.shape(node.input[-1]) != (*image[:2], 1, 1):
        return None
    return graph.add("Mul", node.input[0], graph.add("Resize", node.input[-1], "", [1.0, 1.0, *image[2:]], **REPEATING))


def large_expansion(graph: GraphEditor, node: Node) -> str | None:
    """Fits `relu(depthwise(relu(pointwise(image))))` with a large image in the middle, and does it in parts."""
    depthwise = graph.producer(node.input[0], "Conv")
    relu = depthwise and graph.producer(depthwise.input[0], "Relu")
    pointwise = relu and graph.producer(relu.input[0], "Conv")
    if not (depthwise and pointwise and is_plain_convolution(graph, pointwise, kernel=1)):
        return None
    expanded, attributes = graph.shape(pointwise.output[0]), attributes_of(depthwise)
    channels = expanded[1]
    is_depthwise = attributes.get("group") == graph.shape(node.output[0])[1] == channels
    if not is_depthwise or channels % _CHANNELS_AT_ONCE or math.prod(expanded) <= _MAX_EXPANDED_VALUES:
        return None

    def part_of(convolution: Node, image: str, first: int, **attributes: object) -> str:
        weights = (graph.add("Slice", name, [first], [first + _CHANNELS_AT_ONCE]) for name in convolution.input[1:])
        return graph.add("Relu", graph.add("Conv", image, *weights, **attributes))

    attributes["group"] = _CHANNELS_AT_ONCE
    parts = [
        part_of(depthwise, part_of(pointwise, pointwise.input[0], first), first, **attributes)
        for first in range(0, channels, _CHANNELS_AT_ONCE)
    ]
    return graph.add("Concat", *parts, axis=1)
