"""Accept what earlier Kernel Tuners did, and refuse what cannot be served, with a way forward."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from kernelsweep.core.errors import InputError, unknown_name
from kernelsweep.declaration.metrics import changes_clocks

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


def strategy_and_options(
    strategy: Any, options: Mapping[str, Any] | None, old: Mapping[str, Any], known: Iterable[str]
) -> tuple[Any, dict[str, Any]]:
    """`old` holds the keywords that are not among the `known` ones."""
    chosen = {RENAMED_OPTIONS.get(name, name): value for name, value in (options or {}).items()}
    for name, value in old.items():
        if name == "sample_fraction":
            if value and strategy in (None, "random_sample"):
                strategy, chosen["fraction"] = "random_sample", value
        elif name == "method":
            if value:
                chosen["method"] = value
        elif name not in IGNORED:
            raise TypeError(f"tune_kernel: {unknown_name('argument', name, known)}")
    chosen.pop("searchspace_construction_options", None)
    return strategy or "brute_force", chosen


def refuse_settings(names: Iterable[str], observers: Iterable[Any] = ()) -> None:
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


def refuse_textures(texmem_args: object, cuda_text: str) -> None:
    unconditional = re.sub(r"(?s)/\*.*?\*/|#\s*if.*?#\s*endif", "", cuda_text)
    if texmem_args or TEXTURE_REFERENCE.search(unconditional):
        raise InputError(NO_TEXTURES)
