"""Turn a plan's textures and tensor maps into the driver's objects."""

import ctypes
from typing import Any

from cuda.bindings import driver as cu

from kernelsweep.backends.driver import check
from kernelsweep.core.dtypes import traits
from kernelsweep.core.errors import LaunchError
from kernelsweep.declaration.plan import TensorMap, Texture


def create_texture(texture: Texture, address: int) -> Any:
    dtype, (height, pitch) = texture.buffer.dtype, texture.buffer.shape
    if not traits(dtype).texture:
        raise LaunchError(f"a texture cannot hold {dtype}")
    resource = cu.CUDA_RESOURCE_DESC()
    resource.resType = cu.CUresourcetype.CU_RESOURCE_TYPE_PITCH2D
    image = resource.res.pitch2D
    image.devPtr = address
    image.format = getattr(cu.CUarray_format, f"CU_AD_FORMAT_{traits(dtype).texture}")
    image.numChannels = 1
    image.width, image.height = texture.width, height
    image.pitchInBytes = pitch * dtype.itemsize

    sampling = cu.CUDA_TEXTURE_DESC()
    outside = getattr(cu.CUaddress_mode, f"CU_TR_ADDRESS_MODE_{texture.address.upper()}")
    sampling.addressMode = [outside] * 3
    filtering = "LINEAR" if texture.linear else "POINT"
    sampling.filterMode = getattr(cu.CUfilter_mode, f"CU_TR_FILTER_MODE_{filtering}")
    sampling.flags = 0 if traits(dtype).is_floating else cu.CU_TRSF_READ_AS_INTEGER
    return check(cu.cuTexObjectCreate(resource, sampling, None), "creating a texture")


def encode_tensor_map(tensor: TensorMap, address: int) -> bytes:
    """The driver lists axes innermost first."""
    dtype = tensor.buffer.dtype
    element = traits(dtype).tensor_map or f"UINT{8 * dtype.itemsize}"
    swizzle = f"{tensor.swizzle}B" if tensor.swizzle else "NONE"
    layout = (
        getattr(cu.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{element}"),
        len(tensor.shape),
        address,
        [cu.cuuint64_t(extent) for extent in reversed(tensor.shape)],
        # One axis has no strides, but the driver still wants a list.
        [cu.cuuint64_t(stride) for stride in reversed(tensor.strides or (0,))],
    )
    traversal = (
        [cu.cuuint32_t(step) for step in reversed(tensor.steps)],
        cu.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        getattr(cu.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{swizzle}"),
        cu.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        cu.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    if tensor.corners:
        lower, upper = (list(reversed(corner)) for corner in tensor.corners)
        pixels, channels = tensor.box
        encoded = cu.cuTensorMapEncodeIm2col(*layout, lower, upper, channels, pixels, *traversal)
    else:
        box = [cu.cuuint32_t(side) for side in reversed(tensor.box)]
        encoded = cu.cuTensorMapEncodeTiled(*layout, box, *traversal)
    descriptor = check(encoded, f"encoding a tensor map of {tensor.buffer.name}")
    return ctypes.string_at(descriptor.getPtr(), 128)
