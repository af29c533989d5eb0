"""Copies an ONNX graph node by node, and lets rules put other nodes in a node's place."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import ArrayLike

from masthead.engines.cpu_graph.onnx_format import FLOAT, Model, Node, integers_of, make_node, make_tensor, read_model
from masthead.engines.errors import EngineError

Rule = Callable[["GraphEditor", Node], str | None]
"""Adds nodes that compute a node's output, and returns their result's name. It returns None if it does not fit."""

_MIN_OPSET = 13  # Some operators took their arguments in other ways before it.


class GraphEditor:
    """Tensors are known by their names. An image is (1, channels, rows, columns), unless its channels are last."""

    def __init__(self, graph: bytes) -> None:
        try:
            self._model = read_model(graph)
        except DecodeError as error:
            raise EngineError(f"cannot read the graph: {error}") from None
        stored = self._model.graph
        self._producers = {name: node for node in stored.node for name in node.output}
        self._constants = {tensor.name: tensor for tensor in stored.initializer}
        self._shapes = {tensor.name: tuple(tensor.dims) for tensor in stored.initializer if tensor.data_type == FLOAT}
        for value in (*stored.input, *stored.value_info, *stored.output):
            if (tensor := value.type.tensor_type).elem_type == FLOAT:
                self._shapes[value.name] = tuple(size.dim_value for size in tensor.shape.dim)
        self._nodes: list[Node] = []
        self._added: dict[Hashable, str] = {}
        self.channels_last: dict[str, str] = {}
        """For each image that a rule has computed as (1, rows, columns, channels), the name of that form."""

    def shape(self, name: str) -> tuple[int, ...]:
        """The shape of a stored tensor. It is empty unless the graph declares it, as fixed and float32."""
        shape = self._shapes.get(name, ())
        return shape if all(shape) else ()

    def integers(self, name: str) -> list[int] | None:
        """The elements of a stored tensor, if it is a constant of integers."""
        return integers_of(self._constants[name]) if name in self._constants else None

    def producer(self, name: str, operator: str) -> Node | None:
        """The stored node that computes a tensor, if it is of that operator."""
        node = self._producers.get(name)
        return node if node and node.op_type == operator and not node.domain else None

    def add(self, operator: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        """Adds a node, and returns its output's name. An input that is not a name becomes a constant.

        A node that was added before is shared. ONNX Runtime computes a node of constants once, as it loads the graph.
        """
        names = [each if isinstance(each, str) else self._add_constant(each) for each in inputs]
        key = operator, *names, *attributes.items()
        if key not in self._added:
            self._added[key] = output = f"masthead/{operator}_{len(self._added)}"
            self._nodes.append(make_node(operator, names, output, attributes))
        return self._added[key]

    def reshape(self, name: str, *shape: int) -> str:
        return self.add("Reshape", name, shape)

    def to_channels_last(self, image: str) -> str:
        return self.channels_last.get(image) or self.add("Transpose", image, perm=(0, 2, 3, 1))

    def from_channels_last(self, node: Node, result: str) -> str:
        """Takes a node's output in any shape with the channels last, and keeps that form for the rules that follow."""
        _, channels, rows, columns = self.shape(node.output[0])
        self.channels_last[node.output[0]] = image = self.reshape(result, 1, rows, columns, channels)
        return self.add("Transpose", image, perm=(0, 3, 1, 2))

    def rewritten(self, rules: Mapping[str, Sequence[Rule]]) -> bytes:
        """Applies to each node the first of its operator's rules that fits, and returns the new graph."""
        stored = self._model.graph
        if _can_be_rewritten(self._model):
            for node in stored.node:
                may_fit = not node.domain and node.input and node.output and self.shape(node.output[0])
                results = (rule(self, node) for rule in rules.get(node.op_type, ()) if may_fit)
                result = next(filter(None, results), None)
                self._nodes.append(make_node("Identity", [result], node.output[0], {}) if result else node)
            nodes = _needed(self._nodes, {output.name for output in stored.output})
            stored.ClearField("node")
            stored.node.extend(nodes)
        graph: bytes = self._model.SerializeToString()
        return graph

    def _add_constant(self, values: ArrayLike) -> str:
        array = np.asarray(values)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._added:
            self._added[key] = name = f"masthead/constant_{len(self._added)}"
            self._model.graph.initializer.append(make_tensor(name, array))
        return self._added[key]


def _can_be_rewritten(model: Model) -> bool:
    opset = max((each.version for each in model.opset_import if not each.domain), default=0)
    # A subgraph uses tensors that its node does not list.
    has_subgraphs = any(attribute.HasField("g") for node in model.graph.node for attribute in node.attribute)
    # ONNX Runtime finds a quantized graph's integer operators by patterns that the rules would break.
    is_quantized = any(node.op_type == "QuantizeLinear" for node in model.graph.node)
    return opset >= _MIN_OPSET and not has_subgraphs and not is_quantized


def _needed(nodes: list[Node], outputs: set[str]) -> list[Node]:
    """The nodes on which the outputs depend. ONNX Runtime would run the others too."""
    kept, wanted = [], set(outputs)
    for node in reversed(nodes):
        if wanted.intersection(node.output):
            kept.append(node)
            wanted.update(node.input)
    return kept[::-1]
