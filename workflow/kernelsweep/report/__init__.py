"""Tables into pages and plots.

It may import `results` and what lies below it, so it builds on any machine. Only it draws.
"""
