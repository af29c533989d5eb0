"""Stands in for TensorRT and PyCUDA. ONNX Runtime does the arithmetic, and the rules of the real ones are enforced.

Where TENSORRT_BINDINGS names NVIDIA's real Python bindings, the enums are theirs, and every attribute and call is
checked against their classes and signatures. `make test-tensorrt` does that for each supported version.
"""

import ctypes
import enum
import importlib
import json
import os
import re
import signal
import sys
import threading
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from masthead.engines.bundle import BUNDLED, HALF_GRAPH

HALF = (BUNDLED / HALF_GRAPH).read_bytes()


@cache
def real_bindings():
    if "TENSORRT_BINDINGS" not in os.environ:
        return None
    folder = Path(os.environ["TENSORRT_BINDINGS"])
    for library in folder.glob("lib*.so.*"):
        ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
    sys.path.append(str(folder))
    return importlib.import_module("tensorrt_bindings")


def check_signature(function, arguments):
    """pybind11 writes each overload's signature in the docstring."""
    simple = {"int": int, "str": str, "bool": bool, "buffer": bytes}
    for parameters in re.findall(r"^(?:\d+\. )?\w+\(self[^,)]*(.*)\) ->", function.__doc__, re.MULTILINE):
        declared = re.findall(r", \w+: ([^,=]+)(=?)", parameters)
        if sum(not default for _, default in declared) <= len(arguments) <= len(declared) and all(
            _is_a(argument, kind.strip(), simple) for argument, (kind, _) in zip(arguments, declared, strict=False)
        ):
            return
    raise AssertionError(f"{[type(argument).__name__ for argument in arguments]} do not fit {function.__doc__}")


def _is_a(argument, kind, simple):
    name = re.split(r"[.:]", kind.split(" | ")[0])[-1]
    name = {"SupportsInt": "int", "Buffer": "buffer", "Logger": "ILogger"}.get(name, name)
    return type(argument) is simple[name] if name in simple else name in (t.__name__ for t in type(argument).__mro__)


class Checked:
    """Checks every call against the real class that has the subclass's name."""

    def __new__(cls, *arguments):
        if (real := real_bindings()) and not cls.__name__.startswith("I") and cls.__name__ != "Logger":
            check_signature(getattr(real, cls.__name__).__init__, arguments)
        return super().__new__(cls)

    def __getattribute__(self, name):
        value = super().__getattribute__(name)
        if name.startswith("_") or not (real := real_bindings()):
            return value
        theirs = getattr(getattr(real, type(self).__name__), name)
        if not callable(value):
            return value

        def call(*arguments):
            check_signature(theirs, arguments)
            return value(*arguments)

        return call


class Gpu:
    """The test's side of the double. Its switches and its record are files, since a child process uses the GPU.

    `fault` is one of: no device, parse, build, wrong answer, execute, cuda, nan, hang, crash, hang in build,
    crash in build, noisy. `half_fault` applies only to the float16 graph.
    """

    def __init__(self, folder):
        self.folder = folder

    def install(self):
        """Writes the modules `tensorrt` and `pycuda.driver`. The folder must then be put on the import path."""
        (self.folder / "pycuda").mkdir()
        (self.folder / "pycuda/__init__.py").touch()
        self.install_modules("double", {"tensorrt.py": "trt", "pycuda/driver.py": "cuda"})

    def install_modules(self, provider, parts):
        for name, part in parts.items():
            (self.folder / name).write_text(
                f"import sys\nfrom tests.engines.{provider} import process_gpu\n"
                f"sys.modules[__name__] = process_gpu({str(self.folder)!r}).{part}\n"
            )
        (self.folder / "events").touch()
        (self.folder / "switches").write_text(json.dumps({"name": "Orin", "version": None, "fault": None}))

    def switches(self):
        return json.loads((self.folder / "switches").read_text())

    def set(self, **changes):
        (self.folder / "switches.new").write_text(json.dumps(self.switches() | changes))
        (self.folder / "switches.new").replace(self.folder / "switches")

    def record(self, event):
        with (self.folder / "events").open("a") as file:
            file.write(f"{os.getpid()} {event}\n")

    def pids(self, event="import"):
        """The process that caused each event of this kind, in order."""
        lines = (line.partition(" ") for line in (self.folder / "events").read_text().splitlines())
        return [int(pid) for pid, _, name in lines if name == event]

    def count(self, event):
        return len(self.pids(event))


