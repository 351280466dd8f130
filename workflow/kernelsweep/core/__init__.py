"""The values that are passed around, and the plumbing for files.

It imports no other package of ours.
"""
