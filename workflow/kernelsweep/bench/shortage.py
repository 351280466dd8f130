"""A lack of memory, in whichever library's words, becomes a skip that gives the reason."""

import os
import re
import threading

from kernelsweep.bench.timing import is_shared
from kernelsweep.core.errors import CROWDED, OUT_OF_MEMORY, Unavailable, describe
from kernelsweep.core.machine import Hardware

WORDS = re.compile(r"out.?of.?memory|MemoryAllocation|ALLOC_FAILED", re.IGNORECASE)
AMOUNT = re.compile(r"[\d,.]+ (bytes|[KMGTP]iB)")

# Set wherever memory was short, also if the work went on with less. In a lane, it voids the call.
MET = threading.Event()


def is_shortage(error: BaseException) -> bool:
    says_so = isinstance(error, RuntimeError) and WORDS.search(describe(error).partition("\n")[0])
    return isinstance(error, MemoryError) or bool(says_so)


def shortage(needed: BaseException | int, free: int | None = None) -> Unavailable:
    """Within a worker. PyTorch's own message is long, and lists other people's processes."""
    MET.set()
    asked = getattr(needed, "_total_size", needed)  # NumPy's; the others say it in words
    amount = AMOUNT.search(f"{asked:,} bytes" if isinstance(asked, int) else str(asked))
    message = f"{OUT_OF_MEMORY}{amount[0] if amount else 'more'} needed"
    message += "" if free is None else f", {free:,} bytes free"
    uuid = os.environ.get("CUDA_VISIBLE_DEVICES")
    return Unavailable(message + CROWDED * bool(uuid and is_shared(Hardware("gpu", "", uuid))))
