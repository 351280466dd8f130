"""A CUDA plan whose buffers move from call to call. Only their addresses are written anew."""

import ctypes
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from cuda.bindings import driver as cu

from kernelsweep.backends.build import Program
from kernelsweep.backends.cuda_plan import Addresses, Enqueue, LoadedPlan
from kernelsweep.backends.descriptors import create_texture, encode_tensor_map
from kernelsweep.backends.driver import check
from kernelsweep.device import Device
from kernelsweep.plan import Argument, Buffer, Constant, Launch, Plan, Step, TensorMap, Texture

MAP_BYTES = 128  # and its alignment


class MovablePlan(LoadedPlan):
    """Launches are bound once, to slots that hold their arguments. One thread at a time."""

    def __init__(self, program: Program, plan: Plan, device: Device, names: Sequence[str]) -> None:
        super().__init__(program, plan, device)
        self._names, self._addresses = list(names), [0] * len(names)
        arguments = [each for launch in plan.launches for each in launch.arguments]
        self._pointers = (ctypes.c_uint64 * sum(isinstance(a, Buffer) for a in arguments))()
        self._places: list[tuple[int, int]] = []  # of each pointer: which address, and the offset
        self._descriptors: list[tuple[int, int, Callable[[int], None]]] = []
        self._enqueue = self.bind({})

    def __call__(self, addresses: list[int], stream: int) -> None:
        """`addresses` are those of the `names`, in their order."""
        self._addresses = addresses
        self._pointers[:] = [addresses[index] + offset for index, offset in self._places]
        for index, offset, move in self._descriptors:
            move(addresses[index] + offset)
        self._enqueue(stream)

    def _bind_step(self, step: Step, addresses: Addresses) -> Enqueue:
        bind = super()._bind_step
        if isinstance(step, Launch):
            return bind(step, addresses)
        if isinstance(step, Constant):
            step = replace(step, once=False)  # each call brings its own
        return lambda on: bind(step, dict(zip(self._names, self._addresses, strict=True)))(on)

    def _encode(self, argument: Argument, at: Callable[[Buffer], int]) -> Any:
        """In place of the argument's bytes, the address at which they will be."""
        if isinstance(argument, Buffer):
            self._places.append(self._place(argument))
            return ctypes.addressof(self._pointers) + 8 * (len(self._places) - 1)
        assert isinstance(argument, TensorMap | Texture)
        slot = (
            _MapSlot(argument)
            if isinstance(argument, TensorMap)
            else _TextureSlot(argument, self._owned)
        )
        self._descriptors.append((*self._place(argument.buffer), slot.move))
        return slot.address

    def _place(self, buffer: Buffer) -> tuple[int, int]:
        return self._names.index(buffer.name), buffer.offset


class _MapSlot:
    def __init__(self, tensor: TensorMap) -> None:
        self._tensor, self._memory = tensor, ctypes.create_string_buffer(2 * MAP_BYTES)
        start = ctypes.addressof(self._memory)
        self.address = start + -start % MAP_BYTES
        self._descriptor, self._target = cu.CUtensorMap(_ptr=self.address), 0

    def move(self, target: int) -> None:
        if not self._target:
            ctypes.memmove(self.address, encode_tensor_map(self._tensor, target), MAP_BYTES)
        elif target != self._target:
            check(cu.cuTensorMapReplaceAddress(self._descriptor, target))
        self._target = target


class _TextureSlot:
    """A texture object cannot be moved, and earlier launches may still need theirs."""

    def __init__(self, texture: Texture, owned: ExitStack) -> None:
        self._texture, self._owned, self._handle = texture, owned, ctypes.c_uint64()
        self._by_target: dict[int, Any] = {}
        self.address = ctypes.addressof(self._handle)

    def move(self, target: int) -> None:
        if target not in self._by_target:
            self._by_target[target] = create_texture(self._texture, target)
            self._owned.callback(cu.cuTexObjectDestroy, self._by_target[target])
        self._handle.value = int(self._by_target[target])
