from functools import partial

import numpy as np
import pytest

import kernelsweep
from kernelsweep.declaration.problem import make_reference
from kernelsweep.runtime import libraries


@pytest.fixture(autouse=True)
def seeded():
    pytest.importorskip("torch").manual_seed(0)


@pytest.fixture
def references_on_the_cpu(device, monkeypatch):
    """The losses have C implementations, but the layers' kernels need a GPU. Without one, their
    references stand in, and all around them is tested: scaling, bias, padding and the calls."""

    import torch

    def by_reference(name, *positional, **named):
        kernel = kernelsweep.load(name)
        operation, keywords = (
            kernel._operation,
            {n: named[n] for n in named.keys() & kernel._dimensions},
        )
        tensors = kernel.matcher.by_name(positional, named, keywords)
        given = {n: libraries.describe_array(n, each) for n, each in tensors.items()}
        match = kernel.matcher.match(given, keywords)
        inputs = {n: tensors[n].detach().numpy() for n in match.layout.inputs}
        ((output, expected),) = make_reference(operation, match.dimensions, inputs, np).items()
        match.buffers({}, None, None)  # checks every shape
        with np.errstate(over="ignore"):
            answer = torch.from_numpy(expected.answers[0].astype(expected.dtype))
        return tensors[output].copy_(answer) if output in tensors else answer

    if device == "cpu":
        monkeypatch.setattr(
            "kernelsweep.torch.layers.kernel", lambda name: partial(by_reference, name)
        )
