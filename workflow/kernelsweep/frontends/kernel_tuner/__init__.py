"""Serve Kernel Tuner's `tune_kernel` and `run_kernel`: a front end, which neither checks nor times.

`api` takes a call, and `operation` hands its kernel to the executor with the `arguments`.
`measuring` runs the sweep and the final; `account` keeps the results.
In the workflow, `host` runs a whole script.
"""
