"""What INT8 would gain in time and lose in accuracy under ONNX Runtime. Masthead does not use it.

python benchmarks/int8.py CONVERTED_WATERSCENES [--model BUNDLE]

It calibrates on training frames and scores the validation frames. It needs the `train` extra.
"""

import argparse
import re
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import onnx
from detector import show
from network import median_ms

from masthead.engines.bundle import BUNDLED, Bundle
from masthead.engines.cpu_graph import backbone, boxes, rewrite_for_cpu
from masthead.engines.cpu_graph.editor import GraphEditor
from masthead.engines.detector import run_network
from masthead.engines.onnx_runtime import OnnxRunner, onnxruntime
from masthead.engines.runner import INPUT_NAME
from masthead.training.data.waterscenes import open_waterscenes
from masthead.training.validation import validate

CALIBRATION_FRAMES = 48
# The layers to quantize, by their weights' names. The stem, the gates and each head's last layer stay in float32.
NECK = r"neck\.(?!.*attention)|boxes\.\d\.0|water\.0|depth\.0"
PARTS = {"INT8 neck and heads": NECK, "INT8 backbone too": rf"{NECK}|backbone\.(?!stages\.0\.0|.*excite)"}
# The rules that leave the convolutions as the quantizer expects them.
RULES = {"Concat": [boxes.corners], "ReduceMean": [backbone.channel_means], "Sinh": [boxes.sinh]}


def with_constants_folded(graph, path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level = str(path), 3
    onnxruntime.InferenceSession(graph, options)
    return onnx.load(path)


def nodes_of(model, part):
    """Names every node, and returns those that follow a convolution of the part."""
    layers = {}
    for node in model.graph.node:
        node.name = node.output[0]
        layers[node.name] = node.input[1] if node.op_type == "Conv" else layers.get(node.input[0], "")
    return [name for name, layer in layers.items() if re.match(rf"network\.({part})", layer)]


def quantized(graph, part, inputs):
    from onnxruntime.quantization import QuantType, quantize_static

    feeds = ({INPUT_NAME: pixels[None]} for pixels in inputs)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "graph.onnx"
        model = with_constants_folded(GraphEditor(graph).rewritten(RULES), path)
        quantize_static(
            model,
            path,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            nodes_to_quantize=nodes_of(model, part),
            per_channel=True,
            reduce_range=True,  # Weights of 7 bits cannot saturate the sums of a processor without VNNI.
            activation_type=QuantType.QUInt8,
            extra_options={"CalibMovingAverage": True},
        )
        return path.read_bytes()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("converted", type=Path)
    parser.add_argument("--model", type=Path, default=BUNDLED)
    arguments = parser.parse_args()
    bundle, source = Bundle.open(arguments.model), open_waterscenes(arguments.converted)
    graph, input_px, inputs = bundle.graph(half=False), bundle.manifest.input_px, []

    def keep_input(pixels):
        inputs.append(pixels)
        return bundle.reference_output

    def scores(runner):
        examples = (entry.load() for entry in source.validation)
        detect = partial(run_network, runner.run, input_px)
        return validate(lambda example: detect(example.rgb, example.returns), examples, bundle.manifest.classes)

    for example in (entry.load() for entry in source.train[:: len(source.train) // CALIBRATION_FRAMES + 1]):
        run_network(keep_input, input_px, example.rgb, example.returns)
    runners = {"Float32": OnnxRunner(rewrite_for_cpu(graph), 1)}
    show("Float32", expected := scores(runners["Float32"]))
    for title, part in PARTS.items():
        runners[title] = OnnxRunner(quantized(graph, part, inputs), 1)
        show(f"{title}, the change", {name: score - expected[name] for name, score in scores(runners[title]).items()})
    show("ms on one core", median_ms({title: partial(r.run, bundle.reference_input) for title, r in runners.items()}))


if __name__ == "__main__":
    main()
