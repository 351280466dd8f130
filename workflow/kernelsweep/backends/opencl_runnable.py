"""Run a plan in OpenCL. It cannot reach the executor's memory, so it works on a mirror of each
region, guards and rotation copies included, and the usual checks see what is copied back."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

import numpy as np
import pyopencl as cl

from kernelsweep.backends.build import Program
from kernelsweep.backends.opencl import build_program, open_queue
from kernelsweep.backends.runtime import Operands, Region, Runnable, Runtime, bytes_for
from kernelsweep.core.dtypes import TRAITS
from kernelsweep.core.errors import Crashed, LaunchError, Unavailable, unknown_name
from kernelsweep.declaration.operation import Array
from kernelsweep.declaration.plan import Argument, Buffer, Copy, Launch, Plan, Step, Zero

STAGING_BYTES = 32 * 2**20
NUMBER_TYPES = {each.opencl: name for name, each in TRAITS.items()}
SPACE = cl.kernel_arg_address_qualifier
TOO_LARGE = (
    cl.status_code.OUT_OF_RESOURCES,
    cl.status_code.INVALID_WORK_GROUP_SIZE,
    cl.status_code.INVALID_WORK_ITEM_SIZE,
)


class Mirror:
    """OpenCL buffers are always aligned, so the mirror of a misaligned region is shifted."""

    def __init__(self, queue: cl.CommandQueue, region: Region) -> None:
        self._queue, self._region = queue, region
        self._original = region.raw[region.buffer.skew :]
        nbytes, most = self._original.size, queue.device.max_mem_alloc_size
        if nbytes > most:
            raise Unavailable(
                f"{region.buffer.name} needs {nbytes:,} bytes; an OpenCL buffer can have {most:,}"
            )
        # On a CPU it can be the region's own memory, and the copies below then move nothing.
        if queue.device.type & cl.device_type.CPU and not region.buffer.skew:
            self._memory = cl.Buffer(queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=region.raw)
        else:
            self._memory = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, nbytes)
        self._pristine: cl.Buffer | None = None

    def place(self, buffer: Buffer, copy: int) -> tuple[cl.Buffer, int]:
        """The memory, and the byte of it at which the buffer starts."""
        return self._memory, self._region.start(copy) - buffer.skew + buffer.offset

    def part(self, buffer: Buffer, copy: int) -> cl.Buffer:
        alignment = self._queue.device.mem_base_addr_align // 8
        if buffer.offset % alignment:
            raise Unavailable(f"OpenCL can slice {buffer.name} only every {alignment} bytes")
        memory, start = self.place(buffer, copy)
        return memory.get_sub_region(start, max(buffer.nbytes, 1))

    def push(self, first_only: bool = False) -> None:
        self._pristine = None
        for start, original, on_host in self._pieces(first_only):
            if on_host is not original:
                original.get(out=on_host)
            cl.enqueue_copy(self._queue, self._memory, on_host, dst_offset=start)

    def restore(self) -> None:
        """Only the first time through the host, which takes far longer than a sample."""
        if self._pristine:
            cl.enqueue_copy(self._queue, self._memory, self._pristine)
            return
        self.push()
        self._pristine = cl.Buffer(self._queue.context, cl.mem_flags.READ_WRITE, self._memory.size)
        cl.enqueue_copy(self._queue, self._pristine, self._memory)

    def collect(self, first_only: bool) -> None:
        for start, original, on_host in self._pieces(first_only):
            cl.enqueue_copy(self._queue, on_host, self._memory, src_offset=start)
            if on_host is not original:
                original.set(on_host)
                original.device.synchronize()  # before the staging memory is used again

    def _pieces(self, first_only: bool) -> Iterator[tuple[int, Array, Array]]:
        """Between CUDA and OpenCL, the only way leads through the host."""
        moved = self._original[: bytes_for(self._region.buffer, 1) if first_only else None]
        for start in range(0, moved.size, STAGING_BYTES):
            piece = moved[start : start + STAGING_BYTES]
            is_on_host = isinstance(piece, np.ndarray)
            yield start, piece, piece if is_on_host else _staging(self._queue)[: piece.size]


@cache
def _staging(queue: cl.CommandQueue) -> Array:
    pinned = cl.Buffer(queue.context, cl.mem_flags.ALLOC_HOST_PTR, STAGING_BYTES)
    access: Any = cl.map_flags.READ | cl.map_flags.WRITE
    return cl.enqueue_map_buffer(queue, pinned, access, 0, (STAGING_BYTES,), np.dtype("u1"))[0]


@contextmanager
def _allocating() -> Iterator[None]:
    """Buffers are allocated on first use."""
    try:
        yield
    except cl.MemoryError as error:
        raise MemoryError(str(error)) from error


class OpenClPlan(Runnable):
    """All streams of the plan share one queue."""

    is_mirrored, captures = True, False

    def __init__(self, runtime: Runtime, program: Program, plan: Plan, operands: Operands) -> None:
        self._queue = open_queue(runtime.device)
        self._program = build_program(self._queue, program.path)
        super().__init__(runtime, operands, plan)
        self._mirrors = {name: Mirror(self._queue, each) for name, each in self.regions.items()}
        self._arguments: list[Any] = []  # a kernel does not keep its arguments alive
        self._steps = [
            [self._prepare(step, copy) for step in plan.steps] for copy in range(self.copies)
        ]

    def push(self, first_only: bool = False) -> None:
        with _allocating():
            for mirror in self._mirrors.values():
                mirror.push(first_only)

    def restore(self, names: Sequence[str]) -> None:
        self.runtime.synchronize()  # or CUDA's work would share the GPU with the next sample
        with _allocating():
            for name in names:
                self._mirrors[name].restore()
            self._queue.finish()

    def collect(self) -> None:
        self.collect_only(list(self._mirrors))

    def collect_only(self, names: Sequence[str], first_only: bool = False) -> None:
        for name in names:
            self._mirrors[name].collect(first_only)

    def lead_in(self, rounds: int) -> range:
        self._enqueue(list(range(self.copies)))  # the timed calls are submitted while these run
        return range(self.copies)

    def _fill(self, part: Buffer, pattern: bytes, copies: range) -> None:
        word = np.frombuffer(pattern, f"u{len(pattern)}")
        with _allocating():
            for copy in copies if part.nbytes else ():
                memory, start = self._mirrors[part.name].place(part, copy)
                cl.enqueue_fill_buffer(self._queue, memory, word, start, part.nbytes)

    def close(self) -> None:
        self._steps.clear()
        self._arguments.clear()
        self._mirrors.clear()

    def _enqueue(self, copies: list[int]) -> list[cl.Event]:
        try:
            return [step() for copy in copies for step in self._steps[copy]]
        except cl.Error as error:
            with suppress(cl.Error):
                self._queue.finish()  # or a fill might yet reach the next kernel's outputs
            too_large = error.code in TOO_LARGE
            raise (Unavailable if too_large else LaunchError)(str(error)) from error

    def _time(self, copies: list[int]) -> float:
        """By the device's clock, from the first step's start to the last one's end."""
        events = self._enqueue(copies) or [cl.enqueue_marker(self._queue)]
        try:
            events[-1].wait()
            return (events[-1].profile.end - events[0].profile.start) * 1e-9 / len(copies)
        except cl.Error as error:
            raise Crashed(f"the OpenCL device failed: {error}") from error

    def _prepare(self, step: Step, copy: int) -> Callable[[], cl.Event]:
        match step:
            case Launch(cluster=None, cooperative=False):
                items = tuple(map(operator.mul, step.grid, step.block))
                kernel = self._kernel(step, copy)
                return partial(cl.enqueue_nd_range_kernel, self._queue, kernel, items, step.block)
            # NVIDIA's runtime is not safe with sub-buffers in these two.
            case Zero(target):
                memory, start = self._mirrors[target.name].place(target, copy)
                arguments = memory, np.zeros(1, np.uint8), start, target.nbytes
                return partial(cl.enqueue_fill_buffer, self._queue, *arguments)
            case Copy(target, source):
                to, start = self._mirrors[target.name].place(target, copy)
                origin, first = self._mirrors[source.name].place(source, copy)
                span = dict(dst_offset=start, src_offset=first, byte_count=target.nbytes)
                return partial(cl.enqueue_copy, self._queue, to, origin, **span)
        raise LaunchError("clusters, cooperative launches and plan.constant exist only in CUDA")

    def _kernel(self, launch: Launch, copy: int) -> cl.Kernel:
        names = self._program.kernel_names.split(";")
        if launch.kernel not in names:
            raise LaunchError(unknown_name("kernel", launch.kernel, names))
        kernel, device = cl.Kernel(self._program, launch.kernel), self._queue.device
        shared = launch.shared + kernel.get_work_group_info(
            cl.kernel_work_group_info.LOCAL_MEM_SIZE, device
        )
        if shared > device.local_mem_size:
            raise Unavailable(
                f"{launch.kernel} needs {shared:,} bytes of local memory; "
                f"a work-group can have {device.local_mem_size:,}"
            )
        self.resources = {"shared_bytes": max(shared, self.resources.get("shared_bytes", 0))}

        arguments = [*launch.arguments, *([cl.LocalMemory(launch.shared)] if launch.shared else [])]
        if len(arguments) != kernel.num_args:
            raise LaunchError(
                f"{launch.kernel} takes {kernel.num_args} arguments, "
                f"but the plan passes {len(arguments)}"
            )
        for position, argument in enumerate(arguments):
            declared = str(kernel.get_arg_info(position, cl.kernel_arg_info.TYPE_NAME))
            space = kernel.get_arg_info(position, cl.kernel_arg_info.ADDRESS_QUALIFIER)
            try:
                self._arguments.append(self._convert(argument, declared, space, copy))
                kernel.set_arg(position, self._arguments[-1])
            except (TypeError, OverflowError, cl.Error) as error:
                raise LaunchError(
                    f"argument {position + 1} of {launch.kernel} is declared as {declared}: {error}"
                ) from error
        return kernel

    def _convert(
        self, argument: Argument | cl.LocalMemory, declared: str, space: object, copy: int
    ) -> Any:
        match argument:
            case cl.LocalMemory() if space == SPACE.LOCAL:
                return argument
            case Buffer() | None if space in (SPACE.GLOBAL, SPACE.CONSTANT):
                return argument and self._mirrors[argument.name].part(argument, copy)
            case int() | float() | np.generic() if space == SPACE.PRIVATE:
                return _number(argument, declared)
        raise TypeError(f"a {type(argument).__name__} does not fit")


def _number(value: int | float | np.generic, declared: str) -> Array:
    dtype = NUMBER_TYPES.get(declared.replace("unsigned ", "u"))
    if dtype is None:  # a typedef, which the runtime does not resolve
        if not isinstance(value, np.generic):
            raise TypeError("give the number a NumPy type, such as np.float32")
        return np.array([value])
    plain = np.asarray(value).item()
    if not TRAITS[dtype].is_floating and not isinstance(plain, int):
        raise TypeError(f"{plain!r} does not fit")
    return np.array([plain], dtype)
