"""For each language: compile, bind arguments, launch.

It may import `results` and what lies below it. Only it imports CuPy and PyOpenCL.
"""
