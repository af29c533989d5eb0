"""The fields of ONNX's protobuf messages that the rules need. Protobuf carries all other fields through unchanged.

The `onnx` package is not used, because importing it would add most of a second to the daemon's start.
"""

from typing import Any, TypeAlias

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from numpy.typing import NDArray

# The classes are made at run time.
Model: TypeAlias = Any
Node: TypeAlias = Any
Tensor: TypeAlias = Any

FLOAT, INT64 = 1, 7  # element types
_ATTRIBUTE_TYPES = {"f": 1, "i": 2, "s": 3, "ints": 7}

# Each field's number in onnx.proto, and its type. A list stands for a repeated field.
_MESSAGES: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "Model": {"graph": (7, "Graph"), "opset_import": (8, ["Opset"])},
    "Opset": {"domain": (1, "string"), "version": (2, "int64")},
    "Graph": {
        "node": (1, ["Node"]),
        "initializer": (5, ["Tensor"]),
        "input": (11, ["Value"]),
        "output": (12, ["Value"]),
        "value_info": (13, ["Value"]),
    },
    "Node": {
        "input": (1, ["string"]),
        "output": (2, ["string"]),
        "name": (3, "string"),
        "op_type": (4, "string"),
        "attribute": (5, ["Attribute"]),
        "domain": (7, "string"),
    },
    "Attribute": {
        "name": (1, "string"),
        "f": (2, "float"),
        "i": (3, "int64"),
        "s": (4, "string"),
        "g": (6, "Graph"),
        "ints": (8, ["int64"]),
        "type": (20, "int32"),
    },
    "Tensor": {"dims": (1, ["int64"]), "data_type": (2, "int32"), "name": (8, "string"), "raw_data": (9, "bytes")},
    "Value": {"name": (1, "string"), "type": (2, "Type")},
    "Type": {"tensor_type": (1, "TensorType")},
    "TensorType": {"elem_type": (1, "int32"), "shape": (2, "Shape")},
    "Shape": {"dim": (1, ["Size"])},
    "Size": {"dim_value": (1, "int64")},
}


def _make_classes() -> dict[str, Any]:
    file, pool = descriptor_pb2.FileDescriptorProto(name="onnx.proto"), descriptor_pool.DescriptorPool()
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, declared) in fields.items():
            field = message.field.add(name=name, number=number)
            field.label = field.LABEL_OPTIONAL if isinstance(declared, str) else field.LABEL_REPEATED
            kind = declared if isinstance(declared, str) else declared[0]
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([file], pool)


_CLASSES = _make_classes()


def read_model(graph: bytes) -> Model:
    """Raises protobuf's DecodeError."""
    return _CLASSES["Model"].FromString(graph)


def make_node(operator: str, inputs: list[str], output: str, attributes: dict[str, Any]) -> Node:
    node = _CLASSES["Node"](op_type=operator, input=inputs, output=[output])
    for name, value in attributes.items():
        field = {float: "f", int: "i", str: "s"}.get(type(value), "ints")
        node.attribute.add(name=name, type=_ATTRIBUTE_TYPES[field], **{field: value})
    return node


def attributes_of(node: Node) -> dict[str, Any]:
    """A node's numbers, strings and tuples of integers, by name. An attribute of another type is None."""
    fields = {number: field for field, number in _ATTRIBUTE_TYPES.items()}
    values = {each.name: getattr(each, fields[each.type]) if each.type in fields else None for each in node.attribute}
    return {
        name: value if isinstance(value, float | int | str | None) else tuple(value) for name, value in values.items()
    }


def make_tensor(name: str, array: NDArray[Any]) -> Tensor:
    """Stores real numbers as float32, and integers as int64."""
    data_type, dtype = (FLOAT, "<f4") if array.dtype.kind == "f" else (INT64, "<i8")
    return _CLASSES["Tensor"](name=name, dims=array.shape, data_type=data_type, raw_data=array.astype(dtype).tobytes())


def integers_of(tensor: Tensor) -> list[int] | None:
    """A tensor's elements, if it stores them as int64 in the usual way."""
    return np.frombuffer(tensor.raw_data, "<i8").tolist() if tensor.data_type == INT64 and tensor.raw_data else None
