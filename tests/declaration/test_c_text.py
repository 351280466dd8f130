"""What is read from a source without a compiler must be beyond doubt."""

import numpy as np
import pytest

from kernelsweep.declaration.c_text import has_variables, overriding_defines, prototype_of
from kernelsweep.declaration.sources import Source


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("/* two\nlines */\n#define BLOCK 256", 3),
        ("#undef BLOCK\n  # define BLOCK 256", 2),
        ("#ifndef K_H\n#define K_H\n#define BLOCK 256\n#endif", 3),
        ("#ifndef kernel_tuner\n#define BLOCK 256\n#endif", 2),
        ("#ifndef BLOCK\n#define BLOCK 256\n#endif", None),
        ("#if !defined(BLOCK)\n#define BLOCK 256\n#endif", None),
        ("#ifdef STANDALONE\n#define BLOCK 256\n#endif", None),
        ("// #define BLOCK 256\n#define BLOCKS 4", None),
    ],
)
def test_a_define_that_cancels_a_parameter_is_found(text, line):
    found = list(overriding_defines(Source("k.cu", "", (("k.h", text),)), ["BLOCK"]))
    assert found == [(f"k.h, line {line}", "BLOCK")] * bool(line)


@pytest.mark.parametrize(
    ("before", "parameter", "dtype", "is_refused"),
    [
        ("", "const float* __restrict__ x", "f8", True),
        ("", "__global double x[]", "f4", True),
        ("", "float *x", "i4", True),
        ("", "const std::int32_t* x", "i8", True),
        ("typedef float real; typedef const real* row;", "row x", "f8", True),
        ("using real = double;", "real* x", "f4", True),
        ("", "float* x", "f4", False),
        ("", "float* x", "c8", False),
        ("", "unsigned* x", "f4", False),
        ("", "unsigned* x", "i4", False),
        ("", "int* x", "u1", False),
        ("", "float4* x", "f8", False),
        ("template <class T>", "T* x", "f8", False),
        ("#define float double\n", "float* x", "f8", False),
        (
            "#if A\ntypedef float real;\n#else\ntypedef double real;\n#endif\n",
            "real* x",
            "f8",
            False,
        ),
    ],
)
def test_a_pointer_that_cannot_hold_a_buffer(before, parameter, dtype, is_refused):
    text = f"{before} void k(int n, /* in, */ {parameter}) {{}} void run() {{ k(1, 0); }}"
    count, declared = prototype_of(Source("k.cu", text), "k").parameters
    assert count.is_pointer is False and declared.cannot_hold(np.dtype(dtype)) == is_refused


@pytest.mark.parametrize(
    "text",
    [
        "void k(float* x) {} void k(double* x) {}",
        "void k(ARGS) {}",
        "void k(\n#if A\nint n\n#endif\n) {}",
    ],
)
def test_a_prototype_in_doubt_is_not_guessed(text):
    assert prototype_of(Source("k.cu", text), "k") is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("__device__ int calls;", True),
        ("__device__ __align__(16) float sums[4] = {0};", True),
        ("__device__ void f() { static unsigned turn = 0; }", True),
        ("__device__ int twice(int x) { return 2 * x; }  // __device__ int calls;", False),
        ("static constexpr int WARP = 32; __device__ const int TABLE[] = {1};", False),
        ("__device__ bool operator==(A a, A b); static __shared__ float tile[32];", False),
    ],
)
def test_variables_that_outlast_a_call_are_noticed(text, expected):
    assert has_variables(Source("kernel.cu", text)) == expected
