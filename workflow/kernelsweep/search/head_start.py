"""What `auto` knows beforehand: the published winners."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from kernelsweep.core.errors import InputError
from kernelsweep.core.records import Config
from kernelsweep.results.locations import SUMMARY, published_folders
from kernelsweep.results.winners import Winner, size_distance, summary_rows, winners_in


def published_winners(
    operation: str, implementation: str, device: str, dimensions: Mapping[str, Any]
) -> list[Config]:
    """Those of this device first, and among them those of the nearest sizes."""

    def remoteness(winner: Winner) -> tuple[bool, float]:
        return winner.device != device, size_distance(winner.dimensions, dimensions)

    own = [each for each in _published(operation) if each.implementation == implementation]
    return [winner.config for winner in sorted(own, key=remoteness)]


@cache
def _published(operation: str) -> list[Winner]:
    try:
        folders = published_folders()
    except InputError:
        return []
    return winners_in(row for each in folders for row in summary_rows(each / SUMMARY, operation))
