"""What a call has to ask the reference: the shapes that nothing states, and the answers to empty
inputs, on which no kernel was checked."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from kernelsweep.core.dtypes import copied
from kernelsweep.core.errors import describe
from kernelsweep.declaration import problem
from kernelsweep.declaration.catalogue import where_raised
from kernelsweep.declaration.operation import Array, Arrays, Case, Dimensions
from kernelsweep.declaration.shapes import output_buffers
from kernelsweep.runtime import ArgumentError
from kernelsweep.runtime.call import CallSite
from kernelsweep.runtime.libraries import HOST, array_module, library_of
from kernelsweep.runtime.matching import Shapes


@dataclass(frozen=True)
class CallReference:
    site: CallSite
    inputs: Arrays  # the call's own

    def input_shapes(self, dimensions: Dimensions) -> Shapes:
        with self._refusing():
            return {name: each.shape for name, each in self._seeded(dimensions).items()}

    def output_shapes(self, dimensions: Dimensions) -> Shapes:
        """In a capture, the arrays hold nothing yet, so seeded ones stand in."""
        with self._refusing():
            inputs, xp = (self._seeded(dimensions), np) if self.site.is_capturing else self._own()
            found = output_buffers(self.site.operation, dimensions, inputs, xp)
        return {name: each.shape for name, each in found.items()}

    def write_answers(self, dimensions: Dimensions, outputs: Mapping[str, Array]) -> None:
        operation = self.site.operation
        if operation.reference_kernels or self.site.is_capturing:
            lacking = (
                "a reference that is no kernel" if operation.reference_kernels else "no capture"
            )
            raise ArgumentError(f"empty inputs with outputs that are not empty need {lacking}")
        with self._refusing(), np.errstate(all="ignore"):
            expected = problem.make_reference(operation, dimensions, *self._own())
            for name, each in expected.items():
                answer = each.answers[0].astype(each.dtype)
                is_fetched = name in operation.on_host and self.site.place != HOST
                library_of(outputs[name]).assign(
                    outputs[name], answer.get() if is_fetched else answer
                )

    def _own(self) -> tuple[Arrays, ModuleType]:
        inputs = {name: library_of(each).for_reference(each) for name, each in self.inputs.items()}
        xp = array_module(self.site.place)  # also for operands that stay on the host
        return {name: copied(xp, each, always=False) for name, each in inputs.items()}, xp

    def _seeded(self, dimensions: Dimensions) -> Arrays:
        with problem.global_generators_kept():
            return problem.make_inputs(self.site.operation, Case("", dimensions), 0, np)

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            place = where_raised(error, self.site.operation.folder.parent)
            raise ArgumentError(
                f"no answer for these arrays: {place}: {describe(error)}"
            ) from error
