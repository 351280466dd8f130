"""Device memory that can move to other physical pages and keep its address, so that graphs, tensor
maps and libraries' descriptors stay valid."""

import weakref
from collections import deque
from typing import Any

from cuda.bindings import driver as cu

from kernelsweep.backends.driver import Stream, check
from kernelsweep.declaration.plan import ceil_div


class Pages:
    def __init__(self, stream: Stream, nbytes: int) -> None:
        self._stream, self._kind = stream, cu.CUmemAllocationProp()
        self._kind.type = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        self._access = cu.CUmemAccessDesc()
        self._access.flags = cu.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
        for location in (self._kind.location, self._access.location):
            location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        least = cu.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
        page = check(cu.cuMemGetAllocationGranularity(self._kind, least))
        self.nbytes = ceil_div(nbytes, page) * page
        # The second half is where new pages are filled.
        self.address = int(check(cu.cuMemAddressReserve(2 * self.nbytes, 0, 0, 0)))
        self._held: deque[Any] = deque()  # the last one is mapped
        weakref.finalize(self, _free, stream, self.address, self.nbytes, self._held).atexit = False
        self._held.append(self._create())
        self._map(self.address, self._held[-1])

    @property
    def placements(self) -> int:
        return len(self._held)

    def move(self, to_new: bool) -> None:
        """To new pages, or else to those that it left longest ago. The pages that it leaves stay
        its own, or the driver would hand them out again."""
        if to_new:
            self._held.appendleft(self._create())
        if self.placements > 1:
            beside, pages = self.address + self.nbytes, self._held[0]
            self._map(beside, pages)
            check(cu.cuMemcpyDtoDAsync(beside, self.address, self.nbytes, self._stream.handle))
            self._stream.synchronize()
            for address in (beside, self.address):
                check(cu.cuMemUnmap(address, self.nbytes))
            self._map(self.address, pages)
            self._held.rotate(-1)

    def stay(self) -> None:
        """Free the pages that it has left."""
        while self.placements > 1:
            check(cu.cuMemRelease(self._held.popleft()))

    def _create(self) -> Any:
        return check(cu.cuMemCreate(self.nbytes, self._kind, 0), f"{self.nbytes:,} bytes")

    def _map(self, address: int, pages: Any) -> None:
        check(cu.cuMemMap(address, self.nbytes, 0, pages, 0))
        check(cu.cuMemSetAccess(address, self.nbytes, [self._access], 1))


def _free(stream: Stream, address: int, nbytes: int, held: deque[Any]) -> None:
    """Unmapping does not wait for the device. Garbage may be collected during a capture, which
    waiting would spoil, and which begins only once all earlier calls have been checked."""
    _, status = cu.cuStreamIsCapturing(stream.handle)
    if status == cu.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_NONE:
        cu.cuCtxSynchronize()
    cu.cuMemUnmap(address, nbytes)
    for pages in held:
        cu.cuMemRelease(pages)
    cu.cuMemAddressFree(address, 2 * nbytes)
