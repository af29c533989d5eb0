"""The rewritten graph gives what the stored one gives."""

from collections import Counter
from contextlib import closing

import numpy as np
import pytest

from masthead.engines import model as model_module
from masthead.engines.bundle import BUNDLED, COMMERCIAL, Bundle
from masthead.engines.cpu_graph import rewrite_for_cpu
from masthead.engines.cpu_graph.onnx_format import FLOAT, make_node, make_tensor, read_model
from masthead.engines.model import Model
from masthead.engines.onnx_runtime import OnnxRunner
from tests.engines.models import BUNDLE

_IR_VERSION_10 = b"\x08\x0a"
UINT8 = 2


def operators(graph):
    return Counter(node.op_type for node in read_model(graph).graph.node)


def convolution(size, weights, bias, output_size=None, **attributes):
    """A graph that convolves its pixels once. The image has this size in rows and columns."""
    filters, channels = weights.shape[:2]
    model = read_model(_IR_VERSION_10)
    model.opset_import.add(version=18)
    graph, constants = model.graph, {"weights": weights} | ({} if bias is None else {"bias": bias})
    graph.initializer.extend(make_tensor(name, values) for name, values in constants.items())
    graph.node.append(make_node("Cast", ["pixels"], "floats", {"to": FLOAT}))
    graph.node.append(make_node("Transpose", ["floats"], "image", {"perm": (0, 3, 1, 2)}))
    graph.node.append(make_node("Conv", ["image", *constants], "result", attributes))
    for values, name, element_type, shape in (
        (graph.input, "pixels", UINT8, (1, *size, channels)),
        (graph.value_info, "image", FLOAT, (1, channels, *size)),
        (graph.output, "result", FLOAT, (1, filters, *(output_size or size))),
    ):
        tensor = values.add(name=name).type.tensor_type
        tensor.elem_type = element_type
        for length in shape:
            tensor.shape.dim.add(dim_value=length)
    return model.SerializeToString()


@pytest.mark.parametrize("size", [(24, 36), (28, 48), (14, 24), (20, 20), (30, 22)], ids=str)
def test_winograds_convolution_is_the_direct_sum(size):
    rng = np.random.default_rng(0)
    pixels, weights, bias = rng.integers(0, 256, (*size, 33), np.uint8), rng.normal(size=(5, 33, 3, 3)), rng.random(5)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(pixels, [(1, 1), (1, 1), (0, 0)]), (3, 3), (0, 1))
    expected = np.einsum("yxcij,fcij->fyx", windows, weights) + 1000 * bias[:, None, None]
    graph = rewrite_for_cpu(convolution(size, weights, 1000 * bias, pads=(1, 1, 1, 1)), avx512=False)
    assert operators(graph)["MatMul"]
    np.testing.assert_allclose(OnnxRunner(graph, 1).run(pixels)["result"][0], expected, atol=1e-4 * expected.std())


@pytest.mark.parametrize(
    ("size", "changes"),
    [
        ((25, 36), {}),
        ((24, 36), {"bias": None}),
        ((24, 36), {"pads": (0, 0, 2, 2)}),
        ((24, 36), {"pads": (2, 2, 2, 2), "dilations": (2, 2)}),
        ((24, 36), {"strides": (2, 2), "output_size": (12, 18)}),
    ],
    ids=str,
)
def test_a_convolution_of_another_kind_is_left_alone(size, changes):
    graph = convolution(size, np.ones((8, 32, 3, 3)), **{"bias": np.ones(8), "pads": (1, 1, 1, 1)} | changes)
    assert read_model(rewrite_for_cpu(graph, avx512=False)) == read_model(graph)


@pytest.mark.parametrize("folder", [BUNDLED, COMMERCIAL], ids=lambda folder: folder.name)
@pytest.mark.parametrize(("avx512", "gathers"), [(False, 12), (True, 0)])
def test_every_rule_fits_a_bundled_model_and_changes_only_its_rounding(folder, avx512, gathers):
    bundle = Bundle.open(folder)
    stored = bundle.graph(half=False)
    rewritten = rewrite_for_cpu(stored, avx512=avx512)
    assert not operators(rewritten).keys() & {"ReduceMean", "Sinh"}
    assert (operators(rewritten)["Sub"], operators(rewritten)["Gather"] - operators(stored)["Gather"]) == (2, gathers)
    expected, outputs = (OnnxRunner(graph, 1).run(bundle.reference_input) for graph in (stored, rewritten))
    for name, values in expected.items():
        np.testing.assert_allclose(outputs[name], values, rtol=1e-4, atol=0.01 if name == "boxes" else 1e-4)


def test_a_quantized_graph_is_left_alone():
    model = read_model(BUNDLE.graph(half=False))
    model.graph.node.append(make_node("QuantizeLinear", ["water", "scale"], "levels", {}))
    assert read_model(rewrite_for_cpu(model.SerializeToString())) == model


def test_a_graph_that_declares_no_shapes_still_runs():
    model = read_model(BUNDLE.graph(half=False))
    model.graph.ClearField("value_info")
    assert max(BUNDLE.check(OnnxRunner(rewrite_for_cpu(model.SerializeToString()), 1)).values()) < 0.001


@pytest.mark.parametrize("rewritten", [b"no graph", Bundle.open(COMMERCIAL).graph(half=False)], ids=["broken", "wrong"])
def test_the_stored_graph_serves_if_the_rewritten_one_fails(monkeypatch, caplog, rewritten):
    monkeypatch.setattr(model_module, "rewrite_for_cpu", lambda _: rewritten)
    with closing(Model(BUNDLE, "onnxruntime")) as model:
        assert max(model.check().values()) < 0.001
    assert "runs as it is stored" in caplog.text
