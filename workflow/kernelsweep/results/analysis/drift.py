"""How far the machine itself has moved between two runs, as the unchanged rows tell."""

import statistics
from collections import defaultdict

from kernelsweep.core.records import Row
from kernelsweep.results.analysis.results import is_outdated, json_object
from kernelsweep.results.analysis.sides import Pair, differing_conditions


def is_unchanged(old: Row, new: Row) -> bool:
    """A baseline is taken to be, unless the rows say otherwise; a kernel only if they say so."""
    before, after = json_object(old["fingerprint"]), json_object(new["fingerprint"])
    is_same_problem = json_object(old["dimensions"]) == json_object(new["dimensions"])
    if differing_conditions(old, new) or not is_same_problem:
        return False
    if new["kind"] == "baseline":
        shared = {"function", "files"} & before.keys() & after.keys()
        return all(before[part] == after[part] for part in shared)
    before, after = (each.get("call", each) for each in (before, after))
    return bool(before) and before == after and old["config"] == new["config"]


class Drifts:
    def __init__(self, pairs: list[Pair]) -> None:
        self._witnesses: dict[str, list[tuple[Row, float]]] = defaultdict(list)
        for old, new in pairs:
            is_timed = old and new and old["time_us"] and new["time_us"] and not is_outdated(new)
            if old and new and is_timed and is_unchanged(old, new):
                self._witnesses[new["device"]].append((new, new["time_us"] / old["time_us"]))

    def beside(self, row: Row) -> float | None:
        """That of the others in its own final, which were timed in turns with it; or else that of
        all the others that were measured again on its device."""
        others = [each for each in self._witnesses[row["device"]] if each[0] is not row]
        final = row["operation"], row["size"]
        near = [ratio for each, ratio in others if (each["operation"], each["size"]) == final]
        ratios = near or [ratio for _, ratio in others if ratio != 1]
        # Of two in the middle, the one that excuses less.
        return statistics.median_low(ratios) if ratios else None
