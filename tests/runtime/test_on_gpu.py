"""`kernelsweep.load` on CuPy arrays and PyTorch tensors."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from runtime.examples import declare_gather, uploaded

import kernelsweep
from kernelsweep.core.paths import SHIPPED
from kernelsweep.declaration import catalogue
from kernelsweep.runtime import kernel as kernel_module

pytestmark = pytest.mark.gpu


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("name", catalogue.operation_names(SHIPPED / "kernels"))
def test_every_operation_gives_the_reference_wherever_its_arrays_lie(name, examples, cupy):
    kernel, alive = kernelsweep.load(name), []
    for example in examples(name)[1:3] * 2:
        arguments = uploaded(example)
        arguments |= example.keywords(kernel)
        returned = kernel(**arguments)
        example.check(kernel.choice(**arguments), returned, cupy.asnumpy)
        alive.append((returned, arguments))
        for key in example.inputs:  # a stale address must show
            arguments[key][...] = 0


def test_values_outside_their_domain_give_nan_in_a_graph_too(project, cupy, torch):
    gather = declare_gather(project)
    x, at = cupy.arange(1, 4, dtype=np.float32), cupy.array([2, 0, 1])
    for convert in (cupy.asarray, torch.from_dlpack):
        assert gather(convert(x), convert(at)).tolist() == [3, 1, 2]
        for arrays in ((x, at + 2**40), (x - 1, at)):
            assert np.isnan(gather(*map(convert, arrays)).tolist()).all()
    graph, tensors = torch.cuda.CUDAGraph(), [*map(torch.from_dlpack, (x, at))]
    with torch.cuda.graph(graph):
        y = gather(*tensors)
    for first, expected in ((-1, [np.nan] * 3), (5, [3, 5, 2])):
        tensors[0][0] = first
        graph.replay()
        assert np.array_equal(y.tolist(), expected, equal_nan=True)


def test_values_outside_their_domain_are_refused_if_the_outputs_are_integers(project, cupy, torch):
    gather = declare_gather(project, "int")
    x, at = cupy.arange(1, 4, dtype=np.int32), cupy.array([2, 0, 1])
    assert gather(x, at).tolist() == [3, 1, 2]
    for arrays in ((x, at + 1), map(torch.from_dlpack, (x, at + 1))):
        with pytest.raises(ValueError, match="at holds 3, but must be a whole number from 0 to 2"):
            gather(*arrays)


@pytest.mark.parametrize("name", ["minimum_degree", "dense_to_sparse"])
def test_false_segments_reach_no_other_memory_and_spoil_no_later_call(name, examples, cupy):
    kernel, example = kernelsweep.load(name), examples(name)[2]
    for shift in (2**30, -(2**30)):
        false = uploaded(example) | example.keywords(kernel)
        false["ends"] += shift
        kernel(**false)
    arguments = uploaded(example) | example.keywords(kernel)
    example.check(kernel.choice(**arguments), kernel(**arguments), cupy.asnumpy)


def test_concurrent_streams_and_threads_share_no_scratch(cupy):
    loss, streams = kernelsweep.load("l1_loss"), [cupy.cuda.Stream() for _ in range(4)]

    def losses(number):
        with streams[number % 4]:
            a, b = cupy.full(2**18, number, np.float32), cupy.zeros(2**18, np.float32)
            return {float(each) for each in [loss(a, b) for _ in range(300)]}

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(losses, range(8))) == [{number} for number in range(8)]


def test_a_call_waits_for_the_current_stream(torch):
    add, a = kernelsweep.load("vector_add"), torch.zeros(999, device="cuda")
    add(a, a)
    with torch.cuda.stream(torch.cuda.Stream()):
        add(a, a)
        torch.cuda.synchronize()
        torch.cuda._sleep(10**8)
        a.fill_(2)
        assert add(a, a).tolist() == [4] * 999


@pytest.mark.parametrize("warm", [True, False])
def test_capture_with_pytorch(torch, warm):
    product, side = kernelsweep.load("scaled_matmul"), 1024 + 8 * warm
    a, b = torch.ones(2, side, side, device="cuda")
    if warm:
        product(a, b)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        c = product(a, b)
        mean = kernelsweep.load("l1_loss")(c.view(-1), a.view(-1))
    for value in (2, 4):
        a.fill_(value)
        product(b, b)
        graph.replay()
        assert (c == value * side).all()
        assert mean.item() == pytest.approx(value * (side - 1))


def test_a_cupy_graph_keeps_its_scratch_and_outlives_eviction(cupy, monkeypatch):
    monkeypatch.setattr(kernel_module, "MOST_CALLS", 1)
    product = kernelsweep.load("scaled_matmul")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        a, b, c = cupy.ones((3, 768, 768), np.float32)
        stream.begin_capture()
        product(a, b, c)
        graph = stream.end_capture()
        assert float(product(a[:8], b)[0, 0]) == 768
        cupy.get_default_memory_pool().free_all_blocks()
        bystanders = [cupy.zeros(768 * 768 + 1024, np.float32) for _ in range(8)]
        a.fill(2)
        graph.launch()
        assert (c == 2 * 768).all() and not any(each.any() for each in bystanders)


def test_a_graph_that_is_gone_gives_its_memory_back(cupy):
    product, loss = map(kernelsweep.load, ["scaled_matmul", "l1_loss"])
    graphs, in_use = [], []
    with cupy.cuda.Stream(non_blocking=True) as stream:
        (a, b, c), mean = cupy.ones((3, 768, 768), np.float32), cupy.ones((), np.float32)
        pool = cupy.cuda.runtime.deviceGetMemPool(cupy.cuda.Device().id)
        for value in range(12):
            stream.begin_capture()
            loss(product(a, b, c).ravel(), b.ravel(), mean)
            graphs[1:] = [stream.end_capture()]
            for graph in graphs:
                a.fill(value + 1), c.fill(0), graph.launch()
                assert mean.item() == pytest.approx(768 * (value + 1) - 1)
            gc.collect()
            used = cupy.cuda.runtime.cudaMemPoolAttrUsedMemCurrent
            ours = cupy.cuda.runtime.memPoolGetAttribute(pool, used)
            in_use.append(np.array([ours, cupy.get_default_memory_pool().used_bytes()]))
    # CUDA may report the end of a graph a little late.
    assert (in_use[-1] - in_use[0] <= 4 * (in_use[1] - in_use[0])).all()
    assert (in_use[1] > in_use[0]).all()


def test_eviction_leaves_the_capture_of_another_thread_whole(torch, monkeypatch):
    monkeypatch.setattr(kernel_module, "MOST_CALLS", 1)
    loss, x = kernelsweep.load("l1_loss"), torch.ones(4096, device="cuda")
    zeros, graph, found = torch.zeros_like(x), torch.cuda.CUDAGraph(), []

    def call_at_new_shapes():
        found.extend(loss(x[:n], zeros[:n]) for n in range(1000, 1008))
        gc.collect()

    call_at_new_shapes()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        doubled = 2 * x
        with ThreadPoolExecutor(1) as other:
            other.submit(call_at_new_shapes).result()
    graph.replay()
    assert (doubled == 2).all() and [each.item() for each in found] == pytest.approx([1] * 16)


def test_views_at_any_offset(torch):
    x = torch.arange(4099, device="cuda", dtype=torch.float32)
    for start in (0, 4, 1, 2):
        a, b = x[start : start + 4000], x[:4000]
        assert torch.equal(kernelsweep.load("vector_add")(a, b), a + b)
    with pytest.raises(ValueError, match="must start at a multiple of 16 bytes"):
        kernelsweep.load("prefix_sum")(x.int()[1:])


def test_tensors_in_outputs_sized_by_data_and_on_the_host(torch, examples):
    for name in ("hit_graph", "minimum_degree", "point_in_polygon_host"):
        kernel, example = kernelsweep.load(name), examples(name)[2]
        arguments = example.keywords(kernel)
        for key, array in example.inputs.items():
            tensor = torch.tensor(array)
            on_host = key in example.operation.on_host
            arguments[key] = tensor.pin_memory() if on_host else tensor.cuda()
        choice = kernel.choice(**arguments)
        example.check(choice, kernel(**arguments), lambda tensor: tensor.cpu().numpy())
    with pytest.raises(ValueError, match="points must be in pinned memory"):
        kernel(**arguments | dict(points=example.inputs["points"]))


def test_a_wrong_device_or_library_is_refused(torch, cupy):
    add, a = kernelsweep.load("vector_add"), torch.ones(8, device="cuda")
    add(a, a)
    for b, message in (
        (a.cpu(), "b is on the CPU, but a is on GPU 0"),
        (np.ones(8, np.float32), "b is on the CPU"),
        (cupy.ones(8, np.float32), "different libraries"),
        (a.bfloat16(), "bfloat16"),
        (a.repeat(2)[::2], "contiguous"),
    ):
        with pytest.raises(ValueError, match=message):
            add(a, b)


def test_a_new_shape_is_tuned_on_its_first_use(cupy, tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELSWEEP_CACHE", str(tmp_path / "cache"))
    gemm = kernelsweep.load("gemm_fp16", tmp_path, tune=True)
    a, b = cupy.ones((2, 264, 264), np.float16)
    scale = cupy.ones(1, np.float32)
    assert (gemm(a, b, scale) == 264).all()
    assert gemm.choice(a, b, scale).origin == "tuned"
