"""Launch arithmetic that many operations share."""

from kernelsweep import Buffer, Device

CPU_THREADS = [1, 2, 3, 4, 8, 12, 16, 24, 32]


def threads_fit(THREADS: int, device: Device) -> bool:
    """No more OpenMP threads than cores."""
    return device.multiprocessors >= THREADS


def vector_width(widest: int, *buffers: Buffer) -> int:
    """The most elements, up to `widest`, that one access can move in all of these buffers."""
    return min(widest, *(buffer.alignment // buffer.dtype.itemsize for buffer in buffers))
