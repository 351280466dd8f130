import numpy as np

from kernelsweep import run_kernel, tune_kernel

source = """
#include <omp.h>
float twice(float *y, const float *x, int n) {
    const double begun = omp_get_wtime();
    #pragma omp parallel for num_threads(threads)
    for (int i = 0; i < n; ++i) y[i] = 2 * x[i];
    return (omp_get_wtime() - begun) * 1e3;
}"""
x = np.random.rand(2**20).astype(np.float32)
arguments, answer = [np.zeros_like(x), x, x.size], [2 * x, None, None]
results, env = tune_kernel("twice", source, x.size, arguments, {"threads": [1, 2]}, answer=answer)
print(env["best_config"]["threads"])
y, *_ = run_kernel("twice", source, x.size, arguments, {"threads": 1}, timeout=60)
print(np.array_equal(y, 2 * x))
