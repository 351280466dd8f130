"""A CPU build lacks the private functions that `load` uses, but has the code that calls them."""

from pathlib import Path

import pytest

torch = pytest.importorskip("torch")


@pytest.mark.parametrize(
    ("file", "use"),
    [
        ("_inductor/codegen/wrapper.py", "= torch._C._dynamo.guards._empty_strided_cuda"),
        ("_inductor/codegen/cuda/device_op_overrides.py", "import _cuda_getCurrentRawStream"),
        ("cuda/__init__.py", "return torch._C._cuda_getDevice()"),
    ],
)
def test_pytorch_still_relies_on_the_function(file, use):
    assert use in (Path(torch.__file__).parent / file).read_text()
