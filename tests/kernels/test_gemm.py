"""The half-precision products: their references, and their plans' index arithmetic on the CPU."""

import ctypes
import itertools
import re
import shutil
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from kernels.declared import KERNELS, answers, load
from scipy import signal, special

from kernelsweep import Buffer, TensorMap
from kernelsweep.backends.build import build_for
from kernelsweep.backends.compiler import compile_cached
from kernelsweep.core.device import COMPILE_TARGETS
from kernelsweep.core.named_arguments import call
from kernelsweep.declaration import problem, space
from kernelsweep.declaration.shapes import ShapeInference
from kernelsweep.declaration.sources import source_of

HOPPER = COMPILE_TARGETS[1]
MATRICES = ["gemm_fp16", "gemm_fp16_grad_a", "gemm_fp16_grad_b", "matmul"]
CONVOLUTIONS = ["conv2d_fp16", "conv2d_fp16_grad_input", "conv2d_fp16_grad_weight"]
A, B = [[1.0, 2, 3], [4, 5, -6]], [[1.0, 0], [2, 1], [0, -1]]
ACTIVATIONS = dict(
    IDENTITY=np.asarray,
    RELU=lambda x: np.maximum(x, 0),
    GELU=lambda x: x * special.expit(1.5957691216057308 * (x + 0.044715 * x**3)),
)
LAYER = dict(
    batch=2, height=9, width=6, channels=3, filters=4, window_height=4, window_width=3, stride=2,
    padding=2,
)  # fmt: skip


def test_product_is_scaled_and_then_activated():
    arrays = dict(a=A, b=B, scale=[-2.0])
    assert answers("gemm_fp16", arrays, activation="identity")["c"].tolist() == [
        [-10, 2],
        [-28, -22],
    ]
    assert answers("gemm_fp16", arrays, activation="relu")["c"].tolist() == [[0, 2], [0, 0]]


def test_gradients_are_masked_but_not_activated():
    behind_relu = dict(g=[[-1.0, 7], [7, 2]], result=[[3.0, 0], [0, 1]], scale=[2.0])
    da = answers("gemm_fp16_grad_a", dict(b=B, **behind_relu))["da"]
    db = answers("gemm_fp16_grad_b", dict(a=A, **behind_relu))["db"]
    assert da.tolist() == [[-2, -4, 0], [0, 4, -4]]
    assert db.tolist() == [[-2, 16], [-4, 20], [-6, -24]]


@pytest.mark.parametrize("layout", ["nn", "nt", "tn"])
def test_a_layer_adds_its_bias_before_the_activation(layout):
    a = np.transpose(A).tolist() if layout == "tn" else A
    b = np.transpose(B).tolist() if layout == "nt" else B
    c = answers("matmul", dict(a=a, b=b, bias=[-6.0, 2]), layout=layout, activation="gelu")["c"]
    np.testing.assert_allclose(c, [[-0.158808, 0.841192], [8, 13]], atol=1e-6)


def test_float8_product_scales_rows_and_columns():
    arrays = dict(a=A, b=np.transpose(B).tolist(), sa=[2.0, 1], sb=[1.0, 0.5])
    assert answers("matmul_fp8", arrays)["c"].tolist() == [[10, -1], [14, 5.5]]


def test_scaled_product_spoils_only_what_depends_on_a_nan():
    c = answers("scaled_matmul", dict(a=[[np.nan, 1, 1], A[1]], b=B), activation="relu")["c"]
    assert np.isnan(c[0]).all()
    assert c[1].tolist() == [14, 11]


@pytest.fixture
def layer():
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((2, 9, 6, 3)), rng.standard_normal((4, 4, 3, 3))
    y = answers("conv2d_fp16", dict(x=x, w=w, scale=[0.5]), **LAYER, activation="identity")["y"]
    return x, w, y


def test_convolution_is_a_strided_correlation(layer):
    x, w, y = layer
    padded = np.pad(x[1], [(2, 2), (2, 2), (0, 0)])
    np.testing.assert_allclose(
        y[1, ..., 2], signal.correlate(padded, w[2], "valid")[::2, ::2, 0] / 2
    )


def test_convolution_gradients_are_its_adjoints(layer):
    x, w, y = layer
    g = np.random.default_rng(1).standard_normal(y.shape)
    behind_relu = dict(g=g, result=np.maximum(y, 0), scale=[0.5])
    earlier = np.ones(w.shape, np.float32)
    dx = answers("conv2d_fp16_grad_input", dict(w=w, **behind_relu), **LAYER)["dx"]
    dw = answers("conv2d_fp16_grad_weight", dict(x=x, dw=earlier, **behind_relu), **LAYER)["dw"]
    loss = np.vdot(g, np.maximum(y, 0))
    assert np.vdot(dx, x) == pytest.approx(loss)
    assert np.vdot(dw - earlier, w) == pytest.approx(loss)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    folder = tmp_path_factory.mktemp("host")
    shutil.copytree(KERNELS / "gemm", folder, dirs_exist_ok=True)
    for only_for_the_device in ("element.cuh", "pack.cuh"):
        (folder / only_for_the_device).write_text("")
    source, library = Path(__file__).with_name("gemm_on_host.cpp"), folder / "host.so"
    command = ["g++", "-std=c++17", "-O2", "-shared", "-fPIC", f"-I{folder}", source, "-o", library]
    subprocess.run(command, check=True)
    loaded = ctypes.CDLL(library)
    loaded.runner.restype = ctypes.CFUNCTYPE(None)
    return loaded


