"""What memory holds before a kernel writes it. No one value shows every use of an output that was
never set: `fmax` drops a NaN, `min` the highest value, and `+=` a zero. So they take turns."""

from enum import Enum, auto
from typing import Any

import numpy as np

from kernelsweep.core.dtypes import traits


class Poison(Enum):
    NAN = auto()  # every bit set, which is also -1
    HIGHEST = auto()
    LOWEST = auto()
    PLAUSIBLE = auto()  # for a kernel that skips what looks written
    ZERO = auto()

    def pattern(self, dtype: np.dtype[Any]) -> bytes:
        """One, two, four or eight bytes, to be repeated."""
        if self in (Poison.NAN, Poison.ZERO):
            return b"\xff" if self is Poison.NAN else b"\0"
        part = np.empty(0, dtype).real.dtype
        values: tuple[float, ...]
        if traits(part).inspected_as is None:  # bytes that read so in every floating type
            part, values = np.dtype(np.uint8), (0x7B, 0xFB, 0x3A)
        elif traits(part).is_floating:
            values = traits(part).largest, -traits(part).largest, 0.75
        else:
            values = (1, 0, 1) if part.kind == "b" else (np.iinfo(part).max, np.iinfo(part).min, 3)
        kinds = Poison.HIGHEST, Poison.LOWEST, Poison.PLAUSIBLE
        return np.array(values[kinds.index(self)], part).tobytes()

    def element(self, dtype: np.dtype[Any]) -> Any:
        return np.resize(np.frombuffer(self.pattern(dtype), np.uint8), dtype.itemsize).view(dtype)[
            0
        ]
