"""The inference of shapes, which `load` and input files share."""

import numpy as np
import pytest

from kernelsweep.config.overrides import chosen_files, require_fit, size_of_files
from kernelsweep.core.errors import InputError
from kernelsweep.declaration import catalogue

DECLARATION = """
    import numpy as np
    from kernelsweep import Operation

    op = Operation(
        sizes={"one": dict(h=64, w=64)},
        edge_sizes=[dict(h=1, w=3), dict(h=5, w=2, masked=True)],
        defaults=dict(halo=2, masked=False),
    )

    @op.inputs
    def inputs(h, w, halo, masked):
        mask = dict(mask=np.ones(w, np.int8)) if masked else {}
        return dict(x=np.ones((h + halo, 2 * w), np.float32), **mask)

    @op.reference(y=np.float32)
    def reference(x):
        raise NotImplementedError("files are fitted without it")
"""


@pytest.fixture
def operation(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    return catalogue.load(project.write("kernels/op/operation.py", DECLARATION).parent)


def test_a_file_gives_the_counts_that_its_axes_follow(operation):
    np.save("x.npy", np.ones((9, 10)))
    assert size_of_files(operation, "x.npy") == {"x": dict(h=7, w=5, halo=2, masked=False)}


def test_a_file_may_replace_an_input_that_only_an_option_brings(operation):
    np.save("mask.npy", np.ones(4, np.int8))
    files = chosen_files(operation, {"mask": "mask.npy"}, "mine")
    require_fit(operation, "mine", dict(h=1, w=4, masked=True), files)
    with pytest.raises(InputError, match="so w=4, but the size mine has w=5"):
        require_fit(operation, "mine", dict(h=1, w=5, masked=True), files)
    with pytest.raises(InputError, match="unknown input 'mask'"):
        require_fit(operation, "mine", dict(h=1, w=4), files)


def test_inputs_that_cannot_be_made_are_reported_with_their_line(project):
    path = project.write("kernels/op/operation.py", DECLARATION.replace("2 * w", "w / 0"))
    np.save(project.folder / "x.npy", np.ones((9, 10)))
    with pytest.raises(InputError, match=r"operation\.py, line 14: ZeroDivisionError"):
        size_of_files(catalogue.load(path.parent), str(project.folder / "x.npy"))
