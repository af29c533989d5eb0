"""Rewrites a graph into one that gives the same outputs, to rounding, and that ONNX Runtime runs sooner on a CPU.

This happens as a model is loaded. So it serves every bundle, and TensorRT still gets the graph that was exported.
"""

from masthead.engines.cpu_graph import backbone, boxes, channels_last, winograd
from masthead.engines.cpu_graph.editor import GraphEditor, Rule

_RULES: dict[str, tuple[Rule, ...]] = {
    "Add": (channels_last.sum_of_images,),
    "Concat": (boxes.corners,),
    "Conv": (winograd.convolution, channels_last.pointwise_convolution),
    "Mul": (channels_last.channel_gate, backbone.channel_gate),
    "ReduceMean": (channels_last.channel_means, backbone.channel_means),
    "Relu": (channels_last.relu, backbone.large_expansion),
    "Resize": (channels_last.doubling,),
    "Sinh": (boxes.sinh,),
    "Transpose": (channels_last.transpose,),
}


def rewrite_for_cpu(graph: bytes) -> bytes:
    """Returns the rewritten ONNX graph. A node that no rule fits is kept as it is. Raises EngineError."""
    return GraphEditor(graph).rewritten(_RULES)
