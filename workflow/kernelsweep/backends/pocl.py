"""Make PoCL 3 work on processors that are newer than its LLVM, such as AMD's Zen 5.

LLVM calls those "generic" and then refuses that name as a target (pocl/pocl#1049). PoCL 3, the
only version with wheels, has no setting for the target. So the name is replaced in the device's
record, by one that is no longer and whose instructions the processor has.

A test in tests/backends/test_languages.py fails once the wheel is no longer version 3: then this
file can go.
"""

import ctypes
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

UNKNOWN = b"generic\0"
TARGETS = {"avx512vl": b"skx\0", "avx2": b"haswell\0"}  # by a flag of the processor
RECORD_POINTERS = 128


def name_the_processor(device: Any) -> None:
    """Does nothing to other runtimes, or where LLVM knows the processor."""
    if not re.search(r"PoCL 3\.", device.platform.version):
        return
    with suppress(OSError):
        flags = Path("/proc/cpuinfo").read_text().split()
        target = next((name for flag, name in TARGETS.items() if flag in flags), None)
        if target and (address := _unknown_name_in(device.int_ptr)):
            ctypes.memmove(address, target, len(target))


def _unknown_name_in(record: int) -> int | None:
    """Most fields are no pointers. Followed through this file, they fail rather than crash."""
    with Path("/proc/self/mem").open("rb", buffering=0) as memory:
        fields = os.pread(memory.fileno(), 8 * RECORD_POINTERS, record)
        for address in memoryview(fields).cast("q"):
            with suppress(OSError):
                if os.pread(memory.fileno(), len(UNKNOWN), address) == UNKNOWN:
                    return address
    return None
