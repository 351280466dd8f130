"""Serve Kernel Tuner's `tune_kernel` and `run_kernel` with our executor.

`api` takes a call, `kernel` and `arguments` turn it into plans, `bench` runs them and `sweep` and
`measuring` keep the account. `workspace` is the worker's part.
In the workflow, `host` runs a whole script, and `outputs` says when it has to run again.
"""
