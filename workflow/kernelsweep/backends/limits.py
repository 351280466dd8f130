"""What no CUDA device can launch. The driver would say only "invalid argument", and too late to
choose another plan."""

from collections.abc import Iterator

from kernelsweep.core.errors import Unavailable
from kernelsweep.declaration.plan import Launch, Plan, TensorMap, Texture

GRID = dict(x=2**31 - 1, y=65_535, z=65_535)
TEXTURE_WIDTH, TEXTURE_HEIGHT, TEXTURE_PITCH_BYTES = 131_072, 65_000, 2_097_120
TENSOR_MAP_AXIS, TENSOR_MAP_STRIDE_BYTES = 2**32, 2**40 - 16


def require_within_limits(plan: Plan) -> None:
    for launch in plan.launches:
        for needed, what, most in _demands(launch):
            if needed > most:
                raise Unavailable(f"{launch.kernel} needs {needed:,} {what}; the limit is {most:,}")


def _demands(launch: Launch) -> Iterator[tuple[int, str, int]]:
    for blocks, (axis, most) in zip(launch.grid, GRID.items(), strict=True):
        yield blocks, f"blocks along its grid's {axis}", most
    for each in launch.arguments:
        if isinstance(each, Texture):
            height, pitch = each.buffer.shape
            yield each.width, "columns in a texture", TEXTURE_WIDTH
            yield height, "rows in a texture", TEXTURE_HEIGHT
            yield pitch * each.buffer.dtype.itemsize, "bytes a texture row", TEXTURE_PITCH_BYTES
        elif isinstance(each, TensorMap):
            yield max(each.shape), "elements along an axis of a tensor map", TENSOR_MAP_AXIS
            stride = max(each.strides, default=0)
            yield stride, "bytes as a stride of a tensor map", TENSOR_MAP_STRIDE_BYTES
