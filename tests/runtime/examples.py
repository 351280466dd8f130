import numpy as np

import kernelsweep
from kernelsweep.core import error_measure
from kernelsweep.core.dtypes import copied
from kernelsweep.declaration import problem


class Example:
    """The inputs of a shipped operation at one edge size, and what they should give."""

    def __init__(self, operation, case):
        self.operation, self.case = operation, case
        self.inputs = problem.make_inputs(operation, case, 5, np)

    def keywords(self, kernel):
        """All but the counts that the inputs' shapes give away."""
        accepted = kernel.matcher.accepted - {"n", "m", "k", "h", "w", "R", "D", "BLOCK"}
        return {name: value for name, value in self.case.dimensions.items() if name in accepted}

    def expected(self, config):
        values = {**self.case.dimensions, **config}
        return problem.make_reference(self.operation, values, self.inputs, np)

    def check(self, choice, returned, to_host=np.asarray, may_cancel=False):
        operation, values = self.operation, {**self.case.dimensions, **choice.config}
        expected = self.expected(choice.config)
        outputs = returned._asdict() if len(expected) > 1 else dict.fromkeys(expected, returned)
        buffers = problem.operand_buffers(self.case, self.inputs, expected)
        implementation = operation.implementations.get(choice.implementation, operation)
        tolerances = problem.tolerances(operation, implementation, values, buffers)
        for name, tolerance in tolerances.items():
            got, wanted = to_host(outputs[name]), expected[name]
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), name
            scale = error_measure.rms(wanted.answers[0], wanted.dtype)
            error = error_measure.worst_error(got, wanted.answers, scale)[0]
            if may_cancel and error > tolerance:
                tolerance = 10 * self.rounding(values, name, wanted, scale)
            assert error <= tolerance, (name, error, self.case.dimensions, choice)

    def rounding(self, values, name, wanted, scale):
        """The error of the reference itself in float32, which is large where its terms cancel."""
        own = {key: each for key, each in self.inputs.items() if each.dtype == np.float32}
        narrow = problem.make_reference(self.operation, values, self.inputs, np, own)[name]
        return error_measure.worst_error(narrow.answers[0], wanted.answers, scale)[0]


def uploaded(example):
    import cupy
    import cupyx

    def upload(key, array):
        if key not in example.operation.on_host:
            return copied(cupy, array)
        pinned = cupyx.empty_like_pinned(array)
        pinned[...] = array
        return pinned

    return {key: upload(key, array) for key, array in example.inputs.items()}


GATHER = """
import numpy as np
from kernelsweep import Operation

op = Operation(
    sizes={"one": dict(n=64)},
    shapes=lambda n: dict(x=(n,), at=(n,), y=(n,)),
    domains=dict(x="positive", at=lambda n: range(n)),
    any_alignment=True,
)
op.inputs(lambda rng, n: dict(x=rng.uniform(1, 99, n).astype(np.TYPE32), at=rng.permutation(n)))
op.reference(y=np.TYPE32)(lambda x, at: dict(y=x[at]))

@op.cuda("gather.cu")
def plain(plan, y, x, at, n):
    plan.launch("gather", y, x, at, grid=n, block=1)
"""
GATHER_SOURCE = """
extern "C" __global__ void gather(TYPE* y, const TYPE* x, const long long* at) {
    y[blockIdx.x] = x[at[blockIdx.x]];
}
"""


def declare_gather(project, element="float"):
    project.write("kernels/gather/operation.py", GATHER.replace("TYPE", element))
    project.write("kernels/gather/gather.cu", GATHER_SOURCE.replace("TYPE", element))
    return kernelsweep.load("gather", project.folder)
