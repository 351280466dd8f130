"""A launch's numbers, in the types that its kernel or function declares."""

from collections.abc import Sequence

import numpy as np

from kernelsweep.backends.build import Parameter
from kernelsweep.core.errors import LaunchError
from kernelsweep.declaration.plan import Argument, Launch, TensorMap

ADDRESS = Parameter("integer", 8)
TENSOR_MAP = Parameter("bytes", 128)


def encode_arguments(launch: Launch, parameters: Sequence[Parameter]) -> list[bytes | None]:
    """None where an address is to come."""
    encoded = []
    pairs = zip(launch.arguments, parameters, strict=True)
    for position, (argument, parameter) in enumerate(pairs, start=1):
        try:
            encoded.append(_encode(argument, parameter))
        except (TypeError, OverflowError) as error:
            raise LaunchError(
                f"argument {position} of {launch.kernel} is declared as {parameter.nbytes}-byte "
                f"{parameter.kind}: {error}"
            ) from error
    return encoded


def _encode(argument: Argument, parameter: Parameter) -> bytes | None:
    if parameter.kind == "untyped":
        is_real = isinstance(argument, float | np.floating)
        parameter = Parameter("real" if is_real else "integer", parameter.nbytes)
    if not isinstance(argument, int | float | np.generic):
        if parameter != (TENSOR_MAP if isinstance(argument, TensorMap) else ADDRESS):
            raise TypeError(f"a {type(argument).__name__} does not fit")
        return bytes(8) if argument is None else None
    if parameter.kind == "real":
        return np.array(argument, f"f{parameter.nbytes}").tobytes()
    is_whole = isinstance(argument, int | np.integer | np.bool_)
    if is_whole and parameter.kind in ("integer", "unsigned"):
        # CUDA's binaries do not tell signed from unsigned: the upper half needs a NumPy type.
        unsigned = parameter.kind == "unsigned" or isinstance(argument, np.unsignedinteger)
        try:
            return int(argument).to_bytes(parameter.nbytes, "little", signed=not unsigned)
        except OverflowError:
            raise OverflowError(f"{argument} does not fit") from None
    if parameter.kind == "bytes" and np.asarray(argument).nbytes == parameter.nbytes:
        return np.asarray(argument).tobytes()
    raise TypeError(f"{argument!r} does not fit")
