"""The store, the tables and their history; winners, comparisons, import and export.

It may import `config` and what lies below it.
"""
