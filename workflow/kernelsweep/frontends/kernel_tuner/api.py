"""`tune_kernel` and `run_kernel`, with the arguments and return values of Kernel Tuner 1.5.
docs/kernel-tuner-scripts.md lists what differs."""

import inspect
import random
import time
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from kernel_tuner import util
from kernel_tuner.core import instantiate_observer
from kernel_tuner.observers.observer import OutputObserver

from kernelsweep.bench.executor import Entry
from kernelsweep.core.errors import InputError, TrialError, Unavailable
from kernelsweep.core.records import Row
from kernelsweep.frontends.kernel_tuner import results, rows, spellings
from kernelsweep.frontends.kernel_tuner.account import Account, CallRequest, replay, skip
from kernelsweep.frontends.kernel_tuner.arguments import Arguments
from kernelsweep.frontends.kernel_tuner.caches import cache_path
from kernelsweep.frontends.kernel_tuner.kernel import ScriptKernel
from kernelsweep.frontends.kernel_tuner.measuring import measure
from kernelsweep.frontends.kernel_tuner.operation import open_call
from kernelsweep.frontends.kernel_tuner.script_job import ScriptJob
from kernelsweep.frontends.kernel_tuner.space import allowed_space, parameter_values, plain
from kernelsweep.frontends.kernel_tuner.verification import Check, like
from kernelsweep.results.exchange.recording import Recording
from kernelsweep.search.strategies import Search, check_options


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
    begun = time.perf_counter()
    known = inspect.signature(tune_kernel).parameters
    strategy, options = spellings.strategy_and_options(strategy, strategy_options, old, known)
    goals = results.objectives_of(objective, objective_higher_is_better, objectives)
    how = Search(strategy, options, objectives=goals, seed=_seed(seed, strategy))
    check_options(how)
    if not isinstance(iterations, int | np.integer) or iterations < 1:
        raise InputError(f"iterations must be a whole number above 0, not {iterations!r}")
    parameters = parameter_values(tune_params)
    space = allowed_space(parameters, restrictions)
    sample = space.configs[0] if space.configs else {n: v[0] for n, v in parameters.items()}
    kernel = ScriptKernel(
        kernel_name,
        kernel_source,
        problem_size,
        (grid_div_x, grid_div_y, grid_div_z),
        block_size_names,
        lang,
        defines,
        smem_args,
        compiler,
        compiler_options,
        sample,
    )
    header = Recording("", kernel_name, rows.extents_of(problem_size), parameters, [])
    request = CallRequest(space, how, metrics, quiet, cache_path(cache) if cache else None, header)

    def measuring() -> Account:
        context = dict(device=device, platform=platform, compiler=compiler, lang=kernel.dialect)
        watchers = [instantiate_observer(each, context) for each in observers or ()]
        spellings.refuse_settings(parameters, watchers)
        spellings.refuse_textures(texmem_args, kernel.cuda_text)
        of_output = [each for each in watchers if isinstance(each, OutputObserver)]
        given = Arguments(arguments, cmem_args, Check(answer, atol, verify, of_output))
        try:
            with open_call(kernel, given, device, timeout, int(iterations)) as call:
                return measure(request, call, watchers)
        except Unavailable as lack:
            return skip(request, lack)

    account = replay(request) if simulation_mode else measuring()
    if ScriptJob.current().folder:
        rows.save_call(kernel, account)
    for warning in account.warnings:
        warnings.warn(warning, stacklevel=2)
    tried, best = results.conclude(account.trials, account.best(), goals, metrics, quiet)
    env = {"iterations": int(iterations), "compiler_options": compiler_options}
    env |= account.environment | best
    return tried, util.get_total_timings(tried, env, (time.perf_counter() - begun) * 1e3)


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
    config = {name: plain(value) for name, value in params.items()}
    kernel = ScriptKernel(
        kernel_name,
        kernel_source,
        problem_size,
        (grid_div_x, grid_div_y, grid_div_z),
        block_size_names,
        lang,
        defines,
        smem_args,
        compiler,
        compiler_options,
        config,
    )
    spellings.refuse_textures(texmem_args, kernel.cuda_text)
    try:
        with open_call(kernel, Arguments(arguments, cmem_args, Check()), device, timeout) as call:
            written = call.executor.outputs(call.problem, Entry(call.implementation, config))
            operands = call.arguments.of(config)
    except TrialError as fault:
        raise KernelFailed(kernel_name, rows.size_label(problem_size), fault) from None
    pairs = zip(operands.given, operands.on_host(written), strict=True)
    return [given if array is None else like(given, array) for given, array in pairs]


class KernelFailed(RuntimeError):
    def __init__(self, kernel: str, size: str, fault: TrialError) -> None:
        super().__init__(kernel, size, fault)
        self.kernel, self.size, self.fault = kernel, size, fault

    def __str__(self) -> str:
        return f"{self.kernel}: {self.fault.status}: {self.fault}"


def _seed(seed: int | None, strategy: Any) -> int:
    """Without one, a search follows the two generators that scripts seed."""
    if seed is not None or strategy == "brute_force":
        return int(seed or 0)
    return random.getrandbits(31) ^ int(np.random.randint(2**31))
