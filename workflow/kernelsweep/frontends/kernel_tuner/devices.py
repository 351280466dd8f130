"""What Kernel Tuner says of a device. The worker imports this, and so it stands apart."""

from kernelsweep.bench.session import Session
from kernelsweep.core.records import Row


def describe_opencl(session: Session) -> Row:
    from kernelsweep.backends.opencl import open_queue

    device = open_queue(session.runtime.device).device
    return {
        "platform_name": device.platform.name,
        "platform_version": device.platform.version,
        "device_name": device.name,
        "device_version": device.version,
        "opencl_c_version": device.opencl_c_version,
        "driver_version": device.driver_version,
        "max_threads": device.max_work_group_size,
    }


def describe_gpu(session: Session) -> Row:
    runtime = session.runtime.xp.cuda.runtime
    properties = runtime.getDeviceProperties(0).items()
    return {
        "compute_capability": str(session.runtime.device.capability),
        "cuda_version": runtime.driverGetVersion(),
        "pci_bus_id": runtime.deviceGetPCIBusId(0),
        "device_properties": {name: each for name, each in properties if isinstance(each, int)},
    }
