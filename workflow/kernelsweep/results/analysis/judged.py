"""How the candidates of PyTorch problems fare: KernelBench's `fast_p`."""

from dataclasses import dataclass

from kernelsweep.core.records import Row, speedup_over
from kernelsweep.results.analysis.results import Results, group

EAGER = "torch_eager"
FACTORS = (0.5, 1, 1.5, 2)


@dataclass(frozen=True)
class Shares:
    source: str
    candidates: int  # that could be judged
    skipped: int
    right: float
    faster: dict[str, dict[float, float]]  # than each rival, by each factor


def shares(results: Results) -> list[Shares]:
    """A candidate is right if it is at every size, and is as fast as at its worst."""
    problems = {row["operation"] for row in results.catalogue if row["problem"]}
    own = [row for row in results.summary if row["operation"] in problems]
    return [each for key, rows in group(own, "source").items() if (each := _of(key, rows))]


def _of(source: str, rows: list[Row]) -> Shares | None:
    eager = {(r["operation"], r["size"]): r for r in rows if r["implementation"] == EAGER}
    every = group(
        [r for r in rows if r["kind"] == "kernel"], "operation", "implementation"
    ).values()
    judged = [own for own in every if any(row["status"] != "skipped" for row in own)]
    right = [own for own in judged if all(row["status"] == "ok" for row in own)]
    if not judged:
        return None

    def over_eager(row: Row) -> float:
        rival = eager[row["operation"], row["size"]]
        return speedup_over(rival, row) if rival["time_us"] else 0

    ratios = {
        "PyTorch eager": [min(map(over_eager, own)) for own in right],
        "the fastest baseline": [min(row["speedup"] or 0 for row in own) for own in right],
    }
    faster = {
        rival: {p: sum(each > p for each in own) / len(judged) for p in FACTORS}
        for rival, own in ratios.items()
    }
    return Shares(source, len(judged), len(every) - len(judged), len(right) / len(judged), faster)
