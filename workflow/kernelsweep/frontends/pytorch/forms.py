"""The two forms of a problem, behind one interface: KernelBench's modules and GPU MODE's tasks."""

import inspect
import os
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from kernelsweep.config.problems import ProblemFiles
from kernelsweep.core.errors import InputError, LaunchError
from kernelsweep.core.files import read_text
from kernelsweep.frontends.pytorch import tasks, texts

PARAMETER_SEED, CALL_SEED = 42, 43
DEVICE = torch.device("cuda" if os.environ.get("CUDA_VISIBLE_DEVICES") else "cpu")

Function = Callable[..., Any]


def seed_all(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    seed_torch(seed)


def seed_torch(seed: int) -> None:
    for generator in generators():
        generator.manual_seed(seed)


def generators() -> list[torch.Generator]:
    if DEVICE.type == "cpu":
        return [torch.default_generator]
    torch.cuda.init()
    return [torch.default_generator, torch.cuda.default_generators[0]]


def draws_so_far() -> bytes:
    return b"".join(each.get_state().numpy().tobytes() for each in generators())


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, tuple | list | dict):
        for each in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(each)
    elif tree is not None:
        yield tree


def mapped(function: Function, tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: mapped(function, each) for key, each in tree.items()}
    if isinstance(tree, tuple | list):
        parts = (mapped(function, each) for each in tree)
        return getattr(tree, "_make", list if isinstance(tree, list) else tuple)(parts)
    return tree if tree is None else function(tree)


class Form:
    """A problem's file, run as a module that candidates can import by its name."""

    def __init__(self, files: ProblemFiles) -> None:
        path, self._is_task = Path(files.problem), files.task is not None
        sys.path += map(str, [path.parent, *tasks.folders(files.task)])
        on_cpu = DEVICE.type == "cpu"
        self.module = texts.run_module(path, read_text(path), files.constants, path.stem, on_cpu)
        needed = ("generate_input", "ref_kernel") if self._is_task else ("Model", "get_inputs")
        for name in (name for name in needed if not hasattr(self.module, name)):
            raise InputError(f"{path} defines no {name}")
        self.check: Function | None = getattr(self.module, "check_implementation", None)

    def arguments(self, case: Mapping[str, Any], seed: int) -> list[Any]:
        seed_all(seed)
        if not self._is_task:
            return list(self.module.get_inputs())
        own_seed = {"seed": (case["seed"] + seed) % 2**31} if "seed" in case else {}
        return [self.module.generate_input(**{**case, **own_seed})]

    def model(self) -> Function:
        return self.module.ref_kernel if self._is_task else self._constructed(self.module.Model)

    def candidate(self, module: Any) -> Function:
        name = "custom_kernel" if self._is_task else "ModelNew"
        if not hasattr(module, name):
            raise LaunchError(f"{Path(module.__file__).name} defines no {name}")
        return module.custom_kernel if self._is_task else self._constructed(module.ModelNew)

    def _constructed(self, kind: type) -> Function:
        seed_all(PARAMETER_SEED)
        given: Any = getattr(self.module, "get_init_inputs", list)()
        seed_all(PARAMETER_SEED)
        made = kind(*given)
        return made.to(DEVICE) if isinstance(made, torch.nn.Module) else made


def argument_names(function: Function) -> list[str]:
    taken = inspect.signature(getattr(function, "forward", function)).parameters.values()
    return [each.name for each in taken if each.kind is not each.VAR_POSITIONAL]


def state_of(function: Function) -> dict[str, torch.Tensor]:
    return dict(function.state_dict()) if isinstance(function, torch.nn.Module) else {}
