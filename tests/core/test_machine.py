"""Other machines, through an NVML that follows its documentation."""

from types import SimpleNamespace

import pytest

from kernelsweep.config.targets import resolve_targets
from kernelsweep.core import machine
from kernelsweep.core.device import Device, compile_targets
from kernelsweep.core.errors import InputError
from kernelsweep.core.files import atomic


class NVMLError(Exception):
    pass


def refuse(*_):
    raise NVMLError("Insufficient Permissions")


@pytest.fixture
def node(monkeypatch):
    """A GPU without a name is one that NVML may not read. A handle is the UUID."""

    def make(*names, visible=None, **more):
        cards = {f"GPU-{n}": name for n, name in enumerate(names)} | {"MIG-1": "H100 MIG 1g.10gb"}
        nvml = SimpleNamespace(
            NVMLError=NVMLError,
            nvmlSystemGetDriverVersion=lambda: "525",
            nvmlDeviceGetCount=lambda: len(names),
            nvmlDeviceGetHandleByIndex=lambda n: f"GPU-{n}" if names[n] else refuse(),
            nvmlDeviceGetHandleByUUID=lambda uuid: uuid if uuid in cards else refuse(),
            nvmlDeviceGetName=cards.get,
            nvmlDeviceGetUUID=str,
            **more,
        )
        monkeypatch.setattr(machine, "nvml", lambda: nvml)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible or "")
        if visible is None:
            monkeypatch.delenv("CUDA_VISIBLE_DEVICES")

    return make


def chosen(device="auto"):
    return [each.uuid for each in resolve_targets([device])[0].present()]


def test_a_mig_instance_is_a_gpu(node):
    node("H100", visible="MIG-1")
    assert chosen() == ["MIG-1"]


def test_a_gpu_that_cannot_be_read_keeps_its_number(node):
    node(None, "H100", visible="1")
    assert chosen() == ["GPU-1"]


@pytest.mark.parametrize(
    ("name", "visible", "reason"), [(None, None, "Insufficient Perm"), ("H100", "MIG-7", "MIG-7")]
)
def test_an_unusable_gpu_is_not_passed_over_in_silence(node, name, visible, reason):
    node(name, visible=visible)
    with pytest.raises(InputError, match=reason):
        chosen()
    assert chosen("cpu") == ["cpu"]


def test_models_do_not_share_a_label(node):
    node("NVIDIA GeForce RTX 3090", "NVIDIA GeForce RTX 3090 Ti", "H100 PCIe", "H100 80GB HBM3")
    assert chosen() == chosen("3090") == ["GPU-0"] and chosen("3090-ti") == ["GPU-1"]
    with pytest.raises(InputError, match="h100-80gb-hbm3 or h100-pcie"):
        chosen("h100")


def test_an_older_driver_tells_of_throttling(node):
    node(
        "A100",
        nvmlDeviceGetCurrentClocksEventReasons=refuse,
        nvmlDeviceGetCurrentClocksThrottleReasons=lambda _: 4,
    )
    assert machine.clock_event_reasons(machine.visible_gpus()[0]) == 4


@pytest.mark.parametrize(("mode", "gib", "count"), [(0, 80, 8), (0, 6, 3), (3, 80, 0)])
def test_further_processes_need_memory_and_permission(node, mode, gib, count):
    memory = SimpleNamespace(free=gib * 2**30)
    node("A100", nvmlDeviceGetComputeMode=lambda _: mode, nvmlDeviceGetMemoryInfo=lambda _: memory)
    assert machine.further_contexts(machine.visible_gpus()[0], 8) == count


def test_suffixes_of_architectures():
    device = Device("gpu", "B300", 1, 1, 103)
    supported = ["sm_80", "sm_100", "sm_100f", "sm_103a"]
    assert list(filter(device.supports, [*supported, "sm_90a", "sm_100a", "sm_120f"])) == supported
    assert [each.arch for each in compile_targets("sm_100a")] == ["sm_100a"]


@pytest.mark.parametrize(
    ("number", "said"), [(28, "disk is full"), (27, "ulimit"), (30, "read-only")]
)
def test_a_failed_write_names_the_file_and_the_cause(tmp_path, number, said):
    with (
        pytest.raises(OSError, match=f"cannot write .*/a.npy: .*{said}"),
        atomic(tmp_path / "a.npy"),
    ):
        raise OSError(number, "")
