"""A CUDA plan whose buffers move from call to call. Only their addresses are written anew."""

import ctypes
import itertools
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from cuda.bindings import driver as cu

from kernelsweep.backends.build import Program
from kernelsweep.backends.cuda_plan import Addresses, Enqueue, LoadedPlan, launch_config
from kernelsweep.backends.driver import Stream, check, create_texture, encode_tensor_map
from kernelsweep.core.device import Device
from kernelsweep.declaration.plan import (
    ALIGNMENT,
    Argument,
    Buffer,
    Constant,
    Launch,
    Plan,
    Step,
    TensorMap,
    Texture,
    ceil_div,
)

MAP_BYTES, MAP_ALIGNMENT = 128, 64
SUCCESS = cu.CUresult.CUDA_SUCCESS

# Where an argument is kept, which of a call's addresses it follows, and at what offset.
Slot = tuple[ctypes.c_uint64, int, int]


@dataclass
class Descriptor:
    argument: TensorMap | Texture
    slot: Slot
    target: int | None = None  # the address that the slot describes now
    tensor_map: Any = None  # the driver's view of the slot, once that holds a map


class MovablePlan(LoadedPlan):
    """Launches are bound once, to slots that hold their arguments. Hold `lock` to enqueue."""

    def __init__(self, program: Program, plan: Plan, device: Device, names: Sequence[str]) -> None:
        super().__init__(program, plan, device)
        self.lock, self.lacks_scratch = threading.Lock(), False
        self.own_addresses: list[int] = []
        self._names, self._addresses = list(names), [0] * len(names)
        self._pointers: list[Slot] = []
        self._descriptors: list[Descriptor] = []
        self._textures: dict[tuple[Texture, int], Any] = {}
        self._steps: list[Callable[[], Any]] = []
        self._arguments: list[object] = []  # the driver is only given their addresses

    def allocate(self, buffers: list[Buffer], stream: Stream) -> None:
        """Zeroed memory that lasts as long as the plan."""
        *offsets, nbytes = offsets_of(buffers)
        memory = 0
        if nbytes:
            memory = int(check(cu.cuMemAlloc(nbytes)))
            self._owned.callback(cu.cuMemFree, memory)
            check(cu.cuMemsetD8Async(memory, 0, nbytes, stream.handle))
            check(cu.cuStreamSynchronize(stream.handle))
        self.own_addresses = [memory + offset for offset in offsets]

    def attach(self, stream: int) -> None:
        """Bind to the one stream on which this plan will run."""
        if self._side_streams or self._plan.launches != self._plan.steps:
            self._steps = [partial(self.bind({}), stream)]
            return
        for launch in self._plan.launches:  # the usual case, with no Python between us and CUDA
            function, numbers = self._launches[id(launch)]
            pairs = zip(numbers, launch.arguments, strict=True)
            encoded = [number or self._encode(each) for number, each in pairs]
            self._arguments.append(arguments := (ctypes.c_char_p * len(encoded))(*encoded))
            config = launch_config(launch)
            config.hStream = stream
            start = ctypes.addressof(arguments)
            self._steps.append(partial(cu.cuLaunchKernelEx, config, function, start, 0))

    def enqueue(self, addresses: list[int]) -> None:
        """`addresses` are those of the `names`, in their order."""
        self._addresses = addresses
        for word, index, offset in self._pointers:
            word.value = addresses[index] + offset
        for descriptor in self._descriptors:
            _, index, offset = descriptor.slot
            if descriptor.target != (target := addresses[index] + offset):
                self._move(descriptor, target)
        for step in self._steps:
            if (returned := step()) and returned[0] != SUCCESS:
                check(returned, "launching")

    def _move(self, descriptor: Descriptor, target: int) -> None:
        word, argument = descriptor.slot[0], descriptor.argument
        if descriptor.tensor_map is not None:
            returned = cu.cuTensorMapReplaceAddress(descriptor.tensor_map, target)
            if returned[0] != SUCCESS:
                check(returned, f"moving a tensor map of {argument.buffer.name}")
        elif isinstance(argument, Texture):
            # A texture object cannot be moved, and earlier launches may still need theirs.
            if (argument, target) not in self._textures:
                self._textures[argument, target] = made = create_texture(argument, target)
                self._owned.callback(cu.cuTexObjectDestroy, made)
            word.value = int(self._textures[argument, target])
        else:
            ctypes.memmove(ctypes.addressof(word), encode_tensor_map(argument, target), MAP_BYTES)
            descriptor.tensor_map = cu.CUtensorMap(ctypes.addressof(word))
        descriptor.target = target

    def _bind_step(self, step: Step, addresses: Addresses) -> Enqueue:
        bind = super()._bind_step
        if isinstance(step, Launch):
            return bind(step, addresses)
        if isinstance(step, Constant):
            step = replace(step, once=False)  # each call brings its own
        return lambda on: bind(step, dict(zip(self._names, self._addresses, strict=True)))(on)

    def _encode(self, argument: Argument, at: object = None) -> Any:
        """In place of the argument's bytes, the address at which they will be."""
        assert isinstance(argument, Buffer | TensorMap | Texture)
        buffer = argument if isinstance(argument, Buffer) else argument.buffer
        room = ctypes.create_string_buffer(MAP_BYTES + MAP_ALIGNMENT)
        word = ctypes.c_uint64.from_buffer(room, -ctypes.addressof(room) % MAP_ALIGNMENT)
        slot = word, self._names.index(buffer.name), buffer.offset
        if isinstance(argument, Buffer):
            self._pointers.append(slot)
        else:
            self._descriptors.append(Descriptor(argument, slot))
        return ctypes.addressof(word)


def offsets_of(buffers: list[Buffer]) -> list[int]:
    """Of each buffer in one allocation, and of the end."""
    spans = (ceil_div(each.nbytes, ALIGNMENT) * ALIGNMENT for each in buffers)
    return list(itertools.accumulate(spans, initial=0))
