"""The executor: it compiles, checks and times every kernel and baseline.

`executor` runs in the job and `session` in a worker process, which a kernel may crash or hang.
"""
