"""What reaches the CUDA driver, with the driver replaced by a recorder. Needs NVRTC alone."""

import gc
import weakref

import pytest
from runtime.fake_driver import Array, Driver, install

import kernelsweep
from kernelsweep.runtime import kernel as kernel_module
from kernelsweep.runtime import on_gpu

DECLARATION = """
    import numpy as np
    from kernelsweep import Operation

    op = Operation(sizes={"small": dict(n=64)}, shapes=lambda n: dict(x=(n, 8), y=(n, 8)))
    op.inputs(lambda n: dict(x=np.zeros((n, 8), np.float32)))
    op.reference(y=np.float32)(lambda x: dict(y=x))

    @op.cuda("seen.cu")
    def plain(plan, x, y, n):
        if n % 2:
            plan.zero(y[1:])
        scratch, state = plan.scratch(n, np.float32), plan.state(1, np.int32)
        plan.launch("seen", y, x[2:], scratch, state, plan.tensor_map(x, (1, 8)), n)
"""
SOURCE = """
    struct alignas(64) Map { char bytes[128]; };
    __global__ void seen(float* y, float* x, float* scratch, int* state, Map map, long long n) {}
"""


@pytest.fixture
def driver(monkeypatch, unchecked):
    return install(monkeypatch, Driver(), Array)


@pytest.fixture
def kernel(project, driver):
    project.write("kernels/seen/operation.py", DECLARATION)
    project.write("kernels/seen/seen.cu", SOURCE)
    kernel = kernelsweep.load("seen", project.folder)
    yield kernel
    kernel._calls.clear()  # while the driver is still the fake one


@pytest.mark.parametrize(("n", "bias"), [(100, 0), (101, 0), (101, 1)])
def test_each_call_passes_its_own_addresses(kernel, driver, n, bias):
    driver.map_bias = bias
    for x in [Array((n, 8)) for _ in range(3)]:
        y, start = kernel(x), x.data.ptr
        launch = driver.launches[-1]
        assert (launch.y, launch.x, launch.n) == (y.data.ptr, start + 64, n)
        assert (launch.map, y.shape) == (start + bias, (n, 8))
        assert (y.data.ptr + 32 in driver.zeroed) == n % 2


def test_the_driver_moves_a_tensor_map_when_its_array_is_another(kernel, driver):
    first, second = Array((100, 8)), Array((100, 8))
    for x in (first, first, second, second, first, second, first):
        kernel(x)
        assert driver.launches[-1].map == x.data.ptr
    assert driver.moved == [second.data.ptr, first.data.ptr]


@pytest.mark.parametrize("n", [100, 2**19])
def test_streams_and_graphs_share_no_scratch_or_state(kernel, driver, n):
    places = [(0, None), (7, None), (7, 1), (7, 2)]
    for driver.stream, driver.capture in places * 2:
        kernel(Array((n, 8)))
    first, again = driver.launches[:4], driver.launches[4:]
    assert [each.stream for each in first] == [0, 7, 7, 7]
    assert len({each.scratch for each in first} | {each.state for each in first}) == 8
    assert [each.state for each in first] == [each.state for each in again]
    assert [driver.zeroed.count(each.state) for each in first] == [1] * 4
    assert [each.scratch for each in first[2:]] == [each.scratch for each in again[2:]]


@pytest.mark.parametrize("n", [100, 2**19])
def test_a_graph_holds_memory_and_a_module_only_while_it_lives(kernel, driver, n):
    driver.stream, lanes, loaded = 7, [], []
    for driver.capture in range(1, 7):
        kernel(Array((n, 8)))
        (own,) = on_gpu.gpu(0).capture_of(7).lanes.values()
        lanes += map(weakref.ref, own.values())
        loaded.append(len(driver.loaded))
        if driver.capture > 1:
            driver.destructors[driver.capture]()
    gc.collect()
    assert driver.allocated == {driver.launches[0].state, driver.launches[-1].state}
    assert [bool(lane()) for lane in lanes] == [True, False, False, False, False, True]
    assert loaded[0] < loaded[1] == loaded[-1]


def test_evicting_a_call_never_waits_for_the_gpu_and_its_module_serves_on(
    kernel, driver, monkeypatch
):
    monkeypatch.setattr(kernel_module, "MOST_CALLS", 1)
    kernel(Array((10, 8)))
    loaded = len(driver.loaded)
    for n in range(11, 20):
        kernel(Array((n, 8)))
    gc.collect()
    assert (len(kernel._calls), driver.waits, len(driver.loaded)) == (1, [], loaded)


def test_plans_do_not_share_device_variables(project, driver):
    project.write("kernels/seen/operation.py", DECLARATION)
    project.write(
        "kernels/seen/seen.cu", "__device__ int calls;" + SOURCE.replace("{}", "{++calls;}")
    )
    kernel, loaded = kernelsweep.load("seen", project.folder), []
    for n in (10, 12, 10):
        kernel(Array((n, 8)))
        kernel._calls.clear()
        loaded.append(len(driver.loaded))
    assert loaded[0] < loaded[1] == loaded[2]


def test_no_chooser_is_asked_about_an_empty_result(driver, tmp_path):
    x, w = Array((1, 3, 5, 2), "float16"), Array((137, 9, 5, 2), "float16")
    y = kernelsweep.load("conv2d_fp16", tmp_path)(x, w, Array((1,)), stride=8, padding=1)
    assert (y.shape, driver.launches) == ((1, 0, 1, 137), [])
