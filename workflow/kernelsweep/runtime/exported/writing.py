"""The files of a library, from the plans of the sizes that it serves."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from kernelsweep.backends.build import Build, Program
from kernelsweep.core.device import Device
from kernelsweep.core.dtypes import traits
from kernelsweep.core.records import assignments
from kernelsweep.declaration.operation import Dimensions, Operation
from kernelsweep.declaration.plan import Buffer, Plan
from kernelsweep.results.exchange.exporting import c_literal
from kernelsweep.results.winners import Winner
from kernelsweep.runtime.exported.sources import Sources
from kernelsweep.runtime.exported.steps import CudaSteps, HostSteps, number

TEMPLATES = Path(__file__).with_name("templates")
C_TYPES = {"float32": "float", "float64": "double"} | {
    f"{sign}int{bits}": f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
RESERVED = (
    "auto bool case catch char class const default delete do double enum export extern float goto "
    "inline int long namespace new operator private public register restrict short signed sizeof "
    "static stream struct switch template this throw typedef union unsigned using virtual void "
    "volatile operands sizes serve strcmp"
)


@dataclass(frozen=True)
class Served:
    """One size."""

    winner: Winner
    dimensions: Dimensions  # that a caller passes
    buffers: Sequence[Buffer]
    alignment: int  # that the operands need
    plan: Plan
    build: Build
    program: Program
    answers: Mapping[str, bytes]


def steps_of(plan: Plan, operands: Sequence[str], program: Program) -> HostSteps | CudaSteps:
    is_cuda = program.language == "cuda"
    return CudaSteps(plan, operands, program) if is_cuda else HostSteps(plan, operands)


def identifier(name: str) -> str:
    plain = re.sub(r"^(?=\d)|\W", "_", name, flags=re.ASCII)
    return plain + "_" * (plain in RESERVED.split())


def library_files(
    operation: Operation, device: Device, served: Sequence[Served]
) -> dict[str, bytes]:
    name, sources = identifier(operation.name), Sources(operation)
    builds = list(dict.fromkeys(each.build for each in served))
    operands = list(dict.fromkeys(buffer.name for each in served for buffer in each.buffers))
    dimensions = {n: [each.dimensions[n] for each in served] for n in served[0].dimensions}
    kinds = {n: _kind_of(values) for n, values in dimensions.items()}
    sizes = [
        {
            **vars(each),
            "unit": builds.index(each.build),
            "steps": steps_of(each.plan, operands, each.program),
            "values": {identifier(n): _constant(v, kinds[n]) for n, v in each.dimensions.items()},
            "operands": [next((b for b in each.buffers if b.name == n), None) for n in operands],
        }
        for each in served
    ]
    shared = dict(
        name=name,
        operation=operation,
        device=device,
        is_cuda=device.kind == "gpu",
        units=list(map(sources.add, builds)),
        sizes=sizes,
        operands=[_operand(operation, own, served) for own in operands],
        kinds={identifier(n): kind for n, kind in kinds.items()},
    )
    suffix, render = ".cu" if device.kind == "gpu" else ".c", _renderer(shared)
    texts = {
        "CMakeLists.txt": render("CMakeLists.txt"),
        f"include/{name}.h": render("library.h"),
        "library.c": render("library.c"),
        "check.c": render("check.c"),
        "workspace.h": render(f"{device.kind}_workspace.h"),
        **{f"kernel_{at}{suffix}": render("kernel.c", number=at) for at in range(len(builds))},
        **sources.files,
    }
    nothing = bytes(16)  # no block and no samples
    return {path: text.encode() for path, text in texts.items()} | {
        f"answers/{at}.bin": b"".join(each.answers.get(own, nothing) for own in operands)
        for at, each in enumerate(served)
    }


def _operand(operation: Operation, name: str, served: Sequence[Served]) -> dict[str, Any]:
    types = {buffer.dtype.name for each in served for buffer in each.buffers if buffer.name == name}
    element = C_TYPES.get(types.pop(), "void") if len(types) == 1 else "void"
    is_written = name in operation.outputs
    return dict(
        name=identifier(name),
        type=f"{'const ' * (not is_written)}{element}*",
        is_written=is_written,
        on_host=name in operation.on_host,
    )


def _kind_of(values: Sequence[Any]) -> str:
    if all(isinstance(each, int | np.integer) for each in values):
        return "int64_t"
    is_number = all(isinstance(each, int | float | np.number) for each in values)
    return "double" if is_number else "const char*"


def _constant(value: Any, kind: str) -> str:
    if kind == "const char*":
        return c_literal(str(getattr(value, "__name__", value)))
    return number(value).removesuffix("LL")


def _element(dtype: np.dtype[Any]) -> str:
    """The bytes and the kind of a number, or of a part of a complex one."""
    kind = "REAL" if traits(dtype).is_floating else "SIGNED" if dtype.kind == "i" else "UNSIGNED"
    return f"{dtype.itemsize // traits(dtype).parts}, {kind}"


def _renderer(shared: Mapping[str, Any]) -> Any:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        literal=c_literal,
        element=_element,
        assignments=assignments,
        remark=lambda text: re.sub(r"[\x00-\x1f\\]|\?\?", " ", str(text)),  # stays one comment
        cmake=lambda text: f"[==[{text}]==]",
    )
    return lambda name, **more: environment.get_template(f"{name}.jinja").render(**shared, **more)
