"""cuDNN's convolutions on PyTorch's tensors, channels last, with a choice among its engines.

PyTorch's benchmark mode picks an engine by its own brief timing, and may miss the best by a
fifth. So the engines are a baseline's space, and are swept like any other.
"""

import ctypes
import math
import weakref
from collections.abc import Callable, Sequence
from ctypes import byref, c_float, c_int, c_int64, c_void_p
from functools import lru_cache
from types import ModuleType
from typing import Any, NamedTuple

from kernelsweep import Array, Unavailable

ENGINES = dict(ENGINE=list(range(41)))  # up to 40 in the heuristic's order, then fallbacks
LARGE_WORKSPACE = 16  # times the operands: an engine that fills so much cannot be the fastest

# Kinds of descriptors.
CONVOLUTION, ENGINE, ENGINE_CONFIG, HEURISTIC, PLAN = 1, 2, 3, 4, 5
GRAPH, POINTERS, TENSOR = 15, 16, 17
# Types of attributes.
HANDLE, DATA_TYPE, INT64, FLOAT, POINTER = 0, 1, 3, 4, 6
MODE, HEURISTIC_MODE, NOTE, DESCRIPTOR = 7, 8, 11, 15
C_TYPES: dict[int, Any] = {INT64: c_int64, FLOAT: c_float}  # the enumerations are c_int
C_TYPES |= dict.fromkeys((HANDLE, POINTER, DESCRIPTOR), c_void_p)

# Attributes. Those of a convolution, a tensor and a pass have consecutive numbers.
FIRST_OF_CONVOLUTION, FIRST_OF_TENSOR, TENSOR_NUMBER = 100, 900, 906
HEURISTIC_KIND, HEURISTIC_GRAPH, HEURISTIC_RESULTS = 200, 201, 202
ENGINE_OF_CONFIG, ENGINE_NOTES = 300, 1303
PLAN_HANDLE, PLAN_ENGINE_CONFIG, PLAN_WORKSPACE_BYTES = 400, 401, 402
GRAPH_HANDLE, GRAPH_OPERATIONS = 800, 801
TENSOR_NUMBERS, ADDRESSES, WORKSPACE = 1000, 1001, 1003

DATA_TYPES = {"torch.float32": 0, "torch.float16": 2, "torch.bfloat16": 9}
CROSS_CORRELATION, SUGGESTED, FALLBACK = 1, 0, 2
TENSOR_CORES, MOST_NOTES = 0, 10  # numerical notes on an engine
NOT_SUPPORTED = range(3000, 4000)  # statuses


class Pass(NamedTuple):
    kind: int
    first_attribute: int


FORWARD, INPUT_GRADIENT, WEIGHT_GRADIENT = Pass(10, 700), Pass(12, 706), Pass(11, 712)


