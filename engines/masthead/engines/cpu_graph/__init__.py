"""Rewrites a graph into one that gives the same outputs, to rounding, and that ONNX Runtime runs sooner on a CPU.

This happens as a model is loaded. So it serves every bundle, and TensorRT still gets the graph that was exported.
"""

import cv2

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
# These save arithmetic, but add passes over memory. With AVX-512 the arithmetic is as cheap as those passes, and
# cheaper where the cores share no cache.
_WITHOUT_AVX512_ONLY = (winograd.convolution, backbone.channel_gate)
_CV_CPU_AVX_512F = 13  # OpenCV's number for it, which its Python module does not name
_HAS_AVX512 = cv2.checkHardwareSupport(_CV_CPU_AVX_512F)


def rewrite_for_cpu(graph: bytes, *, avx512: bool = _HAS_AVX512) -> bytes:
    """Returns the rewritten ONNX graph. A node that no rule fits is kept as it is. Raises EngineError."""
    skipped = _WITHOUT_AVX512_ONLY if avx512 else ()
    return GraphEditor(graph).rewritten(
        {operator: [rule for rule in rules if rule not in skipped] for operator, rules in _RULES.items()}
    )
