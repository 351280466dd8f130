"""The path that a block takes when the others that share its tile come too late."""

import shutil

import pytest
from kernels.declared import KERNELS

from kernelsweep.core.machine import visible_gpus


@pytest.mark.gpu
def test_a_product_is_right_even_if_no_owner_waits(project):
    if not any(name in visible_gpus()[0].name for name in ("H100", "H200")):
        pytest.skip("needs a Hopper GPU")
    shutil.copytree(KERNELS, project.folder / "kernels")
    project.edit("kernels/gemm/split_k.cuh", "MOST_POLLS = 24", "MOST_POLLS = 0")
    choices = ["BM=128", "BN=128", "CLUSTER_M=1", "SPLIT_K=16", "m=768", "n=768", "k=8192"]
    assert "\nok: " in project.command("try", "matmul", "wgmma", *choices)
