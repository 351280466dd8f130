"""An operation in, records out: the sweep, the edge checks and the final, one size at a time.

It may import `search` and what lies below it. It knows no job and no result file.
"""
