"""A PyTorch problem and its candidates, as KernelBench and GPU MODE write them, as an operation.

A job only reads their text. The problem runs in the reference's process (`model`), the baselines in
the usual worker, and each candidate in a worker of its own (`candidates`).
"""