def pack(arrays, copy, source, mask, rows, columns):
    kept = arrays[source.name] * (1 if mask is None else arrays[mask.name] > 0)
    padding = copy.shape[-1] - columns
    arrays[copy.name] = np.pad(kept.reshape(rows, columns), [(0, 0), (0, padding)])


def unfold(host, arrays, rows, images, *structs):
    arrays[rows.name] = np.empty(rows.shape)
    structs = [np.frombuffer(each.tobytes(), np.uint8) for each in structs[:2]]
    passed = arrays[rows.name], arrays[images.name], *structs
    host.unfold(*(ctypes.c_void_p(array.ctypes.data) for array in passed), *rows.shape)


def extents(buffer):
    rows, *height, planes, columns = buffer.shape
    return np.array([rows, *(height or [1]), planes, columns], np.uint32)


def run_on_host(host, plan, config, inputs, out):
    """The plan's result, and how many tiles wrote each element."""
    arrays = {name: array.astype(np.float64) for name, array in inputs.items()}
    *packs, product = plan.launches
    for launch in packs:
        (pack if launch.kernel == "pack" else partial(unfold, host))(arrays, *launch.arguments)
    if isinstance(product.arguments[0], TensorMap):
        a_map, b_map, _, _, out_extents, fields, schedule, *finish = product.arguments
        a, b = a_map.buffer, b_map.buffer
    else:
        a, _, b, _, _, out_extents, fields, schedule, *finish = product.arguments
    sums, visits = np.zeros(out.shape), np.zeros(out.shape, np.int32)
    structs = [np.frombuffer(each.tobytes(), np.uint8) for each in (out_extents, fields, schedule)]
    passed = [arrays[a.name], extents(a), arrays[b.name], extents(b), sums, visits, *structs]
    tile = (config[f"B{axis}"] * config.get(f"CLUSTER_{axis}", 1) for axis in "MN")
    run = host.runner(product.kernel.removeprefix("product<")[:-1].encode())
    run(*(ctypes.c_void_p(array.ctypes.data) for array in passed), *tile)
    scale, _, bias = (arrays[each.name] if each else None for each in finish[:3])
    finished = sums * (1 if scale is None else scale) + (0 if bias is None else bias)
    return arrays.get(out.name, 0) + ACTIVATIONS[plan.defines["ACTIVATION"]](finished), visits


def recorded(operation, implementation, case, config):
    inputs = problem.make_inputs(operation, case, 0, np)
    expected = problem.make_reference(operation, case.dimensions, inputs, np)
    buffers = problem.operand_buffers(case, inputs, expected)
    values = {**case.dimensions, **config, "device": HOPPER}
    (out,) = (each for each in buffers if each.name in expected)
    return implementation.record(values, buffers), inputs, out, expected[out.name].answers[0]


def configurations(implementation, case):
    return list(space.configurations(implementation, {**case.dimensions, "device": HOPPER}))


@pytest.mark.parametrize("main_loop", ["mma_sync", "wgmma"])
@pytest.mark.parametrize("name", MATRICES + CONVOLUTIONS)
def test_plans_cover_each_result_once_and_agree_with_the_reference(host, name, main_loop):
    operation = load(name)
    implementation = operation.implementations[main_loop]
    small = [
        case for case in operation.edge_cases() if call(operation.flops, case.dimensions) < 2e8
    ]
    for position, case in enumerate(small):
        admitted = configurations(implementation, case)
        config = admitted[position * len(admitted) // len(small)]
        plan, inputs, out, expected = recorded(operation, implementation, case, config)
        got, visits = run_on_host(host, plan, config, inputs, out)
        assert (visits == 1).all(), (case.label, config)
        np.testing.assert_allclose(got, expected, atol=1e-9, err_msg=f"{case.label} {config}")


@pytest.mark.parametrize("name", [*MATRICES, *CONVOLUTIONS, "matmul_fp8"])
def test_wgmma_is_neither_serialised_nor_spilt(name):
    operation = load(name)
    implementation, case = operation.implementations["wgmma"], operation.edge_cases()[0]
    config = configurations(implementation, case)[0]
    plan, *_ = recorded(operation, implementation, case, config)
    source = source_of(operation, implementation, config)
    log = compile_cached(build_for(implementation, source, config, plan, HOPPER)).log
    assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}
    assert not re.search(r"C75\d\d", log)


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_the_tma_walks_the_windows_that_the_kernel_counts(name):
    operation = load(name)
    implementation = operation.implementations["wgmma"]
    for case in operation.edge_cases():
        config = configurations(implementation, case)[0]
        plan, *_ = recorded(operation, implementation, case, config)
        if "Pointwise" in plan.launches[-1].kernel:
            continue
        a_map, b_map, _, _, _, fields, *_ = plan.launches[-1].arguments
        images = a_map if a_map.corners else b_map
        axes = zip(images.shape[1:3], *images.corners, images.steps[1:3], strict=True)
        walked = [len(range(lower, side + upper, step)) for side, lower, upper, step in axes]
        down, across = np.frombuffer(fields.tobytes(), np.int32)[[0, 3]]
        assert walked == [down, across]


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_every_ring_leaves_room_for_its_chunk_buffers(name):
    operation = load(name)
    implementation, case = operation.implementations["wgmma"], operation.edge_cases()[0]
    plans = [
        recorded(operation, implementation, case, config)[0]
        for config in configurations(implementation, case)
    ]
    assert {plan.defines["CHUNK_BUFFERS"] for plan in plans} == {1, 2}
    assert max(plan.launches[-1].shared for plan in plans) <= HOPPER.shared_bytes


