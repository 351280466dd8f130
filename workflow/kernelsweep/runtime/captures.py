"""Keep what a captured call needs for as long as its graph can be replayed, and no longer.

CUDA calls the destructor of a graph's user object once the graph and all its copies are destroyed
and have ended. It does so on a thread of its own, where Python could deadlock or have exited. So
the destructor is the C library's `sem_post`, and the next capture looks at the semaphores.
"""

import ctypes
import itertools
import threading
from collections.abc import Hashable
from typing import Any

from cuda.bindings import driver as cu

from kernelsweep.backends.driver import check

SEMAPHORE_BYTES = 64  # sem_t has 32

_libc = ctypes.CDLL(None)
_libc.malloc.restype = ctypes.c_void_p


class Capture:
    def __init__(self, graph: Any, number: int, stream: Any) -> None:
        """No living graph has the same `number`. `stream` is ours, and is never captured."""
        self.number, self._stream = number, stream
        self.lanes: dict[Hashable, dict[Hashable, Any]] = {}
        self.kept: list[object] = []
        self._allocations: list[int] = []
        # Not Python's memory, since a graph may outlive the interpreter.
        self._semaphore = ctypes.c_void_p(_libc.malloc(SEMAPHORE_BYTES))
        _libc.sem_init(self._semaphore, 0, 0)
        post = cu.CUhostFn(ctypes.cast(_libc.sem_post, ctypes.c_void_p).value)
        flags = int(cu.CUuserObject_flags.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)
        witness = check(cu.cuUserObjectCreate(self._semaphore.value, post, 1, flags))
        move = int(cu.CUuserObjectRetain_flags.CU_GRAPH_USER_OBJECT_MOVE)
        check(cu.cuGraphRetainUserObject(graph, witness, 1, move))

    def zeros(self, nbytes: int) -> int:
        """Memory that no other node of the graph uses, as the caller's allocator might let it."""
        address = int(check(cu.cuMemAllocAsync(nbytes, self._stream)))
        self._allocations.append(address)
        check(cu.cuMemsetD8Async(address, 0, nbytes, self._stream))
        check(cu.cuStreamSynchronize(self._stream))
        return address

    def is_gone(self) -> bool:
        posts = ctypes.c_int()
        _libc.sem_getvalue(self._semaphore, ctypes.byref(posts))
        return posts.value > 0

    def release(self) -> None:
        _libc.free(self._semaphore)
        for address in self._allocations:
            check(cu.cuMemFreeAsync(address, self._stream))  # cuMemFree would wait for the GPU


class Captures:
    """Those of one GPU whose graphs were alive when the last one began."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._lock = stream, threading.Lock()
        self._by_id: dict[int, Capture] = {}

    def of(self, stream: int) -> Capture:
        """The capture that the stream is in."""
        _, identifier, graph, *_ = check(cu.cuStreamGetCaptureInfo(stream))
        with self._lock:
            if int(identifier) not in self._by_id:
                for gone in [key for key, each in self._by_id.items() if each.is_gone()]:
                    self._by_id.pop(gone).release()
                taken = {each.number for each in self._by_id.values()}
                number = next(each for each in itertools.count() if each not in taken)
                self._by_id[int(identifier)] = Capture(graph, number, self._stream)
            return self._by_id[int(identifier)]
