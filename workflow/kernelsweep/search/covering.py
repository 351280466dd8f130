"""A sample of a space in which every pair of values meets, as most faults need only two."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from kernelsweep.core.records import Config

MOST_WEIGHED = 500  # of the configurations that hold a missing pair


def covering_sample(configs: Sequence[Config], budget: int) -> list[Config]:
    """All of them, if they are within the budget. Otherwise the first, and enough others to hold
    each value and each pair of values that any of them holds, and to use up the budget."""
    if len(configs) <= budget:
        return list(configs)
    columns = [
        np.unique([repr(c[name]) for c in configs], return_inverse=True)[1] for name in configs[0]
    ]
    pairs = list(combinations_with_replacement(columns, 2))
    missing = [np.zeros((a.max() + 1, b.max() + 1), bool) for a, b in pairs]
    for table, (a, b) in zip(missing, pairs, strict=True):
        table[a, b] = True
    rng, chosen = np.random.default_rng(0), [0]
    while True:
        for table, (a, b) in zip(missing, pairs, strict=True):
            table[a[chosen[-1]], b[chosen[-1]]] = False
        counts = [table.sum() for table in missing]
        if not any(counts):
            break
        neediest = int(np.argmax(counts))
        holders = np.flatnonzero(missing[neediest][pairs[neediest]])
        some = rng.choice(holders, min(len(holders), MOST_WEIGHED), replace=False)
        gains = [table[a[some], b[some]] for table, (a, b) in zip(missing, pairs, strict=True)]
        chosen.append(int(some[np.sum(gains, axis=0).argmax()]))
    others = np.setdiff1d(np.arange(len(configs)), chosen)
    chosen += rng.choice(others, max(budget - len(chosen), 0), replace=False).tolist()
    return [configs[number] for number in sorted(chosen)]
