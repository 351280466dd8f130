"""A stand-in for the CUDA driver and for CuPy's arrays. With it, `load` needs NVRTC alone."""

import ctypes
import functools
import itertools
from types import SimpleNamespace

import numpy as np
import pytest

cu = pytest.importorskip("cuda.bindings.driver")

from kernelsweep.core.device import COMPILE_TARGETS  # noqa: E402
from kernelsweep.runtime import libraries, on_gpu  # noqa: E402


class Array:
    addresses = itertools.count(2**32, 2**26)

    def __init__(self, shape, dtype=np.float32):
        self.shape, self.dtype, self.strides = shape, np.dtype(dtype), ()
        self.data = SimpleNamespace(ptr=next(self.addresses), device_id=0)
        self.flags, self._c_contiguous = SimpleNamespace(c_contiguous=True), True


class Driver:
    """Each call succeeds. A tensor map is its address, plus a bias if it is to be opaque."""

    map_bias = 0

    def __init__(self):
        self.stream, self.capture, self.launches, self.zeroed = 0, None, [], []
        self.moved, self.loaded, self.waits = [], [], []
        self.allocated, self.destructors = set(), {}

    def cuLaunchKernelEx(self, config, function, arguments, extra):
        slots = (ctypes.POINTER(ctypes.c_uint64) * 6).from_address(arguments)
        seen = dict(zip(["y", "x", "scratch", "state", "map", "n"], slots, strict=True))
        values = {name: slot[0] for name, slot in seen.items()}
        self.launches.append(SimpleNamespace(stream=int(config.hStream), **values))

    def cuTensorMapEncodeTiled(self, dtype, rank, address, *others):
        descriptor = cu.CUtensorMap()
        ctypes.c_uint64.from_address(descriptor.getPtr()).value = address + self.map_bias
        return descriptor

    def cuTensorMapReplaceAddress(self, descriptor, address):
        assert descriptor.getPtr() % 64 == 0
        self.moved.append(address)
        ctypes.c_uint64.from_address(descriptor.getPtr()).value = address + self.map_bias

    def cuMemsetD8Async(self, address, *others):
        self.zeroed.append(address)

    def cuMemAllocAsync(self, nbytes, stream):
        self.allocated.add(address := next(Array.addresses))
        return address

    def cuMemFreeAsync(self, address, stream):
        self.allocated.remove(address)

    def cuUserObjectCreate(self, pointer, destructor, *others):
        return functools.partial(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(int(destructor)), pointer)

    def cuGraphRetainUserObject(self, graph, destroy, *others):
        self.destructors[graph] = destroy

    def cuModuleLoadData(self, binary):
        self.loaded.append(binary)
        return len(self.loaded)

    def wait(self, *arguments):
        self.waits.append(arguments)

    cuMemFree = cuModuleUnload = cuCtxSynchronize = wait

    def cuStreamIsCapturing(self, stream):
        return cu.CUstreamCaptureStatus(int(self.capture is not None))


def install(monkeypatch, driver, array_type):
    success = cu.CUresult.CUDA_SUCCESS
    for name in [name for name in vars(cu) if name.startswith("cu") and name[2].isupper()]:
        reply = getattr(driver, name, lambda *_: 1)
        monkeypatch.setattr(cu, name, lambda *given, reply=reply: (success, reply(*given)))
    monkeypatch.setattr(cu, "cuStreamGetCaptureInfo", lambda _: (success, 1, *[driver.capture] * 2))
    monkeypatch.setattr(on_gpu, "describe_device", lambda _: COMPILE_TARGETS[1])
    monkeypatch.setattr(on_gpu, "gpu", functools.cache(on_gpu.Gpu))
    cuda = SimpleNamespace(
        get_current_stream=lambda _: SimpleNamespace(ptr=driver.stream),
        runtime=SimpleNamespace(getDevice=lambda: 0),
    )
    cupy = SimpleNamespace(ndarray=array_type, cuda=cuda)
    monkeypatch.setitem(libraries.BY_TYPE, array_type, libraries.CuPy(cupy))
    return driver
