"""What the Snakefile calls: the keys and receipts of jobs, and a module for each stage.

It may import every package but `cli` and `torch`.
"""
