"""The table of dtypes agrees with NumPy, with inspect.cu and with the CUDA driver's names."""

import numpy as np
import pytest

from kernelsweep.core.dtypes import TRAITS, finfo, traits
from kernelsweep.core.error_measure import worst_error
from kernelsweep.core.paths import PACKAGE


def kind_of(dtype):
    return "f" if "float" in dtype.name else dtype.kind


@pytest.mark.parametrize("name", TRAITS)
def test_a_row_describes_its_type(name):
    dtype, row = np.dtype(name), traits(name)
    assert row.is_floating == (kind_of(dtype) in "fc") == (row.tolerance > 0)
    assert row.parts == (2 if dtype.kind == "c" else 1)
    assert row.largest == (float(finfo(dtype).max) if row.is_floating else np.inf)
    if row.inspected_as is not None:
        kind = {"b": "UNSIGNED", "u": "UNSIGNED", "i": "SIGNED", "f": "REAL"}[kind_of(dtype)]
        kind = dict(bfloat16="BFLOAT", float8_e4m3fn="E4M3", float8_e5m2="E5M2").get(name, kind)
        code = f" {kind} = {row.inspected_as - dtype.itemsize:#04x}"
        assert code in (PACKAGE / "backends/inspect.cu").read_text()


def test_the_driver_knows_the_formats():
    cu = pytest.importorskip("cuda.bindings.driver")
    for row in TRAITS.values():
        if row.texture:
            assert hasattr(cu.CUarray_format, f"CU_AD_FORMAT_{row.texture}")
        if row.tensor_map:
            assert hasattr(cu.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{row.tensor_map}")


def test_a_struct_is_exact():
    row = traits([("x", np.float32), ("n", np.int32)])
    assert (row.is_floating, row.tolerance) == (False, 0)


@pytest.mark.parametrize("name", TRAITS)
def test_a_type_holds_numbers_of_its_own_kind_and_of_simpler_ones(name):
    held = {"c": "biufc", "f": "biuf"}.get(kind_of(np.dtype(name)), "biu")
    for other in map(np.dtype, [*TRAITS, ">f8", "U3", "M8[s]", object]):
        assert traits(name).can_hold(traits(other)) == (kind_of(other) in held)


@pytest.mark.filterwarnings("error")
def test_huge_errors_are_measured_without_a_warning():
    assert worst_error(np.array([1e308, 1.5e308]), [np.zeros(2)], 1.0) == (1.5e308, 1)
