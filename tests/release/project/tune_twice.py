"""A Kernel Tuner script that doubles a vector in C."""

import numpy as np
from kernel_tuner import tune_kernel

source = """
float twice(float *y, const float *x, int n) {
    for (int first = 0; first < n; first += chunk)
        for (int i = first; i < first + chunk && i < n; ++i) y[i] = 2 * x[i];
    return 0;
}"""
x = np.random.rand(1024).astype(np.float32)
arguments, answer = [np.zeros_like(x), x, np.int32(x.size)], [2 * x, None, None]
tune_kernel("twice", source, x.size, arguments, {"chunk": [16, 64]}, answer=answer, lang="C")
