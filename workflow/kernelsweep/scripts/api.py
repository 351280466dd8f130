"""`tune_kernel` and `run_kernel`, with the arguments and return values of Kernel Tuner 1.5.
docs/kernel-tuner-scripts.md lists what differs."""

import inspect
import random
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from kernelsweep.errors import InputError, TrialError, Unavailable
from kernelsweep.exchange.recording import Recording
from kernelsweep.machine import Hardware
from kernelsweep.records import Row
from kernelsweep.scripts import results, rows, spellings
from kernelsweep.scripts.bench import MOST_THREADS, choose_hardware, open_bench
from kernelsweep.scripts.caches import Cache, cache_path
from kernelsweep.scripts.kernel import Kernel
from kernelsweep.scripts.occasion import Occasion
from kernelsweep.scripts.space import allowed_space, launchable, parameter_values, plain
from kernelsweep.scripts.stock import OutputObserver, instantiate_observer, util
from kernelsweep.scripts.sweep import Measuring, Replay, Skipping, Sweep
from kernelsweep.scripts.verification import Check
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
    begun, occasion = time.perf_counter(), Occasion.current()
    known = inspect.signature(tune_kernel).parameters
    strategy, options = spellings.strategy_and_options(strategy, strategy_options, old, known)
    goals = results.objectives_of(objective, objective_higher_is_better, objectives)
    how = Search(strategy, options, objectives=goals, seed=_seed(seed, strategy))
    check_options(how)
    if not isinstance(iterations, int | np.integer) or iterations < 1:
        raise InputError(f"iterations must be a whole number above 0, not {iterations!r}")
    if simulation_mode and not cache:
        raise InputError("simulation_mode needs a cache to replay")
    parameters = parameter_values(tune_params)
    space = allowed_space(parameters, restrictions)
    sample = space.configs[0] if space.configs else {n: v[0] for n, v in parameters.items()}
    kernel = Kernel(
        *(kernel_name, kernel_source, problem_size, (grid_div_x, grid_div_y, grid_div_z)),
        *(block_size_names, lang, defines, smem_args, compiler, compiler_options, sample),
    )
    call = Recording("", kernel_name, rows.extents_of(problem_size), parameters, [])
    env: Row = {"iterations": int(iterations), "compiler_options": compiler_options}

    with ExitStack() as stack:
        sweep: Sweep
        if simulation_mode:
            replayed = Cache(cache_path(cache), call, replay=True)
            sweep = Replay(how, metrics, quiet, replayed)
            env |= {"device_name": replayed.found.device, "simulation": True}
            label = Hardware("gpu", replayed.found.device, "").label or "unknown"
            space = launchable(space, MOST_THREADS, known=replayed.get)
        else:
            context = dict(device=device, platform=platform, compiler=compiler, lang=kernel.dialect)
            watchers = [instantiate_observer(each, context) for each in observers or ()]
            spellings.refuse_settings(parameters, watchers)
            spellings.refuse_textures(texmem_args)
            kernel.refuse_texture_references()
            of_output = [each for each in watchers if isinstance(each, OutputObserver)]
            check = Check(answer, atol, verify, of_output)
            try:
                hardware = choose_hardware(kernel, arguments, device)
                seconds = timeout or occasion.timeout
                bench = open_bench(hardware, kernel, arguments, cmem_args, check, seconds)
                env |= (bench := stack.enter_context(bench)).environment
            except Unavailable as lack:
                print(f"Skipped: {lack}", file=sys.stderr)
                sweep, label, env["device_name"] = Skipping(how, lack), None, "none"
            else:
                call.device, label = env["device_name"], hardware.label
                label = None if hardware.kind == "gpu" else label
                if store := cache and Cache(cache_path(cache), call):
                    stack.callback(store.write)
                others = [each for each in watchers if each not in of_output]
                sweep = Measuring(how, metrics, quiet, bench, int(iterations), others, store)
            space = launchable(space, env.pop("max_threads", MOST_THREADS))
        if not sweep.quiet:
            print(f"{'Replaying' if simulation_mode else 'Using'}: {env['device_name']}")
        sweep.run(space)
        if occasion.folder:
            rows.save_call(kernel, space, sweep, label)

    if isinstance(sweep, Replay):
        env["simulated_time"] = sweep.simulated_ms
    tried, best = results.conclude(sweep.trials, goals, metrics, quiet)
    return tried, util.get_total_timings(tried, env | best, (time.perf_counter() - begun) * 1e3)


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
    kernel = Kernel(
        *(kernel_name, kernel_source, problem_size, (grid_div_x, grid_div_y, grid_div_z)),
        *(block_size_names, lang, defines, smem_args, compiler, compiler_options, config),
    )
    spellings.refuse_textures(texmem_args)
    kernel.refuse_texture_references()
    seconds = timeout or Occasion.current().timeout
    try:
        hardware = choose_hardware(kernel, arguments, device)
        with open_bench(hardware, kernel, arguments, cmem_args, Check(), seconds) as bench:
            return bench.run_once(config)
    except TrialError as fault:
        raise KernelFailed(kernel_name, rows.size_label(problem_size), fault) from None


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