@pytest.mark.parametrize(
    ("shape", "device", "grid", "accesses"),
    [
        (dict(m=8, n=16, k=6400), HOPPER, (1, 1, 8), (8, 8)),
        (dict(m=120, n=84, k=3430), HOPPER, (8, 3, 4), (2, 4)),  # 8 would take two waves
        (dict(m=33, n=31, k=608), HOPPER, (3, 1, 1), (8, 1)),  # too short to split
        (dict(m=8, n=16, k=6400), COMPILE_TARGETS[0], (1, 1, 1), (8, 8)),  # no clusters
    ],
)
def test_sliced_fills_one_wave_with_the_widest_loads_that_rows_allow(shape, device, grid, accesses):
    operation = load("gemm_fp16")
    shapes, config = call(operation.shapes, shape), dict(BM=16, BN=32, WARPS=8, STAGES=2)
    types = dict(a=np.float16, b=np.float16, scale=np.float32, c=np.float32)
    buffers = [Buffer(name, shapes[name], np.dtype(each)) for name, each in types.items()]
    values = {**operation.defaults, **shape, **config, "device": device}
    plan = operation.implementations["sliced"].record(values, buffers)
    (launch,) = plan.launches  # nothing is packed
    assert (launch.grid, (plan.defines["A_ACCESS"], plan.defines["B_ACCESS"])) == (grid, accesses)
    assert launch.cluster == ((1, 1, grid[2]) if grid[2] > 1 else None)


def wgmma_plan(name, shape, **chosen):
    operation = load(name)
    implementation, dimensions = operation.implementations["wgmma"], operation.defaults | shape
    values = {**dimensions, "device": HOPPER}
    allowed = space.configurations(implementation, values)
    config = next(each for each in allowed if chosen.items() <= each.items())
    buffers = ShapeInference(operation).layout().values()
    shapes = call(operation.shapes, dimensions)
    buffers = [replace(each, shape=shapes[each.name]) for each in buffers]
    return implementation.record(values | config, buffers)


@pytest.mark.parametrize(
    ("shape", "blocks"),
    [
        (dict(m=768, n=768, k=8192), 108),  # 36 tiles, in as many shares as one wave holds
        (dict(m=768, n=768, k=128), 36),  # too short to gain
        (dict(m=1280, n=1280, k=8192), 100),  # two shares would take a second wave
    ],
)
def test_tiles_are_split_where_one_wave_gains_by_it(shape, blocks):
    plan = wgmma_plan("matmul", shape, BM=128, BN=128, CLUSTER_M=1, SPLIT_K=16)
    assert plan.launches[-1].grid[0] == blocks


def test_no_box_reaches_past_the_last_row():
    shape = dict(m=335, n=1000, k=512, layout="nt")
    *_, a_edge, b_edge = (
        wgmma_plan("matmul", shape, BM=128, BN=256, CLUSTER_M=2).launches[0].arguments
    )
    assert (a_edge.box[1], b_edge.box[1]) == (335 - 2 * 128, 1000 - 7 * 128)


@pytest.mark.parametrize("name", [*MATRICES, "matmul_fp8"])
def test_the_sizes_that_a_chooser_sees_are_those_of_the_product(name):
    operation, shape = load(name), dict(m=128, n=256, k=4096 * 3)
    implementation = operation.implementations["wgmma"]
    for m, n, k in itertools.permutations(shape.values()):
        own, tile = dict(m=m, n=n, k=k), dict(BM=128, BN=128, CLUSTER_M=1)
        allowed = space.configurations(
            implementation, operation.defaults | own | {"device": HOPPER}
        )
        config = [each for each in allowed if tile.items() <= each.items()][-1]
        values = operation.defaults | own | config | {"device": HOPPER}
        schedule = wgmma_plan(name, own, **config).launches[-1].arguments[6]
        splits = np.frombuffer(schedule.tobytes(), np.int32)[-3]
        assert call(implementation.features, values)["splits"] == splits
