"""Memory for one buffer: its rotation copies, each between two guard zones."""

from dataclasses import dataclass

from kernelsweep.declaration.operation import Array
from kernelsweep.declaration.plan import ALIGNMENT, Buffer, ceil_div

GUARD = 4096

# Around inputs, NaN: a stray read spoils the result. Around what is written, something else,
# or storing such a result past the end would leave the guard as it was.
READ_GUARD = 0xFF
WRITE_GUARD = 0xA5


def stride_of(buffer: Buffer) -> int:
    return ceil_div(GUARD + buffer.skew + buffer.nbytes, ALIGNMENT) * ALIGNMENT


def bytes_for(buffer: Buffer, copies: int) -> int:
    return copies * stride_of(buffer) + GUARD


@dataclass
class Region:
    buffer: Buffer
    copies: int
    guard_byte: int
    raw: Array  # the whole allocation, as bytes
    base: int  # its address

    @property
    def stride(self) -> int:
        return stride_of(self.buffer)

    def start(self, copy: int) -> int:
        """Scratch has one copy, which serves them all."""
        return copy % self.copies * self.stride + GUARD + self.buffer.skew

    def address(self, copy: int) -> int:
        return self.base + self.start(copy)

    def data(self, copy: int) -> Array:
        return self.raw[self.start(copy) : self.start(copy) + self.buffer.nbytes]

    def array(self, copy: int) -> Array:
        return self.data(copy).view(self.buffer.dtype).reshape(self.buffer.shape)
