import numpy as np
import pytest

from kernelsweep.core.libraries import as_numpy, as_tensor
from kernelsweep.declaration.problem import make_reference
from kernelsweep.runtime import libraries
from kernelsweep.runtime.kernel import LoadedOperation


@pytest.fixture(autouse=True)
def seeded():
    pytest.importorskip("torch").manual_seed(0)


@pytest.fixture
def references_on_the_cpu(device, monkeypatch):
    """The losses have C implementations, but the layers' kernels need a GPU. Without one, their
    references stand in, and all around them is tested: scaling, bias, padding and the calls."""
    for_real = LoadedOperation.__call__

    def by_reference(kernel, *positional, **named):
        operation = kernel._operation
        if operation.implementations_on("cpu"):
            return for_real(kernel, *positional, **named)
        keywords = {n: named[n] for n in named.keys() & kernel._dimensions}
        tensors = kernel.matcher.by_name(positional, named, keywords)
        given = {n: libraries.describe_array(n, each) for n, each in tensors.items()}
        match = kernel.matcher.match(given, keywords)
        inputs = {n: as_numpy(tensors[n].detach()) for n in match.layout.inputs}
        answers, buffers = [], match.buffers({}, None, None)
        for output, expected in make_reference(operation, match.dimensions, inputs, np).items():
            assert buffers[output].dtype == expected.dtype  # and every shape
            with np.errstate(over="ignore"):
                answer = as_tensor(expected.answers[0].astype(expected.dtype))
            answers.append(tensors[output].copy_(answer) if output in tensors else answer)
        return answers[0] if len(answers) == 1 else answers

    if device == "cpu":
        monkeypatch.setattr(LoadedOperation, "__call__", by_reference)
