"""Rules for the nodes that decode the boxes. These do little arithmetic, but ONNX Runtime gives them one core."""

from masthead.engines.cpu_graph.editor import GraphEditor
from masthead.engines.cpu_graph.onnx_format import Node


def sinh(graph: GraphEditor, node: Node) -> str | None:
    """ONNX Runtime has vector code for the exponential, but not for sinh."""
    growing = graph.add("Exp", node.input[0])
    return graph.add("Mul", graph.add("Sub", growing, graph.add("Reciprocal", growing)), 0.5)


def corners(graph: GraphEditor, node: Node) -> str | None:
    """Fits `concat(anchor - reach[..., :2], anchor + reach[..., 2:])`, where `reach = cells * stride`.

    It becomes one product and one sum of whole arrays, with no loop over pairs of numbers.
    """
    shape = graph.shape(node.output[0])
    if len(node.input) != 2 or len(shape) != 3 or shape[2] != 4:
        return None
    near, far = graph.producer(node.input[0], "Sub"), graph.producer(node.input[1], "Add")
    if not (near and far and graph.shape(near.input[0]) == graph.shape(far.input[0]) == (shape[1], 2)):
        return None
    reach = _whole_of_pair(graph, near.input[1], first=0)
    product = graph.producer(reach, "Mul") if reach and reach == _whole_of_pair(graph, far.input[1], first=2) else None
    if not (product and graph.shape(product.input[0]) == shape):
        return None
    signed_stride = graph.add("Mul", product.input[1], [-1.0, -1.0, 1.0, 1.0])
    anchors = graph.add("Concat", near.input[0], far.input[0], axis=1)
    return graph.add("Add", graph.add("Mul", product.input[0], signed_stride), anchors)


def _whole_of_pair(graph: GraphEditor, pair: str, first: int) -> str | None:
    """Returns `whole` if `pair` is `whole[:, :, first : first + 2]`."""
    node = graph.producer(pair, "Slice")
    if not node or graph.shape(pair)[2:] != (2,):
        return None
    starts, _, *axes_and_steps = map(graph.integers, node.input[1:])
    return node.input[0] if starts == [first] and axes_and_steps in ([[2]], [[2], [1]]) else None
