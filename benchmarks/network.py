"""The network alone under ONNX Runtime: the graph as it is stored, as it is rewritten, and with cameras in a batch.

python benchmarks/network.py [BUNDLE]

It needs the `train` extra.
"""

import statistics
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from masthead.engines.bundle import BUNDLED, Bundle
from masthead.engines.cpu_graph import rewrite_for_cpu
from masthead.engines.onnx_runtime import OnnxRunner
from masthead.engines.runner import INPUT_NAME

CAMERAS, ROUNDS = 3, 15


def median_ms(calls):
    """Times the calls in turn, so that a change in the machine's speed affects them alike."""
    seconds = {title: [] for title in calls}
    for _ in range(ROUNDS):
        for title, call in calls.items():
            start_s = time.perf_counter()
            call()
            seconds[title].append(time.perf_counter() - start_s)
    return {title: 1000 * statistics.median(values) for title, values in seconds.items()}


def for_a_batch(graph):
    """The graph with CAMERAS images in its first axis."""
    model = onnx.load_from_string(graph)
    model.graph.ClearField("value_info")
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = CAMERAS
    shapes = {node.input[1] for node in model.graph.node if node.op_type == "Reshape"}
    for tensor in (tensor for tensor in model.graph.initializer if tensor.name in shapes):
        tensor.CopyFrom(numpy_helper.from_array(np.array([CAMERAS, *numpy_helper.to_array(tensor)[1:]]), tensor.name))
    return model.SerializeToString()


def main():
    bundle = Bundle.open(Path(sys.argv[1]) if sys.argv[1:] else BUNDLED)
    graph, pixels = bundle.graph(half=False), bundle.reference_input
    batch = {INPUT_NAME: np.stack([pixels] * CAMERAS)}
    for title, thread_count in (("One core", 1), ("All cores", None)):
        ms = median_ms(
            {
                "stored": partial(OnnxRunner(graph, thread_count).run, pixels),
                "rewritten": partial(OnnxRunner(rewrite_for_cpu(graph), thread_count).run, pixels),
                "batch": partial(OnnxRunner(for_a_batch(graph), thread_count)._session.run, None, batch),
            }
        )
        print(
            f"{title}, ms an image: stored {ms['stored']:.1f}, rewritten {ms['rewritten']:.1f}, "
            f"stored and in a batch of {CAMERAS} {ms['batch'] / CAMERAS:.1f}"
        )


if __name__ == "__main__":
    main()
