"""What a user writes: an operation with its plans, spaces, sources and metrics; and loading it.

It may import `core`, and touches no GPU.
"""
