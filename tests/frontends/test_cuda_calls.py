"""CUDA through `tune_kernel` and `run_kernel`."""

import inspect
import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from kernelsweep import run_kernel, tune_kernel

pytestmark = pytest.mark.filterwarnings("ignore:.*configurations failed")

N = 100_003
# FAULT: 1 wrong, 2 crashes, 3 writes nothing
SCALE = """
#include <stdint.h>
#include <stdio.h>
#include <math.h>
#include <float.h>
#include <limits.h>
#include <cuda.h>
#include <cuda_runtime.h>
#include <cuda_fp16.h>
static_assert(sizeof(uint64_t) == 8 && INT_MAX > 0 && M_PI < FLT_MAX, "");

__constant__ float factor[2];

template <typename T, int TILE>
__global__ void scale(T *y, const T *x, int32_t n) {
    extern __shared__ float staged[];
    if (FAULT == 2) *(volatile int *)8 = 1;
    #pragma unroll loop_unroll_factor_k
    for (int k = 0; k < TILE; ++k) {
        const int i = (blockIdx.x * TILE + k) * block_size_x + threadIdx.x;
        float &own = staged[16384 + threadIdx.x];
        own = i < n ? x[i] : INFINITY;
        if (i < n && FAULT != 3) y[i] = own * factor[FAULT == 1];
    }
}
"""
CALL = dict(
    grid_div_x=["block_size_x", "tile"],
    cmem_args={"factor": np.array([2, 3], np.float32)},
    smem_args={"size": "4 * (16384 + block_size_x)"},
    compiler_options=["-arch=sm_52", "-O3", "-std=c++11", "-use_fast_math", "-Xcompiler", "-Wall"],
)
CONFIG = {"block_size_x": 128, "tile": 2, "loop_unroll_factor_k": 2, "FAULT": 0}
HOST_CODE = """
#include "kernel.cu"
float host(float *y, float *x, int n) {
    cudaEvent_t begin, end;
    cudaEventCreate(&begin), cudaEventCreate(&end);
    float *copy, milliseconds;
    cudaMalloc(&copy, n * sizeof(float));
    cudaEventRecord(begin);
    cudaMemcpy(copy, x, n * sizeof(float), cudaMemcpyDefault);
    twice<<<grid_size_x, block_size_x>>>(copy, n);
    cudaMemcpy(y, copy, n * sizeof(float), cudaMemcpyDefault);
    cudaEventRecord(end), cudaEventSynchronize(end);
    cudaEventElapsedTime(&milliseconds, begin, end);
    cudaFree(copy), cudaEventDestroy(begin), cudaEventDestroy(end);
    return milliseconds;
}
"""
KERNEL = """__global__ void twice(float *x, int n) {
    const int i = blockIdx.x * block_size_x + threadIdx.x;
    if (i < n) x[i] *= FACTOR;
}
"""
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


@pytest.fixture(autouse=True)
def sources(tmp_path):
    (tmp_path / "host.cu").write_text(HOST_CODE)
    (tmp_path / "kernel.cu").write_text(KERNEL)


def statuses(results):
    return [each.get("kernelsweep_status", "ok") for each in results]


def compiled(name, source, config, lang=None, options=None):
    from kernelsweep.backends.compiler import compile_cached
    from kernelsweep.core.device import COMPILE_TARGETS
    from kernelsweep.frontends.kernel_tuner.operation import ScriptKernel

    call = inspect.signature(tune_kernel).bind(
        name,
        source,
        N,
        [np.zeros(1, np.float32)] * 2 + [N],
        {},
        lang=lang,
        compiler_options=options,
    )
    call.apply_defaults()
    kernel = ScriptKernel(SimpleNamespace(**call.arguments), config)
    return compile_cached(kernel.prepare(config, COMPILE_TARGETS[-1])[1])


def test_a_kernel_written_for_nvcc_compiles_with_nvrtc():
    program = compiled("scale<float, tile>", SCALE, CONFIG, options=CALL["compiler_options"])
    assert len(program.entries["scale<float, 2>"].parameters) == 3


@needs_nvcc
def test_host_code_for_an_old_gpu_compiles():
    config = {"block_size_x": 128, "FACTOR": 2}
    program = compiled("host", ["host.cu", "kernel.cu"], config, "C", ["-arch", "sm_35"])
    assert "_Z4hostPfS_i" in program.entries


@pytest.mark.gpu
def test_templates_constant_and_shared_memory_and_faults():
    from kernel_tuner.observers.register import RegisterObserver

    x = np.linspace(1e-9, 2e-9, N, dtype=np.float32)
    arguments = [np.zeros_like(x), x, N, np.int32(7)]
    out = run_kernel("scale<float, tile>", SCALE, N, arguments, CONFIG, **CALL)
    np.testing.assert_array_equal(out[0], 2 * x)
    space = {name: [value] for name, value in CONFIG.items()} | {"FAULT": [1, 3, 2, 0]}
    checked = dict(answer=[out[0], None, None, None], observers=[RegisterObserver()])
    results, env = tune_kernel("scale<float, tile>", SCALE, N, arguments, space, **CALL, **checked)
    assert statuses(results) == ["wrong", "wrong", "crashed", "ok"]
    assert results[-1]["num_regs"] > 0 and len(results[-1]["times"]) == 7
    assert json.loads(json.dumps(env))["compute_capability"].isdigit()


@pytest.mark.gpu
def test_cupy_arrays_in_place_with_verify():
    import cupy as cp

    x = cp.linspace(1, 2, N, dtype=cp.float32)
    space = {"block_size_x": [256], "FACTOR": [2, 3]}
    out, _ = run_kernel("twice", "kernel.cu", N, [x, N], {"FACTOR": 2}, lang="cupy")
    assert isinstance(out, cp.ndarray) and bool((out == 2 * x).all())
    for verify in (None, lambda answer, outputs, atol: cp.allclose(answer[0], outputs[0])):
        results, _ = tune_kernel(
            "twice", "kernel.cu", N, [x, N], space, answer=[out, None], verify=verify
        )
        assert statuses(results) == ["ok", "wrong"]


@pytest.mark.gpu
@needs_nvcc
def test_host_code_with_host_and_device_arrays():
    import cupy as cp

    x = np.linspace(1, 2, N, dtype=np.float32)
    space = {"block_size_x": [256], "FACTOR": [2, 3]}
    for arguments in ([np.zeros_like(x), x, N], [cp.zeros(N, "f4"), cp.asarray(x), N]):
        call = dict(answer=[2 * x, None, None], lang="C", compiler_options=["-arch=sm_52"])
        results, _ = tune_kernel("host", ["host.cu", "kernel.cu"], N, arguments, space, **call)
        assert statuses(results) == ["ok", "wrong"]


@pytest.mark.gpu
def test_energy_is_read_through_the_nvml_observer():
    from kernel_tuner.observers.nvml import NVMLObserver

    observer = NVMLObserver(["nvml_energy", "temperature"])
    arguments, space = [np.ones(2**24, np.float32), 2**24], {"block_size_x": [256], "FACTOR": [2]}
    (result,), _ = tune_kernel("twice", "kernel.cu", 2**24, arguments, space, observers=[observer])
    assert result["nvml_energy"] > 0 and result["temperature"] > 0
