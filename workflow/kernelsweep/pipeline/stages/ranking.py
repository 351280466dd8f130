"""Set each published time against the best baseline and against the hardware's limit."""

from collections import defaultdict
from collections.abc import Mapping

from kernelsweep.core.records import Row, Status, add_flag

ABOVE_LIMIT = 1.05  # the ceilings are measurements too


def rank(summary: list[Row], ceilings: Mapping[str, Row]) -> None:
    """Fill in the derived columns. No ratio ever crosses devices."""
    groups = defaultdict(list)
    for row in summary:
        if row["status"] == Status.OK:
            groups[row["device"], row["operation"], row["size"]].append(row)
    for (device, _, _), rows in groups.items():
        rivals = [row for row in rows if row.get("rival")]
        best = min(rivals, key=lambda row: row["time_us"], default=None)
        for row in rows:
            if best:
                row.update(
                    baseline=best["implementation"], speedup=best["time_us"] / row["time_us"]
                )
            _set_against_limit(row, ceilings.get(device, {}))


def _set_against_limit(row: Row, ceilings: Row) -> None:
    demands = {
        "memory": (row.get("bytes"), ceilings.get("bandwidth")),
        "compute": (row.get("flops"), ceilings.get(row.get("unit", ""))),
    }
    seconds = {bound: work / rate for bound, (work, rate) in demands.items() if work and rate}
    if seconds:
        row["bound"] = max(seconds, key=seconds.__getitem__)
        row["limit_fraction"] = seconds[row["bound"]] * 1e6 / row["time_us"]
        if row["limit_fraction"] > ABOVE_LIMIT:
            add_flag(row, "above_limit")
