"""Hold a call's inputs to their domains without waiting for the GPU.

A stray value could lead a kernel outside its arrays. So the kernel gets a copy in which such values
are replaced by allowed ones, and if there were any, its outputs are then set to NaN.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kernelsweep.backends.build import Build
from kernelsweep.core.files import read_text
from kernelsweep.declaration.domains import Domain
from kernelsweep.declaration.plan import Buffer, Plan, ceil_div
from kernelsweep.declaration.sources import Source
from kernelsweep.runtime.libraries import GpuLibrary
from kernelsweep.runtime.on_gpu import Gpu, GpuRunner, offsets_of

WORDS = {1: "unsigned char", 2: "unsigned short", 4: "unsigned", 8: "u64"}
BLOCK = 256
BLOCKS_PER_MULTIPROCESSOR = 8
REFUSED = Buffer("guard room", (1,), np.dtype(np.int32))  # the copies lie behind it


class GuardedRunner:
    def __init__(
        self,
        run: Callable[[list[int]], object],
        buffers: list[Buffer],
        domains: Mapping[str, Domain],
        outputs: list[str],
        library: GpuLibrary,
        gpu: Gpu,
    ) -> None:
        self._run, self._library, self._gpu = run, library, gpu
        place = gpu.number
        self._find_stream = library.stream_finder(place)
        guarded = [each for each in buffers if each.name in domains]
        copies, room = _copies([each for each in guarded if each.name not in outputs])
        self._moved = [
            (at, copies[b.name].offset) for at, b in enumerate(buffers) if b.name in copies
        ]
        self._new_room = library.allocator(room, place)

        before, after = Plan(), Plan()
        before.zero(REFUSED)
        for each in guarded:
            ranges = domains[each.name].bit_patterns(each.dtype)
            ends = [np.uint64(end) for ends in (ranges[0], ranges[-1]) for end in ends]
            name, copy = f"admit<{WORDS[each.dtype.itemsize]}>", copies.get(each.name, each)
            before.launch(name, copy, each, each.size, REFUSED, *ends, **self._shape(each.size))
        for each in buffers:
            if each.name in outputs and each.size:
                after.launch("spoil", each, each.nbytes, REFUSED, **self._shape(each.nbytes))

        path = Path(__file__).with_suffix(".cu")
        source, names = Source(path.name, read_text(path)), [f"admit<{w}>" for w in WORDS.values()]
        build = Build("cuda", source, arch=self._gpu.description.arch, templates=tuple(names))
        self._before, self._after = (
            GpuRunner(plan, build, [*buffers, room], (), library, place) for plan in (before, after)
        )

    def run(self, addresses: list[int]) -> None:
        # Freed on return, but the allocator hands it only to later work on this stream.
        start = self._library.address(room := self._new_room())
        is_ours_to_keep = not self._library.keeps_graph_memory
        if is_ours_to_keep and (capture := self._gpu.capture_of(self._find_stream())):
            capture.kept.append(room)
        admitted = [*addresses]
        for position, offset in self._moved:
            admitted[position] = start + offset
        self._before.run([*addresses, start])
        try:
            self._run(admitted)
        finally:  # or a refused call would leave an operand in place looking valid
            self._after.run([*addresses, start])

    def _shape(self, count: int) -> dict[str, Any]:
        most = BLOCKS_PER_MULTIPROCESSOR * self._gpu.description.multiprocessors
        return dict(grid=min(ceil_div(count, BLOCK), most), block=BLOCK)


def _copies(originals: list[Buffer]) -> tuple[dict[str, Buffer], Buffer]:
    """And the room that holds them. Each is aligned as its original, as the plan expects."""
    spans = [Buffer("", (each.skew + each.nbytes,), np.dtype(np.uint8)) for each in originals]
    _, *starts, end = offsets_of([REFUSED, *spans])
    copies = {
        each.name: replace(each, name=REFUSED.name, offset=start + each.skew, skew=0)
        for each, start in zip(originals, starts, strict=True)
    }
    return copies, Buffer(REFUSED.name, (end,), np.dtype(np.uint8))