class ProcessGpu(Gpu):
    """The child process's side: the two modules and their state."""

    def __init__(self, folder):
        super().__init__(folder)
        self.allocations, self.memory, self.pinned = 0, {}, []
        self.owner, self.graph, self.poisoned = None, None, False
        self.cuda, self.trt = _pycuda(self), _tensorrt(self)
        self.record("import")
        heavy = {"cv2", "grpc", "numba", "onnxruntime", "scipy"} & sys.modules.keys()
        assert not heavy, f"the worker would restart sooner without {heavy}"

    @property
    def half(self):
        return self.graph == HALF

    @property
    def fault(self):
        switches = self.switches()
        return switches["fault"] or (switches.get("half_fault") if self.half else None)

    def require_context(self):
        assert self.owner is threading.current_thread(), "CUDA was called from a thread with no context"

    def enqueue(self, handle, work):
        assert handle == self.stream.handle
        self.stream.queue.append(work)

    def read(self, address, size):
        return self.memory[address]

    def write(self, address, values):
        self.memory[address][:] = values

    def hang_or_crash(self, suffix=""):
        if self.fault == f"hang{suffix}":
            self.record("hang")
            while True:
                ctypes.PyDLL(None).pause()  # This keeps the GIL, so no Python code can end the process.
        if self.fault == f"crash{suffix}":
            os.kill(os.getpid(), signal.SIGKILL)


process_gpu = cache(lambda folder: ProcessGpu(Path(folder)))


def _pycuda(gpu):
    class Error(Exception):
        pass

    class Stream:
        def __init__(self):
            gpu.require_context()
            self.handle, self.queue, gpu.stream = 0x5157, [], self

        def synchronize(self):
            """Nothing happens before this, so reading early gives stale data, as on a GPU."""
            gpu.require_context()
            gpu.record("synchronize")
            gpu.poisoned |= gpu.fault == "cuda"  # As on a GPU, the error lasts as long as the process.
            if gpu.poisoned:
                raise Error("cuStreamSynchronize failed: an illegal memory access was encountered")
            gpu.hang_or_crash()
            if gpu.fault == "noisy":
                for fd in (1, 2) * 2000:
                    ctypes.CDLL(None).write(fd, b"[TRT] [W] " + b"x" * 89 + b"\n", 100)
            while self.queue:
                self.queue.pop(0)()

    class Allocation:
        def __init__(self, size):
            gpu.require_context()
            gpu.allocations += 1
            gpu.record("allocate")
            self.address = gpu.allocations << 32
            gpu.memory[self.address] = np.zeros(size, np.uint8)

        def __int__(self):
            return self.address

        def free(self):
            gpu.require_context()
            del gpu.memory[self.address]
            gpu.record("free")

    def init():
        if gpu.fault == "no device":
            raise Error("cuInit failed: no CUDA-capable device is detected")

    def push():
        assert gpu.owner is None
        gpu.owner = threading.current_thread()
        gpu.record("push")

    def pop():
        gpu.require_context()
        gpu.owner = None
        gpu.record("pop")

    def pagelocked_empty(shape, dtype):
        gpu.require_context()
        gpu.record("pin")
        gpu.pinned.append(np.zeros(shape, dtype))
        return gpu.pinned[-1]

    def copy(host, device, stream, upward):
        gpu.require_context()
        assert any(host is pinned for pinned in gpu.pinned), "an asynchronous copy needs pinned memory"
        ends = gpu.memory[int(device)], host.reshape(-1).view(np.uint8)
        stream.queue.append(lambda: np.copyto(*(ends if upward else ends[::-1])))

    device = SimpleNamespace(
        name=lambda: gpu.switches()["name"],
        compute_capability=lambda: (8, 7),
        retain_primary_context=lambda: SimpleNamespace(push=push, pop=pop),
    )
    return SimpleNamespace(
        Error=Error,
        Stream=Stream,
        init=init,
        Device=lambda number: device,
        mem_alloc=Allocation,
        pagelocked_empty=pagelocked_empty,
        memcpy_htod_async=lambda device, host, stream: copy(host, device, stream, True),
        memcpy_dtoh_async=lambda host, device, stream: copy(host, device, stream, False),
    )


