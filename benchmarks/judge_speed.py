"""Judge many `load_inline` candidates, against building and running them one after another.

    python benchmarks/judge_speed.py FOLDER [CANDIDATES]

All caches start empty. The candidates are CUDA where PyTorch has a GPU, and else C++. Last, a plain
PyTorch candidate is judged twice, for the time of a warm command.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import torch

PROBLEM = """
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return 2 * x

def get_inputs():
    return [torch.randn(2**20)]

def get_init_inputs():
    return []
"""
CANDIDATE = """
import torch
from torch.utils.cpp_extension import load_inline

built = load_inline({name!r}, {cpp!r}, {cuda!r}, functions="twice")

class ModelNew(torch.nn.Module):
    def forward(self, x):
        return built.twice(x)
"""
IN_CUDA = """
__global__ void add(float* y, const float* x, long n) {
    const long i = blockIdx.x * static_cast<long>(BLOCK) + threadIdx.x;
    if (i < n) y[i] = x[i] + x[i];
}
torch::Tensor twice(torch::Tensor x) {
    auto y = torch::empty_like(x);
    const long n = x.numel();
    add<<<(n + BLOCK - 1) / BLOCK, BLOCK>>>(y.data_ptr<float>(), x.data_ptr<float>(), n);
    return y;
}
"""
IN_CPP = """
torch::Tensor twice(torch::Tensor x) {
    auto y = torch::empty_like(x);
    float *to = y.data_ptr<float>(), *from = x.data_ptr<float>();
    for (long start = 0, n = x.numel(); start < n; start += BLOCK)
        for (long i = start; i < std::min(start + BLOCK, n); i++) to[i] = from[i] + from[i];
    return y;
}
"""
# The least that a harness does: build, compare once, and call a hundred times.
BY_HAND = """
import runpy, sys, torch
problem, candidate = map(runpy.run_path, sys.argv[1:])
(x,) = problem["get_inputs"]()
x, model = x.cuda() if torch.cuda.is_available() else x, candidate["ModelNew"]()
torch.testing.assert_close(model(x), problem["Model"]()(x))
for _ in range(100):
    y = model(x)
y.cpu()
"""
CACHES = (
    *("KERNELSWEEP_CACHE", "TORCH_EXTENSIONS_DIR", "TORCHINDUCTOR_CACHE_DIR"),
    *("TRITON_CACHE_DIR", "CUPY_CACHE_DIR"),
)


def write_candidate(folder: Path, number: int) -> str:
    name, block = f"candidate_{number}", f"#define BLOCK {32 * (number % 32 + 1)}\n"
    sources: dict[str, str | None] = dict(cpp=block + IN_CPP, cuda=None)
    if torch.cuda.is_available():
        sources = dict(cpp="torch::Tensor twice(torch::Tensor x);", cuda=block + IN_CUDA)
    (folder / f"{name}.py").write_text(CANDIDATE.format(name=name, **sources))
    return f"{name}.py"


def seconds(folder: Path, *arguments: str) -> float:
    caches = {name: str(folder / "caches" / name) for name in CACHES}
    begun = time.monotonic()
    subprocess.run([sys.executable, *arguments], cwd=folder, env=os.environ | caches, check=True)
    return time.monotonic() - begun


def main(root: str, count: str = "16") -> None:
    folder = Path(root).absolute()
    folder.mkdir(parents=True)
    (folder / "problem.py").write_text(PROBLEM)
    (folder / "plain.py").write_text(PROBLEM.replace("Model", "ModelNew"))
    files = [write_candidate(folder, number) for number in range(int(count))]
    judge = "-Pm", "kernelsweep", "judge", "problem.py"
    ours = seconds(folder, *judge, *files)
    serial = sum(seconds(folder, "-c", BY_HAND, "problem.py", file) for file in files)
    _, warm = (seconds(folder, *judge, "plain.py") for _ in range(2))
    print(f"{count} candidates: {ours:.0f} s; in turn {serial:.0f} s; {serial / ours:.1f}x")
    print(f"A plain candidate, warm: {warm:.1f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
