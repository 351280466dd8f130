"""A plan as statements in C. `memory` has the addresses of the operands, scratch and state."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from kernelsweep.backends.build import Program
from kernelsweep.backends.nvrtc import encode_numbers, entry_for
from kernelsweep.core.dtypes import traits
from kernelsweep.declaration.plan import (
    Argument,
    Buffer,
    Constant,
    Copy,
    Launch,
    Plan,
    TensorMap,
    Texture,
    Zero,
)
from kernelsweep.results.exchange.exporting import c_literal


def number(value: object) -> str:
    plain = value.item() if isinstance(value, np.generic) else value
    if not isinstance(plain, float):
        assert isinstance(plain, int)
        return f"{plain:d}{'ULL' if plain >= 2**63 else 'LL'}" if plain > -(2**63) else "INT64_MIN"
    if math.isfinite(plain):
        return repr(plain)
    return '__builtin_nan("")' if math.isnan(plain) else "-" * (plain < 0) + "__builtin_inf()"


class _Steps:
    def __init__(self, plan: Plan, operands: Sequence[str]) -> None:
        self._plan = plan
        self._names = [*operands, *(b.name for b in plan.scratch_buffers + plan.state_buffers)]

    def _at(self, buffer: Buffer, memory: str = "memory") -> str:
        offset = f" + {buffer.offset}" if buffer.offset else ""
        return f"{memory}[{self._names.index(buffer.name)}]{offset}"


class HostSteps(_Steps):
    """They follow the source in one file, so the compiler converts each number."""

    def __iter__(self) -> Iterator[str]:
        for step in self._plan.steps:
            match step:
                case Launch(function, arguments):
                    yield f"{function}({', '.join(map(self._argument, arguments))});"
                case Zero(target):
                    yield f"__builtin_memset({self._pointer(target)}, 0, {target.nbytes});"
                case Copy(target, source):
                    ends = f"{self._pointer(target)}, {self._pointer(source)}"
                    yield f"__builtin_memmove({ends}, {source.nbytes});"

    def _pointer(self, buffer: Buffer) -> str:
        return f"(void*)({self._at(buffer, 'kernelsweep_memory')})"

    def _argument(self, argument: Argument) -> str:
        if isinstance(argument, Buffer):
            return self._pointer(argument)
        return "0" if argument is None else number(argument)


class CudaSteps(_Steps):
    """They call the functions of workspace.h."""

    def __init__(self, plan: Plan, operands: Sequence[str], program: Program) -> None:
        super().__init__(plan, operands)
        self._program = program
        self.symbols = list(dict.fromkeys(entry_for(program, s).symbol for s in plan.launches))
        self.streams = list(dict.fromkeys([0, *(step.stream for step in plan.steps)]))

    def __iter__(self) -> Iterator[str]:
        for step in self._plan.steps:
            stream = f"own->streams[{self.streams.index(step.stream)}]"
            match step:
                case Launch():
                    yield from ["{", *(f"    {line}" for line in self._launch(step, stream)), "}"]
                case Zero(target):
                    yield f"TRY(cuMemsetD8Async({self._at(target)}, 0, {target.nbytes}, {stream}));"
                case Copy(target, source):
                    ends = f"{self._at(target)}, {self._at(source)}"
                    yield f"TRY(cuMemcpyAsync({ends}, {source.nbytes}, {stream}));"
                case Constant(symbol, source):
                    ends = f"{c_literal(symbol)}, {self._at(source)}"
                    yield f"TRY(fill_constant(own, {ends}, {source.nbytes}, {stream}));"

    def _launch(self, launch: Launch, stream: str) -> Iterator[str]:
        encoded = encode_numbers(self._program, launch)
        for at, (argument, content) in enumerate(zip(launch.arguments, encoded, strict=True)):
            if content:
                remark = f"  // {argument}" if isinstance(argument, int | float) else ""
                yield f"_Alignas(16) unsigned char a{at}[] = {_braced(content)};{remark}"
            elif isinstance(argument, TensorMap):
                yield f"CUtensorMap a{at};"
                yield f"TRY({self._tensor_map(argument, f'&a{at}')});"
            elif isinstance(argument, Texture):
                yield f"CUtexObject a{at};"
                yield f"TRY(texture(own, &a{at}, {self._texture(argument)}));"
            elif isinstance(argument, Buffer):
                yield f"CUdeviceptr a{at} = {self._at(argument)};"
        addresses = [f"&a{at}" for at in range(len(encoded))]
        yield f"void* arguments[] = {_braced(addresses or ['NULL'])};"
        extents = map(_braced, (launch.grid, launch.block, launch.cluster or [0]))
        options = launch.shared, int(launch.cooperative), int(launch.overlap)
        yield f"static const Shape shape = {_braced([*extents, *options])};"
        kernel = self.symbols.index(entry_for(self._program, launch).symbol)
        yield f"TRY(launch(own->kernels[{kernel}], &shape, arguments, {stream}));"

    def _tensor_map(self, tensor: TensorMap, into: str) -> str:
        def array(kind: str, values: Iterable[int]) -> str:
            return f"({kind}[]){_braced(list(values)[::-1] or [0])}"  # innermost first

        words = [into, f"CU_TENSOR_MAP_DATA_TYPE_{tensor.element}", str(len(tensor.shape))]
        words += [f"(void*)({self._at(tensor.buffer)})"]
        words += [array("cuuint64_t", each) for each in (tensor.shape, tensor.strides)]
        if tensor.corners:
            words += [*(array("int", each) for each in tensor.corners), *map(str, tensor.box[::-1])]
        else:
            words += [array("cuuint32_t", tensor.box)]
        swizzle = f"SWIZZLE_{tensor.swizzle}B" if tensor.swizzle else "SWIZZLE_NONE"
        modes = "INTERLEAVE_NONE", swizzle, "L2_PROMOTION_L2_128B", "FLOAT_OOB_FILL_NONE"
        words += [array("cuuint32_t", tensor.steps), *(f"CU_TENSOR_MAP_{each}" for each in modes)]
        return f"cuTensorMapEncode{'Im2col' if tensor.corners else 'Tiled'}({', '.join(words)})"

    def _texture(self, texture: Texture) -> str:
        buffer, (height, pitch) = texture.buffer, texture.buffer.shape
        own = traits(buffer.dtype)
        image = [self._at(buffer), f"CU_AD_FORMAT_{own.texture}", texture.width, height]
        image += [pitch * buffer.dtype.itemsize, f"CU_TR_ADDRESS_MODE_{texture.address.upper()}"]
        return f"(Image){_braced([*image, int(texture.linear), int(not own.is_floating)])}"


def _braced(values: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, values)) + "}"
