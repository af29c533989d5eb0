"""Builds a TensorRT plan from an ONNX graph. The same calls serve TensorRT 10.3, 10.16 and 11."""

from typing import Any

from masthead.engines.errors import EngineError

_WORKSPACE_BYTES = 2**30


def build_plan(trt: Any, logger: Any, graph: bytes) -> bytes:
    """Builds with `trt`, the tensorrt module. The network is strongly typed, so the graph sets the precision."""
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(graph):
        causes = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise EngineError(f"TensorRT {trt.__version__} cannot parse the graph: {causes}")
    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, _WORKSPACE_BYTES)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise EngineError(f"TensorRT {trt.__version__} cannot build the graph; its own log says why")
    return bytes(plan)
