"""Serve Kernel Tuner's `tune_kernel` and `run_kernel`: a front end, which neither checks nor times.

`api` takes a call, and `operation` turns its `kernel` and `arguments` into an operation for the
executor. `measuring` runs the sweep and the final, and `account` keeps what Kernel Tuner reports.
In the workflow, `host` runs a whole script.
"""
