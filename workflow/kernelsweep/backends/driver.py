"""The CUDA driver's calls, with each of its errors laid at the right door."""

from collections.abc import Callable
from typing import Any

from cuda.bindings import driver as cu

from kernelsweep.core.errors import Crashed, LaunchError, MachineError, Unavailable

# After one of these the context is lost.
FATAL = (
    "ILLEGAL_ADDRESS",
    "ILLEGAL_INSTRUCTION",
    "MISALIGNED_ADDRESS",
    "INVALID_ADDRESS_SPACE",
    "INVALID_PC",
    "HARDWARE_STACK_ERROR",
    "LAUNCH_FAILED",
    "LAUNCH_TIMEOUT",
    "ASSERT",
)
TOO_LARGE = ("LAUNCH_OUT_OF_RESOURCES", "COOPERATIVE_LAUNCH_TOO_LARGE")
BROKEN_MACHINE = (
    "NO_DEVICE",
    "DEVICE_UNAVAILABLE",
    "NOT_INITIALIZED",
    "ECC_UNCORRECTABLE",
    "NVLINK_UNCORRECTABLE",
    "SYSTEM_NOT_READY",
    "SYSTEM_DRIVER_MISMATCH",
)


def check(returned: tuple[Any, ...], doing: str = "") -> Any:
    """The value that a driver call returned beside its status."""
    status, *values = returned
    if status == cu.CUresult.CUDA_SUCCESS:
        return values[0] if len(values) == 1 else values
    name = status.name.removeprefix("CUDA_ERROR_")
    words = (cu.cuGetErrorString(status)[1] or b"").decode()
    message = f"{doing}{': ' if doing else ''}{words} ({status.name})"
    if name == "OUT_OF_MEMORY":
        raise MemoryError(message)
    for names, kind in ((FATAL, Crashed), (TOO_LARGE, Unavailable), (BROKEN_MACHINE, MachineError)):
        if name in names:
            raise kind(message)
    raise LaunchError(message)


class Stream:
    """The stream on which everything runs, with what times it."""

    def __init__(self, handle: int | None = None) -> None:
        check(cu.cuInit(0))
        self.device = check(cu.cuDeviceGet(0))
        check(cu.cuCtxSetCurrent(check(cu.cuDevicePrimaryCtxRetain(self.device))))
        self.handle = new_stream() if handle is None else cu.CUstream(handle)
        self._begin, self._end = (check(cu.cuEventCreate(0)) for _ in range(2))

    def attribute(self, name: str) -> int:
        attribute = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return check(cu.cuDeviceGetAttribute(attribute, self.device))

    def synchronize(self) -> None:
        check(cu.cuCtxSynchronize())

    def time(self, enqueue: Callable[[], object]) -> float:
        check(cu.cuEventRecord(self._begin, self.handle))
        enqueue()
        check(cu.cuEventRecord(self._end, self.handle))
        check(cu.cuEventSynchronize(self._end))
        return check(cu.cuEventElapsedTime(self._begin, self._end)) / 1e3


class Graph:
    def __init__(self, stream: Stream, enqueue: Callable[[], object]) -> None:
        self._stream = stream
        relaxed = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        check(cu.cuStreamBeginCapture(stream.handle, relaxed))
        try:
            enqueue()
        finally:
            captured = cu.cuStreamEndCapture(stream.handle)
        graph = check(captured, "capturing a graph")
        self._executable = check(cu.cuGraphInstantiate(graph, 0))
        check(cu.cuGraphDestroy(graph))
        check(cu.cuGraphUpload(self._executable, stream.handle))

    def replay(self) -> None:
        check(cu.cuGraphLaunch(self._executable, self._stream.handle))

    def __del__(self) -> None:
        if hasattr(self, "_executable"):
            cu.cuGraphExecDestroy(self._executable)


def new_stream() -> Any:
    return check(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
