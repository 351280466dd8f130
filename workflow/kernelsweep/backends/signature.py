"""Hold a CUDA launch against the kernel as compiled, and encode its numbers. Needs no GPU."""

import numpy as np

from kernelsweep.backends.build import EntryPoint, Parameter, Program
from kernelsweep.core.errors import LaunchError, unknown_name
from kernelsweep.declaration.plan import Argument, Launch, TensorMap

ADDRESS = Parameter("integer", 8)
TENSOR_MAP = Parameter("bytes", 128)


def entry_for(program: Program, launch: Launch) -> EntryPoint:
    entry = program.entries.get(launch.kernel)
    if entry is None:
        names = [name for name in program.entries if not name.startswith("_Z")]
        raise LaunchError(unknown_name("kernel", launch.kernel, names))
    if len(entry.parameters) != len(launch.arguments):
        raise LaunchError(
            f"{launch.kernel} takes {len(entry.parameters)} arguments, "
            f"but the plan passes {len(launch.arguments)}"
        )
    return entry


def encode_numbers(program: Program, launch: Launch) -> list[bytes | None]:
    """Each argument in the type that the kernel declares; None where an address is to come."""
    encoded = []
    pairs = zip(launch.arguments, entry_for(program, launch).parameters, strict=True)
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
    if parameter.kind == "integer" and isinstance(argument, int | np.integer | np.bool_):
        # Compiled code does not tell signed from unsigned: the upper half needs a NumPy type.
        unsigned = isinstance(argument, np.unsignedinteger)
        try:
            return int(argument).to_bytes(parameter.nbytes, "little", signed=not unsigned)
        except OverflowError:
            raise OverflowError(f"{argument} does not fit") from None
    if parameter.kind == "bytes" and np.asarray(argument).nbytes == parameter.nbytes:
        return np.asarray(argument).tobytes()
    raise TypeError(f"{argument!r} does not fit")
