"""The executor and its worker, which check, time and observe every kernel and baseline.

`executor` runs in the caller's process, and `session` in a worker that a kernel may crash or hang.
It may import `backends` and what lies below it.
"""