def _tensorrt(gpu):
    enums = real_bindings() or SimpleNamespace(
        __version__="10.3.0",
        NetworkDefinitionCreationFlag=enum.IntEnum("Flag", {"STRONGLY_TYPED": 1}),
        MemoryPoolType=enum.Enum("Pool", ["WORKSPACE"]),
        Logger=enum.Enum("Severity", ["WARNING"]),
        uint8="uint8",
        float32="float32",
    )

    class ILogger(Checked):
        pass

    class Logger(ILogger):
        WARNING = enums.Logger.WARNING

        def __init__(self, severity):
            pass

    class INetworkDefinition(Checked):
        pass

    class IBuilderConfig(Checked):
        def set_memory_pool_limit(self, pool, size):
            assert pool == enums.MemoryPoolType.WORKSPACE

    class Builder(Checked):
        def __init__(self, logger):
            pass

        def create_network(self, flags):
            assert flags == 1 << int(enums.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
            return INetworkDefinition()

        def create_builder_config(self):
            return IBuilderConfig()

        def build_serialized_network(self, network, config):
            gpu.record("build")
            gpu.hang_or_crash(" in build")
            return None if gpu.fault == "build" else memoryview(f"{Module.__version__}\n".encode() + network._graph)

    class OnnxParser(Checked):
        num_errors = 1

        def __init__(self, network, logger):
            self._network = network

        def parse(self, graph):
            self._network._graph = gpu.graph = graph
            return gpu.fault != "parse"

        def get_error(self, index):
            return "In node 7: unsupported operator"

    class Runtime(Checked):
        def __init__(self, logger):
            gpu.require_context()

        def deserialize_cuda_engine(self, plan):
            version, _, graph = plan.partition(b"\n")
            return ICudaEngine(graph) if version.decode() == Module.__version__ else None

    class ICudaEngine(Checked):
        def __init__(self, graph):
            import onnxruntime  # Late, so that ProcessGpu sees only the worker's own imports.

            gpu.graph, options = graph, onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = 1, 3
            self._session = onnxruntime.InferenceSession(graph, options)
            self._tensors = {t.name: t for t in (*self._session.get_inputs(), *self._session.get_outputs())}
            self.num_io_tensors = len(self._tensors)

        def get_tensor_name(self, index):
            return list(self._tensors)[index]

        def get_tensor_shape(self, name):
            return self._tensors[name].shape

        def get_tensor_dtype(self, name):
            return {"tensor(uint8)": enums.uint8, "tensor(float)": enums.float32}[self._tensors[name].type]

        def create_execution_context(self):
            return IExecutionContext(self)

    class IExecutionContext(Checked):
        def __init__(self, engine):
            self._engine, self._addresses = engine, {}

        def set_tensor_address(self, name, address):
            self._addresses[name] = address
            return True

        def execute_async_v3(self, handle):
            gpu.require_context()
            gpu.enqueue(handle, self._execute)
            return gpu.fault != "execute"

        def _execute(self):
            first, *others = self._engine._tensors.values()
            pixels = gpu.read(self._addresses[first.name], np.prod(first.shape)).reshape(first.shape)
            feed = {first.name: pixels[:, ::-1].copy() if gpu.fault == "wrong answer" else pixels}
            for tensor, values in zip(others, self._engine._session.run(None, feed), strict=True):
                written = np.full_like(values, np.nan) if gpu.fault == "nan" else values
                gpu.write(self._addresses[tensor.name], written.reshape(-1).view(np.uint8))

    class Module:
        __version__ = gpu.switches()["version"] or enums.__version__

        def __getattr__(self, name):
            classes = {kind.__name__: kind for kind in (Logger, Builder, OnnxParser, Runtime)}
            return classes.get(name) or getattr(enums, name)

    return Module()
