"""What a job and its worker send each other. Large arrays go through a file in memory, since a
socket would copy them four times, and in small pieces."""

import mmap
import os
import pickle
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from typing import Any

from kernelsweep.core.files import writing

LARGE_BYTES = 2**22


def send(connection: Connection, message: object) -> None:
    large: list[memoryview] = []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        if (raw := buffer.raw()).nbytes < LARGE_BYTES:
            return True
        large.append(raw)
        return False

    pickled = pickle.dumps(message, pickle.HIGHEST_PROTOCOL, buffer_callback=is_small)
    if not large:
        return connection.send((pickled, []))
    with os.fdopen(os.memfd_create("arrays"), "wb") as file:
        spans = []
        with writing(Path("arrays to shared memory")):
            for each in large:
                start = file.seek(-file.tell() % mmap.PAGESIZE, os.SEEK_CUR)
                spans.append(slice(start, start + file.write(each)))
            file.flush()
        connection.send((pickled, spans))
        send_handle(connection, file.fileno(), None)


def receive(connection: Connection) -> Any:
    pickled, spans = connection.recv()
    if not spans:
        return pickle.loads(pickled)
    with os.fdopen(recv_handle(connection), "r+b") as file:
        shared = memoryview(mmap.mmap(file.fileno(), 0))
    return pickle.loads(pickled, buffers=[shared[span] for span in spans])
