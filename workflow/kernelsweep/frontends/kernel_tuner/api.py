"""`tune_kernel` and `run_kernel`, with the arguments and return values of Kernel Tuner 1.5.
docs/kernel-tuner-scripts.md lists what differs.

Throughout the front end, `call` is a namespace of these arguments, by their names.
"""

import re
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from kernelsweep.bench.executor import Entry
from kernelsweep.core.errors import InputError, TrialError, Unavailable
from kernelsweep.core.records import Row
from kernelsweep.declaration.metrics import changes_clocks
from kernelsweep.frontends.kernel_tuner.account import Account, save_call, size_label
from kernelsweep.frontends.kernel_tuner.arguments import allclose, like
from kernelsweep.frontends.kernel_tuner.measuring import ScriptSweeper
from kernelsweep.frontends.kernel_tuner.operation import ScriptKernel, open_call
from kernelsweep.frontends.kernel_tuner.script_job import KernelFailed, ScriptJob
from kernelsweep.frontends.kernel_tuner.space import plain
from kernelsweep.search.kernel_tuner_import import instantiate_observer, util

DEVICE_SETTINGS = re.compile(r"nvml_\w+|tegra_gr_clock")
NO_SETTINGS = (
    "kernelsweep never changes a GPU's clocks or power limit; remove it, set them with nvidia-smi "
    "before each run, or replay a cache with simulation_mode=True"
)


def tune_kernel(
    kernel_name: str,
    kernel_source: Any,
    problem_size: Any,
    arguments: Sequence[Any],
    tune_params: Mapping[str, Any],
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    restrictions: Any = None,
    answer: Any = None,
    atol: Any = 1e-6,
    verify: Any = None,
    verbose: bool = False,
    lang: str | None = None,
    device: int = 0,
    platform: int = 0,
    smem_args: Mapping[str, Any] | None = None,
    cmem_args: Mapping[str, Any] | None = None,
    texmem_args: Any = None,
    compiler: str | None = None,
    compiler_options: Any = None,
    defines: Mapping[str, Any] | None = None,
    log: Any = None,
    iterations: int = 7,
    block_size_names: Any = None,
    quiet: bool = False,
    strategy: Any = None,
    strategy_options: Mapping[str, Any] | None = None,
    cache: Any = None,
    metrics: Mapping[str, Any] | None = None,
    simulation_mode: bool | None = None,
    parallel: Any = None,
    observers: Sequence[Any] | None = None,
    objective: Any = None,
    objective_higher_is_better: Any = None,
    objectives: Any = None,
    seed: int | None = None,
    *,
    timeout: float | None = None,
    **old: Any,
) -> tuple[list[Row], Row]:
    """Check and time the configurations of a kernel. Returns a dict for each that was tried, with
    `time` in milliseconds or else `__error__`, and a dict about the device with `best_config`."""
    call = SimpleNamespace(**locals())
    if verify is None and np.size(atol) > 1:
        call.verify = allclose
    begun, account, kernel = time.perf_counter(), Account(call), None
    if not isinstance(iterations, int | np.integer) or iterations < 1:
        raise InputError(f"iterations must be a whole number above 0, not {iterations!r}")
    if simulation_mode:
        account.replay()
    else:
        kernel = _measure(call, account)
    if ScriptJob.current().folder:
        save_call(account, kernel)
    for warning in account.warnings:
        warnings.warn(warning, stacklevel=2)
    results = account.conclude()
    env = {"iterations": int(iterations), "compiler_options": compiler_options}
    spent = (time.perf_counter() - begun) * 1e3
    return results, util.get_total_timings(results, env | account.environment, spent)


def _measure(call: SimpleNamespace, account: Account) -> ScriptKernel:
    configs, parameters = account.space.configs, account.space.parameters
    kernel = ScriptKernel(call, configs[0] if configs else {n: v[0] for n, v in parameters.items()})
    context = dict(device=call.device, platform=call.platform, compiler=call.compiler)
    context["lang"] = kernel.dialect
    call.observers = [instantiate_observer(each, context) for each in call.observers or ()]
    _refuse_settings(parameters, call.observers)
    account.warnings += kernel.mismatches()
    try:
        with open_call(kernel, int(call.iterations)) as (executor, problem):
            ScriptSweeper(kernel, executor, problem, account).measure()
    except Unavailable as lack:
        account.skip(lack, kernel.compile_fault)
    return kernel


def _refuse_settings(names: Iterable[str], observers: Iterable[Any]) -> None:
    for name in names:
        if DEVICE_SETTINGS.fullmatch(name):
            raise InputError(f"the parameter {name} is refused: {NO_SETTINGS}")
        if name == "cuda_sm_percentage":
            raise InputError(
                f"the parameter {name} is refused: kernels are timed on the whole GPU; remove it, "
                "or tune the number of blocks"
            )
    for observer in observers:
        if changes_clocks(observer):
            raise InputError(f"use_locked_clocks is refused: {NO_SETTINGS}")
        if type(observer).__name__ == "NCUObserver":
            raise InputError(
                "NCUObserver is refused: it sees only its own process, and kernels run in another; "
                "declare an operation and use the target profile"
            )


def run_kernel(
    kernel_name: str,
    kernel_source: Any,
    problem_size: Any,
    arguments: Sequence[Any],
    params: Mapping[str, Any],
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    lang: str | None = None,
    device: int = 0,
    platform: int = 0,
    smem_args: Mapping[str, Any] | None = None,
    cmem_args: Mapping[str, Any] | None = None,
    texmem_args: Any = None,
    compiler: str | None = None,
    compiler_options: Any = None,
    defines: Mapping[str, Any] | None = None,
    block_size_names: Any = None,
    quiet: bool = False,
    log: Any = None,
    *,
    timeout: float | None = None,
) -> list[Any]:
    """Run one configuration once. Returns the arguments as the kernel left them; the caller's own
    arrays stay as they are. A fault of the kernel raises `RuntimeError`."""
    call = SimpleNamespace(**locals(), answer=None, atol=1e-6, verify=None, observers=None)
    config = {name: plain(value) for name, value in params.items()}
    kernel = ScriptKernel(call, config)
    for warning in kernel.mismatches():
        warnings.warn(warning, stacklevel=2)
    try:
        with open_call(kernel, iterations=None) as (executor, problem):
            written = executor.outputs(problem, Entry(kernel, config))
    except TrialError as fault:
        raise KernelFailed(kernel_name, size_label(call), fault) from None
    operands = kernel.arguments.of(config)
    left = {name: like(operands.given[name], a) for name, a in operands.on_host(written).items()}
    return [left.get(operands.names[name], given) for name, given in operands.given.items()]
