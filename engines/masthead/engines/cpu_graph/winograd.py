"""Computes a 3 x 3 convolution by Winograd's minimal filtering (Lavin and Gray, 2016), from ordinary operators.

The image is cut into overlapping tiles. Each tile and each filter is transformed so that the convolution becomes one
product for each place in the tile. A tile of 4 x 6 outputs takes 48 products, where the direct sum takes 216.
"""

from typing import NamedTuple

import numpy as np

from masthead.engines.cpu_graph.channels_last import apply_per_channel, is_plain_convolution
from masthead.engines.cpu_graph.editor import GraphEditor
from masthead.engines.cpu_graph.onnx_format import Node
from masthead.geometry import Floats

_TILE_SIZES = (6, 4, 2)  # A larger tile would magnify the rounding of float32 too much.
_POINTS = (0.0, 1.0, -1.0, 2.0, -0.5, -2.0, 0.5)  # at which the polynomials are evaluated, in the order of use
_MIN_CHANNELS = 32  # With fewer, the transforms cost more than they save.
_MIN_TILES = 24  # With fewer, it takes longer to read the transformed filters than to use them.


class _Transforms(NamedTuple):
    """The three matrices for one axis. A tile of `size` outputs needs `span` inputs, which is two more."""

    size: int
    span: int
    of_input: Floats  # (span, span)
    of_filter: Floats  # (span, 3)
    of_output: Floats  # (size, span)


def convolution(graph: GraphEditor, node: Node) -> str | None:
    """Fits a 3 x 3 convolution that keeps the image's size, if that is even and large enough."""
    if not is_plain_convolution(graph, node, kernel=3):
        return None
    _, channels, rows, columns = graph.shape(node.input[0])
    filters = graph.shape(node.output[0])[1]
    if channels < _MIN_CHANNELS or rows % 2 or columns % 2:
        return None
    down, across = _transforms(rows), _transforms(columns)
    tile_rows, tile_columns, places = rows // down.size, columns // across.size, across.span * down.span
    if tile_rows * tile_columns < _MIN_TILES:
        return None

    # A strided convolution of one channel pads, cuts and transforms in one pass. It has three axes, since with two
    # ONNX Runtime would change the layout before and after.
    image = graph.reshape(graph.to_channels_last(node.input[0]), 1, 1, rows, columns, channels)
    tiles = graph.reshape(_transform_input(graph, image, across), across.span, 1, 1, rows, -1)
    tiles = graph.reshape(_transform_input(graph, tiles, down), places, -1, channels)

    taps = graph.reshape(graph.add("Transpose", node.input[1], perm=(3, 2, 1, 0)), 9, -1)
    weights = graph.add("MatMul", np.kron(across.of_filter, down.of_filter), taps)
    products = graph.add("MatMul", tiles, graph.reshape(weights, places, channels, filters))

    sums = graph.add("MatMul", down.of_output, graph.reshape(products, across.span, down.span, -1))
    sums = graph.add("MatMul", across.of_output, graph.reshape(sums, across.span, -1))
    # A Gather puts the pixels in order on all cores, where a Transpose would use one.
    order = np.arange(rows * columns).reshape(across.size, down.size, tile_rows, tile_columns).transpose(2, 1, 3, 0)
    result = graph.add("Gather", graph.reshape(sums, -1, filters), order)
    return apply_per_channel(graph, node, "Add", result, node.input[2])


def _transform_input(graph: GraphEditor, volumes: str, transforms: _Transforms) -> str:
    """Turns (n, 1, a, length, b) into (n, span, a, tiles, b)."""
    weights = transforms.of_input[:, None, None, :, None]
    return graph.add("Conv", volumes, weights, strides=(1, transforms.size, 1), pads=(0, 1, 0, 0, 1, 0))


def _transforms(length: int) -> _Transforms:
    """The Toom-Cook construction, for the largest tile that divides an axis of this length."""
    size = next(size for size in _TILE_SIZES if length % size == 0)

    def evaluation(terms: int) -> Floats:
        """Evaluates a polynomial at the points, and at infinity, where only its last term counts."""
        return np.vstack([np.vander(_POINTS[: size + 1], terms, increasing=True), np.eye(terms)[-1]])

    return _Transforms(size, size + 2, np.linalg.inv(evaluation(size + 2)).T, evaluation(3), evaluation(size).T)
