"""Time `kernelsweep list` on the space of CLBlast's GEMM, from a T1 file and from a `where`.

python benchmarks/list_time.py FOLDER
"""

import json
import subprocess
import sys
import time
from pathlib import Path

SPACE = {
    **dict.fromkeys(("MWG", "NWG"), (16, 32, 64, 128)),
    "KWG": (16, 32),
    **dict.fromkeys(("MDIMC", "NDIMC", "MDIMA", "NDIMB"), (8, 16, 32)),
    **dict.fromkeys(("VWM", "VWN"), (1, 2, 4, 8)),
    **dict.fromkeys(("STRM", "STRN", "SA", "SB"), (0, 1)),
}
CONDITIONS = (
    "MWG % (MDIMC * VWM) == 0",
    "NWG % (NDIMC * VWN) == 0",
    "MWG % (MDIMA * VWM) == 0",
    "NWG % (NDIMB * VWN) == 0",
    "KWG % ((MDIMC * NDIMC) / MDIMA) == 0",
    "KWG % ((MDIMC * NDIMC) / NDIMB) == 0",
)
DECLARATION = f"""
import numpy as np
from kernelsweep import Operation

op = Operation(sizes={{str(n): dict(n=n) for n in (1024, 2048, 4096)}})
op.inputs(lambda rng, n: dict(x=rng.random(n, np.float32)))
op.reference(y=np.float32)(lambda x: dict(y=x))

@op.cuda("k.cu", tune={SPACE}, where=WHERE)
def tiled(plan, y, x):
    plan.launch("k", y, x, grid=1, block=1)
"""


def main(root: str) -> None:
    folder = Path(root, "kernels/gemm")
    folder.mkdir(parents=True)
    (folder / "k.cu").write_text(" ".join(SPACE))
    t1 = {
        "TuningParameters": [
            dict(Name=k, Type="int", Values=str(list(v))) for k, v in SPACE.items()
        ],
        "Conditions": [dict(Expression=each) for each in CONDITIONS],
    }
    Path(root, "t1.json").write_text(json.dumps({"ConfigurationSpace": t1}))
    Path(root, "config").mkdir()
    function = f"lambda {', '.join(list(SPACE)[:9])}: {' and '.join(CONDITIONS)}"
    for name, where, config in (
        ("where", function, ""),
        ("T1", "None", "overrides: {gemm: {tune: {tiled: t1.json}}}"),
    ):
        (folder / "operation.py").write_text(DECLARATION.replace("WHERE", where))
        Path(root, "config/config.yaml").write_text(config)
        begun, command = time.perf_counter(), [sys.executable, "-Pm", "kernelsweep", "list"]
        said = subprocess.check_output(command, cwd=root, text=True)
        count = said.partition(" configurations")[0].split()[-1]
        print(f"{name}: {count} configurations in {time.perf_counter() - begun:.1f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
