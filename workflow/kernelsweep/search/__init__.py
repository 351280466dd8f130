"""Which configurations to try: strategies, budgets and objectives.

It may import `bench` and what lies below it. Only it and the front end import Kernel Tuner.
"""
