"""Find the kernels with `@triton.autotune` that a callable uses, and name their configurations."""

import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from kernelsweep.core.records import Config
from kernelsweep.declaration.reachable import reachable_from, referents


@dataclass(frozen=True, eq=False)
class Autotuned:
    kernel: Any  # Triton's `Autotuner`
    parameters: tuple[str, ...]
    configs: dict[tuple[Any, ...], Any]  # each `triton.Config`, by the parameters' values

    @classmethod
    def of(cls, kernel: Any, taken: Collection[str], is_alone: bool) -> "Autotuned":
        """A parameter for each keyword that varies, where those tell the configurations apart.
        Otherwise there is one, whose values are the configurations as text."""
        keywords = [each.all_kwargs() for each in kernel.configs]
        first = keywords[0]
        names = tuple(n for n in first if any(own.get(n) != first[n] for own in keywords))
        points = [tuple(map(own.get, names)) for own in keywords]
        is_plain = all(isinstance(v, int | float | str) for point in points for v in point)
        if is_alone and is_plain and len({*points}) == len(points) and not {*names} & {*taken}:
            return cls(kernel, names, dict(zip(points, kernel.configs, strict=True)))
        name = kernel.base_fn.__name__
        name += f"_{len(taken)}" * (name in taken)
        numbered = enumerate(kernel.configs)
        return cls(kernel, (name,), {(f"{number}: {each}",): each for number, each in numbered})

    @property
    def space(self) -> dict[str, list[Any]]:
        columns = zip(self.parameters, zip(*self.configs, strict=True), strict=True)
        return {name: list(dict.fromkeys(values)) for name, values in columns}

    def lists(self, *values: Any) -> bool:
        return values in self.configs

    def chosen_by(self, config: Config) -> Any:
        return self.configs[tuple(map(config.get, self.parameters))]


def autotuners_of(function: Callable[..., Any], follow_imports: bool) -> list[Any]:
    """Those with several configurations."""
    reached = reachable_from(
        function, lambda each: () if _is_autotuner(each) else referents(each, follow_imports)
    )
    return [each for each in reached if _is_autotuner(each) and len(each.configs) > 1]


def _is_autotuner(candidate: object) -> bool:
    triton = sys.modules.get("triton")
    return triton is not None and isinstance(candidate, triton.runtime.Autotuner)
