"""The settings of a run, its devices, and what they change in a declaration.

It may import `declaration` and `core`.
"""
