"""A small project whose kernels note each trial, to see what a run measures."""

import os
import re
import shutil
from collections import Counter

from projects import ROOT, Project

OPERATION = "kernels/scale/operation.py"
DECLARATION = '''
    """Scales a vector."""

    import numpy as np
    from kernelsweep import Operation

    from ..shared import factor

    op = Operation(
        sizes={"one": dict(n=2**12)}, smoke_sizes={"tiny": dict(n=64)}, edge_sizes=[dict(n=3)]
    )

    @op.inputs
    def inputs(rng, n):
        return dict(x=rng.random(n, np.float32))

    @op.reference(y=np.float32)
    def reference(x):
        return dict(y=factor() * x)

    @op.c("first.c", tune=dict(UNROLL=[1, 2]), limit=1e-6)
    def first(plan, y, x, n):
        plan.launch("twice", y, x, n)  # a comment

    @op.c("second.c")
    def second(plan, y, x, n):
        plan.launch("twice", y, x, n)

    @op.baseline
    def library(x, y):
        np.add(x, x, out=y)
'''
SHARED = """
    from pathlib import Path
    from kernelsweep.bench import timing

    timing.FINAL["cpu"] = timing.SWEEP["cpu"]  # these tests count measurements, and read no time

    def factor():
        from .late import ONE

        return ONE * float((Path(__file__).parent / "factor.dat").read_text())
"""
KERNEL = """
    #include <stdio.h>
    void twice(float* y, float* x, long n) {
        static int calls;  // UNROLL
        if (!calls++) { FILE* log = fopen("calls", "a"); fputs(".", log); fclose(log); }
        for (long i = 0; i < n; ++i) y[i] = 2 * x[i];
    }
"""
COMPILER = '#!/bin/sh\n[ "$1" = --version ] && echo version 1 || exec gcc "$@"\n'


class Scaling(Project):
    def lay_out(self):
        self.write(OPERATION, DECLARATION)
        self.write("kernels/shared.py", SHARED)
        self.write("kernels/late.py", "ONE = 1\n")
        self.write("kernels/factor.dat", "2")
        self.write("kernels/scale/first.c", f'    #include "outer.h"\n{KERNEL}')
        self.write("kernels/scale/second.c", KERNEL)
        self.write("kernels/include/outer.h", '#include "inner.h"\n')
        self.write("kernels/include/inner.h", "#define UNUSED 1\n")
        self.write("config/config.yaml", "seed: 0\nc_compiler: cc-under-test\n")
        self.write("bin/cc-under-test", COMPILER).chmod(0o755)
        return self

    def command(self, *arguments, status=0, env=None):
        path = {"PATH": f"{self.folder / 'bin'}:{os.environ['PATH']}"}
        return super().command(*arguments, status=status, env=path | (env or {}))

    def planned(self, *arguments, **config):
        said = self.run("-np", *(arguments or ["tables"]), **config)
        commands = re.findall(r"-Pm kernelsweep\S+ --run=\S+ (.*)", said)
        jobs = (re.sub(r" --implementation=", " ", command).split() for command in commands)
        return {" ".join(word for word in job if word[0] != "-") for job in jobs} - {"verdict"}

    def calls(self):
        """Grows whenever a worker runs a kernel."""
        return (self.folder / "calls").stat().st_size

    def measurements(self):
        """Each stored one, with its content."""
        files = (self.folder / "results").glob("*/**/*-*/0*.json")
        return {path: path.read_bytes() for path in files if "inputs-" not in path.parent.name}

    def kinds_since(self, before):
        new = self.measurements().keys() - before.keys()
        return Counter(path.parent.name.rpartition("-")[0] for path in new)

    def copy_to(self, folder):
        """In another place, without the files' times and without Snakemake's own records."""
        leave = shutil.ignore_patterns(".snakemake")
        shutil.copytree(self.folder, folder, ignore=leave, copy_function=shutil.copy)
        return type(self)(folder)

    def with_own_package(self):
        """The environment in which the project runs a copy of the package."""
        for name in ("workflow", "profiles"):
            shutil.copytree(ROOT / name, self.folder / "package" / name)
        shutil.copy(ROOT / "Snakefile", self.folder / "package")
        return {"PYTHONPATH": str(self.folder / "package/workflow")}
