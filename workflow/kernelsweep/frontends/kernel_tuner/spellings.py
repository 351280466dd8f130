"""Accept what earlier Kernel Tuners did, and refuse what cannot be served, with a way forward."""

import random
import re
from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from kernelsweep.core.errors import InputError, unknown_name
from kernelsweep.declaration.metrics import changes_clocks
from kernelsweep.search.kernel_tuner_import import util
from kernelsweep.search.ledger import Search
from kernelsweep.search.objectives import Objective

IGNORED = ("use_noodles", "num_threads", "times")  # compiling is parallel, and times are kept
RENAMED_OPTIONS = {"mutation_change": "mutation_chance", "sample_fraction": "fraction"}
DEVICE_SETTINGS = re.compile(r"nvml_\w+|tegra_gr_clock")
TEXTURE_REFERENCE = re.compile(r"^\s*(?:static\s+)?texture\s*<", re.MULTILINE)
NO_TEXTURES = (
    "texture references (texmem_args) were removed in CUDA 12; pass the array as an argument and "
    "read it with __ldg, or declare an operation and use plan.texture"
)
NO_SETTINGS = (
    "kernelsweep never changes a GPU's clocks or power limit; remove it, set them with nvidia-smi "
    "before each run, or replay a cache with simulation_mode=True"
)


def search_of(call: SimpleNamespace) -> Search:
    """`call.old` holds the keywords that Kernel Tuner no longer has."""
    strategy, options = call.strategy, call.strategy_options or {}
    chosen = {RENAMED_OPTIONS.get(name, name): value for name, value in options.items()}
    for name, value in call.old.items():
        if name == "sample_fraction":
            if value and strategy in (None, "random_sample"):
                strategy, chosen["fraction"] = "random_sample", value
        elif name == "method":
            if value:
                chosen["method"] = value
        elif name not in IGNORED:
            raise TypeError(f"tune_kernel: {unknown_name('argument', name, vars(call))}")
    chosen.pop("searchspace_construction_options", None)
    strategy, seed = strategy or "brute_force", call.seed
    if seed is None and strategy != "brute_force":  # follow the two generators that scripts seed
        seed = random.getrandbits(31) ^ int(np.random.randint(2**31))
    objectives = _objectives(call.objective, call.objective_higher_is_better, call.objectives)
    return Search(strategy, chosen, objectives=objectives, seed=int(seed or 0))


def _objectives(objective: Any, higher_is_better: Any, objectives: Any) -> list[Objective]:
    if objectives:
        if not isinstance(objectives, Mapping):
            raise InputError('objectives maps names to whether higher is better: {"time": False}')
        objective, higher_is_better = list(objectives), list(objectives.values())
    names = objective if isinstance(objective, list) else [objective or "time"]
    senses = higher_is_better if isinstance(higher_is_better, list) else [higher_is_better]
    return [
        Objective(
            "time_us" if name == "time" else name, util.get_objective_defaults(name, sense)[1]
        )
        for name, sense in zip(names, senses * (len(names) // len(senses)), strict=True)
    ]


def refuse_settings(names: Iterable[str], observers: Iterable[Any]) -> None:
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


def refuse_textures(texmem_args: object, cuda_texts: list[str]) -> None:
    unconditional = re.sub(r"(?s)/\*.*?\*/|#\s*if.*?#\s*endif", "", "\n".join(cuda_texts))
    if texmem_args or TEXTURE_REFERENCE.search(unconditional):
        raise InputError(NO_TEXTURES)
