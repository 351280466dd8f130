"""The CUDA driver's streams, graphs, textures and tensor maps, and whose fault its errors are."""

import ctypes
import weakref
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from cuda.bindings import driver as cu

from kernelsweep.core.dtypes import traits
from kernelsweep.core.errors import Crashed, LaunchError, MachineError, Unavailable
from kernelsweep.declaration.plan import TensorMap, Texture

MAPS_KEPT = 8192  # each trial needs some for every copy of its operands, and mostly the same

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
        self.was_late = False  # the last time began before all of its work was submitted

    def attribute(self, name: str) -> int:
        attribute = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return check(cu.cuDeviceGetAttribute(attribute, self.device))

    def synchronize(self) -> None:
        check(cu.cuCtxSynchronize())

    def time(self, enqueue: Callable[[], object]) -> float:
        check(cu.cuEventRecord(self._begin, self.handle))
        enqueue()
        check(cu.cuEventRecord(self._end, self.handle))
        self.was_late = cu.cuEventQuery(self._begin)[0] == cu.CUresult.CUDA_SUCCESS
        check(cu.cuEventSynchronize(self._end))
        return check(cu.cuEventElapsedTime(self._begin, self._end)) / 1e3

    def captured(self, enqueue: Callable[[], object]) -> Any:
        """The work as a graph, which the caller destroys."""
        relaxed = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        check(cu.cuStreamBeginCapture(self.handle, relaxed))
        try:
            enqueue()
        finally:
            captured = cu.cuStreamEndCapture(self.handle)
        return check(captured, "capturing a graph")

    def graph_of(self, enqueue: Callable[[], object]) -> Callable[[], None]:
        """A function that replays the work. The graph lives as long as it does."""
        graph = self.captured(enqueue)
        executable = check(cu.cuGraphInstantiate(graph, 0))

        def replay() -> None:
            check(cu.cuGraphLaunch(executable, self.handle))

        weakref.finalize(replay, cu.cuGraphExecDestroy, executable)
        check(cu.cuGraphDestroy(graph))
        check(cu.cuGraphUpload(executable, self.handle))
        return replay


def nodes_of(graph: Any) -> list[Any]:
    _, count = check(cu.cuGraphGetNodes(graph))
    return check(cu.cuGraphGetNodes(graph, count))[0] if count else []


def new_stream() -> Any:
    return check(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING))


def create_texture(texture: Texture, address: int) -> Any:
    dtype, (height, pitch) = texture.buffer.dtype, texture.buffer.shape
    if not traits(dtype).texture:
        raise LaunchError(f"a texture cannot hold {dtype}")
    resource = cu.CUDA_RESOURCE_DESC()
    resource.resType = cu.CUresourcetype.CU_RESOURCE_TYPE_PITCH2D
    image = resource.res.pitch2D
    image.devPtr = address
    image.format = getattr(cu.CUarray_format, f"CU_AD_FORMAT_{traits(dtype).texture}")
    image.numChannels = 1
    image.width, image.height = texture.width, height
    image.pitchInBytes = pitch * dtype.itemsize

    sampling = cu.CUDA_TEXTURE_DESC()
    outside = getattr(cu.CUaddress_mode, f"CU_TR_ADDRESS_MODE_{texture.address.upper()}")
    sampling.addressMode = [outside] * 3
    filtering = "LINEAR" if texture.linear else "POINT"
    sampling.filterMode = getattr(cu.CUfilter_mode, f"CU_TR_FILTER_MODE_{filtering}")
    sampling.flags = 0 if traits(dtype).is_floating else cu.CU_TRSF_READ_AS_INTEGER
    return check(cu.cuTexObjectCreate(resource, sampling, None), "creating a texture")


@lru_cache(MAPS_KEPT)
def encode_tensor_map(tensor: TensorMap, address: int) -> bytes:
    """The driver lists axes innermost first."""
    swizzle = f"{tensor.swizzle}B" if tensor.swizzle else "NONE"
    layout = (
        getattr(cu.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{tensor.element}"),
        len(tensor.shape),
        address,
        [cu.cuuint64_t(extent) for extent in reversed(tensor.shape)],
        # One axis has no strides, but the driver still wants a list.
        [cu.cuuint64_t(stride) for stride in reversed(tensor.strides or (0,))],
    )
    traversal = (
        [cu.cuuint32_t(step) for step in reversed(tensor.steps)],
        cu.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        getattr(cu.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{swizzle}"),
        cu.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        cu.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    if tensor.corners:
        lower, upper = (list(reversed(corner)) for corner in tensor.corners)
        pixels, channels = tensor.box
        encoded = cu.cuTensorMapEncodeIm2col(*layout, lower, upper, channels, pixels, *traversal)
    else:
        box = [cu.cuuint32_t(side) for side in reversed(tensor.box)]
        encoded = cu.cuTensorMapEncodeTiled(*layout, box, *traversal)
    descriptor = check(encoded, f"encoding a tensor map of {tensor.buffer.name}")
    return ctypes.string_at(descriptor.getPtr(), 128)
