"""Call a Python implementation on memory that is known by its address, as a plan is."""

import threading
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np

from kernelsweep.backends.callables import Call, fault_of, torch_for
from kernelsweep.backends.isolation import settings_kept
from kernelsweep.core.dtypes import traits
from kernelsweep.core.errors import Unavailable
from kernelsweep.core.libraries import as_tensor
from kernelsweep.core.named_arguments import parameters
from kernelsweep.declaration.contenders import Implementation
from kernelsweep.declaration.operation import Array, Operation
from kernelsweep.declaration.plan import Buffer

MOST_SET_UP = 8  # sets of addresses whose set-up is kept


class AddressedCall:
    def __init__(
        self,
        operation: Operation,
        implementation: Implementation,
        values: Mapping[str, Any],
        buffers: Sequence[Buffer],
        place: int | None = None,
    ) -> None:
        """`values` holds the dimensions, the configuration and `device`. `place` is the number of
        the GPU, if the memory is on one."""
        self._operation, self._implementation = operation, implementation
        self._buffers, self._place = buffers, place
        self._torch = torch_for(implementation, place is not None)
        needs_cupy = not self._torch or "xp" in parameters(implementation.function)
        self._xp = __import__("cupy") if place is not None and needs_cupy else np
        self._values = {**values, "xp": self._xp, "torch": self._torch}
        self._calls: dict[Hashable, Call] = {}
        self._lock = threading.Lock()  # a set-up may have made scratch

    def run(self, addresses: Sequence[int], stream: int | None = None, kept: bool = True) -> Call:
        """Unless the set-up is `kept`, it lasts only as long as what this returns."""
        key = stream, *addresses
        with self._lock, settings_kept(), self._on(stream):
            if not (call := self._calls.pop(key, None) if kept else None):
                pairs = zip(self._buffers, addresses, strict=True)
                arrays = {each.name: self._array(each, address) for each, address in pairs}
                call = Call(self._implementation, self._values, arrays, [*self._operation.outputs])
            try:
                call.store(call.outputs_in(call()))
            except Exception as error:
                fault = fault_of(error, self._operation.folder.parent)
                if isinstance(fault, Unavailable):
                    raise fault from error
                raise
            self._calls |= {key: call} if kept else {}
            if len(self._calls) > MOST_SET_UP:
                del self._calls[next(iter(self._calls))]
        return call

    @contextmanager
    def _on(self, stream: int | None) -> Iterator[None]:
        with ExitStack() as entered:
            if stream is not None and self._torch:
                cuda = self._torch.cuda
                entered.enter_context(cuda.stream(cuda.ExternalStream(stream, self._place)))
            if stream is not None and self._xp is not np:
                entered.enter_context(self._xp.cuda.Device(self._place))
                entered.enter_context(self._xp.cuda.ExternalStream(stream))
            yield

    def _array(self, buffer: Buffer, address: int) -> Array:
        bits = np.dtype(traits(buffer.dtype).bits or buffer.dtype)
        described = dict(shape=buffer.shape, typestr=bits.str, data=(address, False))
        if self._place is None:
            array = np.asarray(SimpleNamespace(__array_interface__=described | {"version": 3}))
            return as_tensor(array.view(buffer.dtype)) if self._torch else array.view(buffer.dtype)
        memory = SimpleNamespace(__cuda_array_interface__=described | {"version": 2})
        if not (torch := self._torch):
            return self._xp.asarray(memory).view(buffer.dtype)
        tensor = torch.as_tensor(memory, device=torch.device("cuda", self._place))
        return tensor.view(getattr(torch, buffer.dtype.name))
