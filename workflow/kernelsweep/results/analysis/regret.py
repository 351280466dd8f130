"""How a learnt chooser did on the shapes that it had not seen."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from kernelsweep.core.records import Row


@dataclass(frozen=True)
class Regret:
    shapes: Sequence[Row]  # of one operation on one device
    members: Sequence[Row]

    @classmethod
    def of(cls, shapes: Sequence[Row], choosers: Sequence[Row]) -> "Regret":
        return cls(shapes, [row for row in choosers if row.get("tree")])

    @property
    def judged(self) -> list[Row]:
        """The held-out shapes at which it chose, the worst first."""
        own = (row for row in self.shapes if row["held_out"] and row.get("fraction_of_best"))
        return sorted(own, key=lambda row: row["fraction_of_best"])

    @property
    def mean(self) -> float:
        return statistics.geometric_mean(row["fraction_of_best"] for row in self.judged)

    @property
    def unserved(self) -> list[Row]:
        return [row for row in self.shapes if not row.get("implementation")]

    def share_of(self, member: Row) -> float:
        own = member["implementation"], member["config"]
        picks = [(row.get("implementation"), row.get("config")) for row in self.shapes]
        return picks.count(own) / len(picks)

    @property
    def sentence(self) -> str:
        served = len(self.shapes) - len(self.unserved)
        said = f"A chooser among {len(self.members)} serves {served} of {len(self.shapes)} shapes."
        if not self.judged:
            return f"{said} None that it serves was held out, so its regret is not known."
        worst = self.judged[0]["fraction_of_best"]
        return (
            f"{said} On the {len(self.judged)} held out, it runs at {self.mean:.3f}× the speed of "
            f"tuning on the shape itself, and at {worst:.2f}× at worst."
        )
