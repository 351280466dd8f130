"""Domains on a GPU, with a driver that runs each thread of a launch on the host."""

import ctypes
import itertools
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from runtime.examples import GATHER_SOURCE, declare_gather
from runtime.fake_driver import Driver, install

import kernelsweep
from kernelsweep.declaration.domains import domain_of
from kernelsweep.runtime import domain_guard, on_gpu

DOUBLING = """
    import numpy as np
    from kernelsweep import Operation

    op = Operation(sizes={"one": dict(n=8)}, shapes=lambda n: dict(x=(n,)), domains=dict(x=(0, 9)))
    op.inputs(lambda rng, n: dict(x=rng.random(n)))
    op.reference(x=np.float64)(lambda x: dict(x=2 * x))

    @op.cuda("twice.cu")
    def plain(plan, x, n):
        plan.launch("twice", x, grid=n)
"""
TWICE = 'extern "C" __global__ void twice(double* x) { x[blockIdx.x] *= 2; }'
ON_THE_HOST = """
#define __global__
#define __device__
struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;
extern "C" void become(unsigned thread, unsigned block, unsigned threads, unsigned blocks) {
    threadIdx.x = thread, blockIdx.x = block, blockDim.x = threads, gridDim.x = blocks;
}
"""
INSTANCES = "void* instances[] = {(void*)admit<unsigned>, (void*)admit<u64>};"
ARGUMENTS = {b"admit": 8, b"spoil": 3, b"gather": 3, b"twice": 1}


class HostArray:
    alive = []  # noqa: RUF012, as a launch would outlive its scratch on a GPU

    def __init__(self, shape, dtype, skew=0):
        memory = np.full(np.prod(shape) * np.dtype(dtype).itemsize + 1024, 0x55, np.uint8)
        self.values = np.ndarray(shape, dtype, memory, -memory.ctypes.data % 512 + skew)
        self.shape, self.dtype, self.strides = shape, self.values.dtype, ()
        self.flags, self.get = self.values.flags, self.values.copy
        self.data = SimpleNamespace(ptr=self.values.ctypes.data, device_id=0)
        self.alive.append(self)


def array(values, dtype, skew=0):
    made = HostArray((len(values),), dtype, skew)
    made.values[:] = values
    return made


class RunningDriver(Driver):
    def __init__(self, library):
        super().__init__()
        self.library = library

    def cuModuleGetFunction(self, module, symbol):
        return symbol

    def cuMemsetD8Async(self, address, byte, count, stream):
        ctypes.memset(address, byte, count)

    def cuLaunchKernelEx(self, config, symbol, arguments, extra):
        (count,) = (count for name, count in ARGUMENTS.items() if name in symbol)
        slots = (ctypes.POINTER(ctypes.c_uint64) * count).from_address(arguments)
        self.launches.append([slot[0] for slot in slots])
        for place in itertools.product(range(config.blockDimX), range(config.gridDimX)):
            self.library.become(*place, config.blockDimX, config.gridDimX)
            self.library[symbol.decode()](*map(ctypes.c_uint64, self.launches[-1]))


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    guard = Path(domain_guard.__file__).with_suffix(".cu").read_text()
    text = "\n".join([ON_THE_HOST, guard, INSTANCES, GATHER_SOURCE.replace("TYPE", "float"), TWICE])
    path = tmp_path_factory.mktemp("guard") / "kernels.so"
    command = ["g++", "-shared", "-fPIC", "-x", "c++", "-", "-o", path]
    subprocess.run(command, input=text, text=True, check=True)
    return ctypes.CDLL(str(path))


@pytest.fixture
def driver(monkeypatch, unchecked, library):
    return install(monkeypatch, RunningDriver(library), HostArray)


@pytest.mark.parametrize(
    ("x", "at"),
    [
        ([1, 0, 3], [2, 0, 1]),
        ([1, np.inf, 3], [2, 0, 1]),
        ([1, 2, 3], [2, 0, 3]),
        ([1], [-(2**40)]),
    ],
)
def test_a_stray_value_gives_nan_without_a_wait_and_spoils_no_other_call(project, driver, x, at):
    gather, given = declare_gather(project), (array(x, np.float32), array(at, np.int64))
    assert np.isnan(gather(*given).values).all()
    assert [each.values.tolist() for each in given] == [x, at]
    good = np.arange(1, len(x) + 1)
    returned = gather(array(good, np.float32), array(good[::-1] - 1, np.int64))
    assert (returned.values.tolist(), driver.waits) == (good[::-1].tolist(), [])


def test_every_element_is_tested_and_a_copy_is_aligned_as_its_original(
    project, driver, monkeypatch
):
    monkeypatch.setattr(domain_guard, "BLOCK", 2)
    monkeypatch.setattr(domain_guard, "BLOCKS_PER_MULTIPROCESSOR", 1)
    gather, x = declare_gather(project), array(np.arange(1, 1001), np.float32, skew=4)
    at = array(range(1000), np.int64)
    assert np.array_equal(gather(x, at).values, x.values)
    assert driver.launches[-2][1] % 512 == 4
    x.values[-1] = -1
    assert np.isnan(gather(x, at).values).all()


def test_an_operand_in_place_is_tested_before_the_kernel_changes_it(project, driver):
    project.write("kernels/twice/operation.py", DOUBLING)
    project.write("kernels/twice/twice.cu", TWICE)
    twice, x = kernelsweep.load("twice", project.folder), array([1, 9], np.float64)
    assert twice(x).values.tolist() == [2, 18]
    assert np.isnan(twice(x).values).all()


def test_a_graph_keeps_the_copies(project, driver):
    driver.stream, driver.capture = 7, 1
    y = declare_gather(project)(array([1, 2], np.float32), array([1, 0], np.int64))
    (kept,) = on_gpu.gpu(0).capture_of(7).kept
    assert 0 < driver.launches[-2][1] - kept.data.ptr < kept.values.nbytes
    assert y.values.tolist() == [2, 1]


def test_integer_outputs_cannot_say_nan_so_the_call_is_refused(project, driver):
    gather, given = declare_gather(project, "int"), (array([0], np.int32), array([0], np.int64))
    with pytest.raises(ValueError, match="x holds 0, but must be positive"):
        gather(*given)
    driver.stream, driver.capture = 7, 1
    with pytest.raises(ValueError, match="values in x cannot be tested in a capture"):
        gather(*given)
    assert not driver.launches


@pytest.mark.parametrize(
    "dtype", ["int8", "uint8", "int16", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
)
def test_bit_patterns_are_exactly_the_values_of_a_domain(dtype):
    dtype = np.dtype(dtype)
    patterns = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}")
    pairs = [(0, 0.1), (-2.5, 7), (-9, -3), (3, 3), (0.3, np.inf), (-1e9, 1e9), (100, 300)]
    indices = [range(5), range(-3, 999)] if dtype.kind in "iu" else []
    for stated in ["finite", "positive", "nonnegative", "signs", *pairs, *indices]:
        domain, inside = domain_of(stated, {}), np.zeros(len(patterns), bool)
        for first, last in domain.bit_patterns(dtype):
            inside[first : last + 1] = True
        with np.errstate(all="ignore"):
            assert np.array_equal(inside, domain.holds(patterns.view(dtype))), stated


@pytest.mark.parametrize(("stated", "dtype"), [(range(4), "f4"), ("finite", "c8")])
def test_what_ranges_cannot_describe_has_no_bit_patterns(stated, dtype):
    assert domain_of(stated, {}).bit_patterns(np.dtype(dtype)) == []
