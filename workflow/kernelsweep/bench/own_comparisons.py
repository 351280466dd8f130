"""A declaration's own say on outputs: their canonical form, and whether they are right."""

from collections.abc import Mapping

import numpy as np

from kernelsweep.backends.runtime import Operands
from kernelsweep.bench.reference import Reference
from kernelsweep.core.dtypes import copied
from kernelsweep.core.errors import InputError, TrialError, WrongResult, describe
from kernelsweep.core.named_arguments import call, location
from kernelsweep.declaration.catalogue import where_raised
from kernelsweep.declaration.operation import Array, Arrays
from kernelsweep.declaration.problem import Expected


def canonical_answers(
    reference: Reference, inputs: Arrays, expected: dict[str, Expected]
) -> dict[str, Expected]:
    if not reference.problem.operation.canonical_form:
        return expected
    with reference.faults():
        options = [
            _in_form(
                reference, inputs, {n: e.answers[at % len(e.answers)] for n, e in expected.items()}
            )
            for at in range(max(len(each.answers) for each in expected.values()))
        ]
    return {
        name: Expected(each.dtype, [option[name] for option in options])
        for name, each in expected.items()
    }


def put_in_form(reference: Reference, operands: Operands, copy: int) -> None:
    """The outputs in that copy, where they lie."""
    operation = reference.problem.operation
    arrays = {name: region.array(copy) for name, region in operands.items()}
    outputs = {name: arrays[name] for name in operation.outputs}
    try:
        formed = _in_form(reference, arrays, outputs)
    except (InputError, TrialError, MemoryError):
        raise
    except Exception as error:
        raise _refusal(reference, "have no canonical form", error) from error
    for name, array in formed.items():
        reference.runtime.load(operands[name], array, range(copy, copy + 1))


def verify(
    reference: Reference, operands: Operands, copy: int, before: Arrays, answers: Arrays
) -> None:
    """`before` has what the operands that are updated in place held. Raises `WrongResult`."""
    operation = reference.problem.operation
    assert operation.own_comparison
    arrays = {name: _given(reference, region.array(copy)) for name, region in operands.items()}
    available = {
        "expected": {name: _given(reference, array) for name, array in answers.items()},
        "before": {name: _given(reference, array) for name, array in before.items()},
        **reference.values,
        **arrays,
        "xp": reference.xp,
    }
    try:
        with np.errstate(all="ignore"):
            said = call(operation.own_comparison, available)
    except (InputError, TrialError, MemoryError):
        raise
    except Exception as error:
        raise _refusal(reference, "were refused", error) from error
    if said is None or isinstance(said, str):
        place = location(operation.own_comparison)
        raise InputError(f"{place}: return whether the outputs are right: true or false")
    if not reference.xp.all(reference.xp.asarray(said)):
        raise WrongResult(f"the outputs were refused by {operation.own_comparison.__name__}")


def _in_form(reference: Reference, inputs: Arrays, outputs: Arrays) -> Arrays:
    function, xp = reference.problem.operation.canonical_form, reference.xp
    assert function
    arrays = {name: _given(reference, array) for name, array in (inputs | outputs).items()}
    with np.errstate(all="ignore"):
        formed = call(function, {**reference.values, **arrays, "xp": xp})
    shapes = {name: tuple(array.shape) for name, array in outputs.items()}
    if not isinstance(formed, Mapping) or any(
        shapes.get(name) != np.shape(array) for name, array in formed.items()
    ):
        raise InputError(f"{location(function)}: return outputs in a dict, in the shapes {shapes}")
    return {
        name: xp.asarray(formed.get(name, arrays[name]), dtype=array.dtype, order="C")
        for name, array in outputs.items()
    }


def _given(reference: Reference, array: Array) -> Array:
    """A copy, which the function may change, in the library of the reference."""
    return copied(reference.xp, reference.runtime.to_host(array) if reference.xp is np else array)


def _refusal(reference: Reference, words: str, error: Exception) -> WrongResult:
    place = where_raised(error, reference.problem.operation.folder.parent)
    return WrongResult(f"the outputs {words}: {place}: {describe(error)}")
