"""Sources and options as libraries have them."""

import shutil

import pytest

from kernelsweep.backends import nvcc
from kernelsweep.backends.build import Build
from kernelsweep.backends.compiler import compile_cached
from kernelsweep.core.errors import Unavailable
from kernelsweep.declaration.sources import Source

WHOLE = """
#include <stdio.h>
#include <vector>
template <int N> __global__ void fill(float* y) { *y = N; }
__global__ void twice(float* y, int n) { y[n] *= 2; }
int main() { std::vector<float> x(8); twice<<<1, 1>>>(x.data(), 0); printf("done"); }
"""


def cuda(text, **options):
    flags = ("-lineinfo", "-std=c++20")
    return compile_cached(
        Build("cuda", Source("k.cu", text), flags=flags, **{"arch": "sm_90a"} | options)
    )


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_a_file_with_host_code_compiles_unchanged():
    entries = cuda(WHOLE, templates=("fill<3>",)).entries
    assert [len(entries[name].parameters) for name in ("twice", "fill<3>")] == [2, 1]


def test_without_nvcc_it_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(nvcc, "version", str)
    with pytest.raises(Unavailable, match="install the CUDA toolkit"):
        cuda(WHOLE)


def test_the_users_options_win_and_comments_do_not_change_the_code(monkeypatch):
    text = "static_assert(__cplusplus > 201703L); __global__ void k(int* y) { *y = %d; }"
    plain, commented, other = cuda(text % 1), cuda("// a\n\n" + text % 1), cuda(text % 2)
    assert plain.code == commented.code != other.code
    monkeypatch.setenv("CC", "gcc -O0")
    unoptimised = Source("k.c", "#ifndef __OPTIMIZE__\nvoid k(void) {}\n#endif")
    assert "k" in compile_cached(Build("c", unoptimised)).entries


def test_an_architecture_that_nvrtc_lacks_is_skipped():
    with pytest.raises(Unavailable, match="does not know sm_990a"):
        cuda("__global__ void k() {}", arch="sm_990a")


@pytest.mark.parametrize(("header", "is_for_nvcc"), [("cub/cub.cuh", True), ("cuda_fp16.h", False)])
def test_a_library_that_includes_the_hosts_headers_may_go_to_nvcc(header, is_for_nvcc):
    assert nvcc.has_host_code(Source("k.cu", f"#include <{header}>\n")) == is_for_nvcc