class Layout(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    alignment: int


class Descriptor:
    def __init__(self, library: ctypes.CDLL, kind: int, *sources: "Descriptor") -> None:
        self._library, self._as_parameter_ = library, c_void_p()
        self._held: list[Any] = list(sources)  # cuDNN may refer to them
        _call(library, "BackendCreateDescriptor", kind, byref(self._as_parameter_))
        destroy = library.cudnnBackendDestroyDescriptor
        weakref.finalize(self, destroy, self._as_parameter_).atexit = False

    def set(self, attribute: int, kind: int, *values: Any) -> "Descriptor":
        self._held += values
        given = attribute, kind, c_int64(len(values)), _array(kind, values)
        _call(self._library, "BackendSetAttribute", self, *given)
        return self

    def set_from(self, first: int, *attributes: tuple[Any, ...]) -> "Descriptor":
        """Sets consecutive ones, each given as its type and values, and finalizes it."""
        for attribute, each in enumerate(attributes, first):
            self.set(attribute, *each)
        return self.finalized()

    def get(self, attribute: int, kind: int, *places: Any) -> list[Any]:
        """As many values as it has and there are `places` for. Descriptors are filled in place."""
        found, count = _array(kind, places), c_int64()
        asked = attribute, kind, c_int64(len(places)), byref(count), found
        _call(self._library, "BackendGetAttribute", self, *asked)
        return list(places if kind == DESCRIPTOR else found)[: count.value]

    def finalized(self) -> "Descriptor":
        _call(self._library, "BackendFinalize", self)
        return self


def convolve(
    torch: ModuleType, which: Pass, x: Array, w: Array, y: Array, values: dict[str, Any]
) -> Callable[[], None]:
    """Prepares a pass, which writes y, x or w. `values` holds the dimensions and `ENGINE`."""
    if values["factor"] != 1:
        raise Unavailable("cuDNN's convolution is called without a scale")
    if not torch.backends.cudnn.is_available():
        raise Unavailable("this PyTorch has no cuDNN")
    # By the name under which PyTorch has loaded it: `nvidia.load` needs cuda-pathfinder 1.7 for it.
    library = getattr(ctypes.cdll, f"libcudnn.so.{torch.backends.cudnn.version() // 10_000}")
    tensors = w, x, y  # in the order of a pass's attributes
    layouts = tuple(
        Layout(tuple(each.shape), str(each.dtype), math.gcd(each.data_ptr(), 32))
        for each in tensors
    )
    plan = _plan(library, values["ENGINE"], which, layouts, values["stride"], values["padding"])
    (nbytes,) = plan.get(PLAN_WORKSPACE_BYTES, INT64, 0)
    if nbytes > max(LARGE_WORKSPACE * sum(each.nbytes for each in tensors), 2**30):
        raise Unavailable(f"this engine of cuDNN asks for {nbytes:,} bytes of workspace")
    handle = _handle(library)

    def run() -> None:
        workspace = x.new_empty(nbytes, dtype=torch.uint8)  # the next call gets the same memory
        addresses = [each.data_ptr() for each in tensors]
        pointers = Descriptor(library, POINTERS).set(TENSOR_NUMBERS, INT64, *range(len(tensors)))
        pointers.set(ADDRESSES, POINTER, *addresses).set(WORKSPACE, POINTER, workspace.data_ptr())
        _call(library, "SetStream", handle, c_void_p(torch.cuda.current_stream().cuda_stream))
        _call(library, "BackendExecute", handle, plan, pointers.finalized())

    return run


@lru_cache(1)  # each copy of the operands asks for the same
def _plan(library: ctypes.CDLL, engine: int, *problem: Any) -> Descriptor:
    configs = _engine_configs(library, *problem)
    if engine >= len(configs):
        raise Unavailable(f"cuDNN suggests {len(configs)} engines here")
    plan = Descriptor(library, PLAN).set(PLAN_HANDLE, HANDLE, _handle(library))
    try:
        return plan.set(PLAN_ENGINE_CONFIG, DESCRIPTOR, configs[engine]).finalized()
    except RuntimeError as refusal:  # the heuristic does not know all that an engine requires
        raise Unavailable(str(refusal)) from refusal


@lru_cache(1)
def _engine_configs(
    library: ctypes.CDLL, which: Pass, layouts: Sequence[Layout], stride: int, padding: int
) -> list[Descriptor]:
    operation = _operation(library, which, layouts, stride, padding)
    graph = Descriptor(library, GRAPH).set(GRAPH_HANDLE, HANDLE, _handle(library))
    graph.set(GRAPH_OPERATIONS, DESCRIPTOR, operation).finalized()
    suggested, fallbacks = (_listed(library, graph, mode) for mode in (SUGGESTED, FALLBACK))
    # The other fallbacks take up to 5,000 times as long as the best engine. Precision is left to
    # the check: the best engine for a first layer is noted as reducing it, but sums in float32.
    needed = [each for each in fallbacks if not suggested or TENSOR_CORES in _notes(library, each)]
    return suggested + needed


def _listed(library: ctypes.CDLL, graph: Descriptor, mode: int) -> list[Descriptor]:
    heuristic = Descriptor(library, HEURISTIC).set(HEURISTIC_GRAPH, DESCRIPTOR, graph)
    heuristic.set(HEURISTIC_KIND, HEURISTIC_MODE, mode).finalized()
    empty = [Descriptor(library, ENGINE_CONFIG, heuristic) for _ in ENGINES["ENGINE"]]
    return heuristic.get(HEURISTIC_RESULTS, DESCRIPTOR, *empty)


def _notes(library: ctypes.CDLL, config: Descriptor) -> list[int]:
    (engine,) = config.get(ENGINE_OF_CONFIG, DESCRIPTOR, Descriptor(library, ENGINE))
    return engine.get(ENGINE_NOTES, NOTE, *[0] * MOST_NOTES)


def _operation(
    library: ctypes.CDLL, which: Pass, layouts: Sequence[Layout], stride: int, padding: int
) -> Descriptor:
    convolution = Descriptor(library, CONVOLUTION).set_from(
        FIRST_OF_CONVOLUTION,
        (DATA_TYPE, DATA_TYPES["torch.float32"]),  # of the sums
        (MODE, CROSS_CORRELATION),
        (INT64, 1, 1),  # dilation
        (INT64, stride, stride),
        (INT64, padding, padding),  # behind
        (INT64, padding, padding),  # ahead
        (INT64, 2),  # axes of the image
    )
    tensors = [(DESCRIPTOR, _tensor(library, *each)) for each in enumerate(layouts)]
    alpha, beta = (FLOAT, 1), (FLOAT, 0)
    operation = Descriptor(library, which.kind)
    return operation.set_from(
        which.first_attribute, alpha, beta, (DESCRIPTOR, convolution), *tensors
    )


def _tensor(library: ctypes.CDLL, number: int, layout: Layout) -> Descriptor:
    count, height, width, channels = layout.shape
    tensor = Descriptor(library, TENSOR).set(TENSOR_NUMBER, INT64, number)
    return tensor.set_from(
        FIRST_OF_TENSOR,
        (INT64, layout.alignment),
        (DATA_TYPE, DATA_TYPES[layout.dtype]),
        (INT64, count, channels, height, width),
        (INT64, height * width * channels, 1, width * channels, channels),  # strides
    )


def _handle(library: ctypes.CDLL) -> c_void_p:
    """Kept on the library, because each job imports this module anew."""
    if "handle" not in vars(library):
        _call(library, "Create", byref(handle := c_void_p()))
        vars(library)["handle"] = handle
    return vars(library)["handle"]


def _array(kind: int, values: Sequence[Any]) -> Any:
    plain = (getattr(each, "_as_parameter_", each) for each in values)
    return (C_TYPES.get(kind, c_int) * len(values))(*plain)


def _call(library: ctypes.CDLL, function: str, *arguments: object) -> None:
    if status := getattr(library, f"cudnn{function}")(*arguments):
        library.cudnnGetErrorString.restype = ctypes.c_char_p
        fault = Unavailable if status in NOT_SUPPORTED else RuntimeError
        raise fault(f"cudnn{function}: {library.cudnnGetErrorString(status).decode()}")
