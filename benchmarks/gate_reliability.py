"""Count how often `compare --against` raises a false alarm, and how often it catches a slowdown.

    python benchmarks/gate_reliability.py FOLDER [cpu|gpu] [COMPARISONS] [dead|slower]

One edit adds a statement that never runs, and the other makes the kernel's loop longer. On the
CPU, as many processes as there are cores work and pause at random meanwhile.
"""

import multiprocessing
import os
import random
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np

SLOWDOWN = {"cpu": 0.15, "gpu": 0.05}
ELEMENTS = {"cpu": 1 << 10, "gpu": 1 << 22}
STEPS = 1000

DECLARATION = """
import numpy as np
from kernelsweep import Operation

op = Operation(sizes={{"one": dict(n={elements})}}, domains=dict(x="finite"))
op.inputs(lambda rng, n: dict(x=rng.uniform(1, 2, n).astype(np.float32)))
op.reference(y=np.float32)(lambda x: dict(y=x))

@op.c("settle.c", tune=dict(UNROLL=[1, 2]))
def on_cpu(plan, y, x, n):
    plan.launch("settle", y, x, n)

@op.cuda("settle.cu", tune=dict(BLOCK=[128, 256]))
def on_gpu(plan, y, x, n, BLOCK):
    plan.launch("settle", y, x, n, grid=-(-n // BLOCK), block=BLOCK)
"""
# The loop converges long before its last step, so more steps change the time and not the answer.
# On the CPU it starts from the last element's value: all is one chain, as long as its steps.
BODY = """
    for (int step = 0; step < STEPS; step++) value = 0.5f * value + x[i];
    y[i] = 0.5f * value;
"""
SOURCES = {
    "settle.c": f"""
        void settle(float* y, const float* x, long n) {{
          DEAD
          float value = 0;
          for (long i = 0; i < n; i++) {{ {BODY} }}
        }}""",
    "settle.cu": f"""
        extern "C" __global__ void settle(float* y, const float* x, long n) {{
          DEAD
          float value = 0;
          long i = blockIdx.x * (long)BLOCK + threadIdx.x;
          if (i < n) {{ {BODY} }}
        }}""",
}


def write_kernels(folder: Path, steps: int = STEPS, dead: str = "") -> None:
    for name, text in SOURCES.items():
        (folder / name).write_text(text.replace("STEPS", str(steps)).replace("DEAD", dead))


def commit_project(project: Path, device: str) -> Path:
    folder = project / "kernels/settle"
    folder.mkdir(parents=True)
    (folder / "operation.py").write_text(DECLARATION.format(elements=ELEMENTS[device]))
    write_kernels(folder)
    author = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
    for words in (["init"], ["add", "."], [*author, "commit", "-m", "Add the kernels"]):
        subprocess.run(["git", *words], cwd=project, check=True, capture_output=True)
    return folder


def compare(project: Path, device: str) -> tuple[str, float]:
    """The verdict, and the change in percent."""
    command = [sys.executable, "-Pm", "kernelsweep", "compare", "--against", "HEAD"]
    command += ["--config", f"devices={device}"]
    done = subprocess.run(command, cwd=project, check=False, capture_output=True, text=True)
    found = re.search(r"^(\w+) +settle .*? ([-+−]?[\d.]+)%", done.stdout, re.MULTILINE)
    if not found or "identical code" in done.stdout:
        raise SystemExit(f"Nothing was timed:\n{done.stdout}{done.stderr}")
    return found[1], float(found[2].replace("−", "-"))


def disturb(seed: int) -> None:
    rng, memory = random.Random(seed), np.ones(1 << 22)
    while True:
        until = time.monotonic() + rng.uniform(0.05, 2)
        while time.monotonic() < until:
            memory += 1
        time.sleep(rng.uniform(0, 0.5))


def main(root: str, device: str = "cpu", comparisons: str = "20", only: str = "") -> None:
    project = Path(root)
    folder = commit_project(project, device)
    for seed in range(len(os.sched_getaffinity(0)) if device == "cpu" else 0):
        multiprocessing.Process(target=disturb, args=[seed], daemon=True).start()
    slower = round(STEPS * (1 + SLOWDOWN[device]))
    edits = {
        "dead": ("dead statement", STEPS),
        "slower": (f"{SLOWDOWN[device]:.0%} more steps", slower),
    }
    for title, steps in [edits[only]] if only else edits.values():
        results, begun = [], time.monotonic()
        for number in range(int(comparisons)):
            write_kernels(folder, steps, f"if (n == {3 + 2 * number}) y[1] = x[2];")
            results.append(compare(project, device))
        verdicts, changes = zip(*results, strict=True)
        print(
            f"{title}: {dict(Counter(verdicts))}; change {min(changes):+.1f}% to"
            f" {max(changes):+.1f}%, median {statistics.median(changes):+.1f}%;"
            f" {(time.monotonic() - begun) / len(results):.0f} s each",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
