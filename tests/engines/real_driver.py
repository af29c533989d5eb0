"""The TensorRT double over the real PyCUDA and a real GPU.

Like TensorRT, it is given only addresses and a stream's handle, and it calls the driver's library itself.
"""

import ctypes
from functools import cache
from pathlib import Path

import numpy as np

from tests.engines.double import Gpu, ProcessGpu

KERNELS = b"""
.version 7.0
.target sm_75
.address_size 64
.visible .entry fail() { trap; }
.visible .entry pause(.param .u64 nanoseconds) {
    .reg .u64 %until, %now;
    .reg .pred %early;
    ld.param.u64 %until, [nanoseconds];
    mov.u64 %now, %globaltimer;
    add.u64 %until, %until, %now;
again:
    mov.u64 %now, %globaltimer;
    setp.lt.u64 %early, %now, %until;
    @%early bra again;
    ret;
}
"""
INFERENCE_S, STALL_S = 0.02, 4.0
Address = ctypes.c_uint64


class RealGpu(Gpu):
    """The test's side. `fault` is "cuda", for a kernel that fails, or "hang", for one that runs for STALL_S."""

    def install(self):
        self.install_modules("real_driver", {"tensorrt.py": "trt"})


class RealProcessGpu(ProcessGpu):
    def __init__(self, folder):
        super().__init__(folder)
        self._driver, self._module, self._stream = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), None

    def _call(self, name, *arguments):
        code = getattr(self._driver, name)(*arguments)
        assert code == 0, f"{name} gave CUDA error {code}"

    def require_context(self):
        current, primary = ctypes.c_void_p(), ctypes.c_void_p()
        self._call("cuCtxGetCurrent", ctypes.byref(current))
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(primary), 0)
        self._call("cuDevicePrimaryCtxRelease_v2", 0)
        assert current.value == primary.value, "TensorRT needs the primary context"

    def enqueue(self, handle, work):
        assert handle > 2, "TensorRT must not be given a default stream"
        self._stream = ctypes.c_void_p(handle)
        work()
        # The stream stays busy, so a runner that does not wait for it reads the last image's outputs.
        fault = self.fault
        self._launch(b"fail" if fault == "cuda" else b"pause", STALL_S if fault == "hang" else INFERENCE_S)

    def _launch(self, name, seconds):
        if not self._module:
            self._call("cuModuleLoadData", ctypes.byref(self._module), KERNELS)
        kernel, nanoseconds = ctypes.c_void_p(), ctypes.c_uint64(int(seconds * 1e9))
        self._call("cuModuleGetFunction", ctypes.byref(kernel), self._module, name)
        parameters = (ctypes.c_void_p * 1)(ctypes.addressof(nanoseconds))
        self._call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, self._stream, parameters, None)

    def read(self, address, size):
        values = np.empty(size, np.uint8)
        self._copy("cuMemcpyDtoHAsync_v2", ctypes.c_void_p(values.ctypes.data), Address(address), size)
        return values

    def write(self, address, values):
        size = ctypes.c_size_t()
        self._call("cuMemGetAddressRange_v2", None, ctypes.byref(size), Address(address))
        assert size.value >= values.size, "the buffer is too small"
        self._copy("cuMemcpyHtoDAsync_v2", Address(address), ctypes.c_void_p(values.ctypes.data), values.size)

    def _copy(self, name, target, source, size):
        self._call(name, target, source, ctypes.c_size_t(size), self._stream)
        self._call("cuStreamSynchronize", self._stream)


process_gpu = cache(lambda folder: RealProcessGpu(Path(folder)))
