"""What the operations of the catalogue share: their sizes, and kernels listed by their source."""

import re
from pathlib import Path

import numpy as np

from kernelsweep import Operation

ENTRY = re.compile(r"^// (.*)\n(C_|CUDA_|)ENTRY\((\w+)\)", re.MULTILINE)


def entries_in(folder, language):
    """Each kernel's name, with the words that must name its fault."""
    text = (Path(folder) / "kernels.c").read_text()
    wanted = ("", f"{language.upper()}_")
    return {name: words for words, only, name in ENTRY.findall(text) if only in wanted}


def operation(file, rows=48, columns=200, **options):
    op = Operation(
        sizes={"timed": dict(rows=rows, columns=columns)},
        edge_sizes=[dict(rows=5, columns=37)],
        **options,
    )

    def launch(plan, rows, columns, NAME, **values):
        operands = [values[name] for name in (*op.outputs, "x", "w") if name in values]
        scratch = plan.scratch(rows * columns, np.float32)
        plan.launch(NAME, *operands, scratch, rows, columns, grid=16, block=128)

    for language in ("c", "cuda"):
        space = dict(NAME=list(entries_in(Path(file).parent, language)), FAULTY=[0, 1])

        launch.__name__ = language
        op.implementation(language, "kernels.c", tune=space)(launch)
    return op


def normal(deviation=1):
    return lambda rng, rows, columns: dict(
        x=deviation * rng.standard_normal((rows, columns), np.float32)
    )


def uniform(rng, rows, columns):
    return dict(x=rng.random((rows, columns), np.float32))
