"""The search settings of a run: checked before any work, and named for a sweep's key."""

from collections.abc import Sequence

from kernelsweep.config.settings import Settings
from kernelsweep.config.targets import Target
from kernelsweep.core.errors import InputError
from kernelsweep.core.files import digest
from kernelsweep.declaration.operation import Operation
from kernelsweep.search.choice import rehearse, search_for, strategy_identity, strategy_named
from kernelsweep.search.goal import check_metrics, goal_for


def check_search(
    settings: Settings, operations: Sequence[Operation], targets: Sequence[Target]
) -> None:
    for name in settings.replay_strategies:
        strategy_named(name)
    everyone = [settings, *map(settings.for_operation, settings.overrides)]
    for own in {digest(each.strategy, each.strategy_options): each for each in everyone}.values():
        rehearse(search_for(own))
    for operation in operations:
        goal = goal_for(operation, settings.for_operation(operation.name).objective)
        check_metrics(operation, goal)
        on_cpu = any(each.kind == "cpu" for each in targets) and operation.implementations_on("cpu")
        if goal.needs_energy and on_cpu:
            raise InputError(
                f"{operation.name}: the objective needs energy, which is read from NVML and so "
                "on NVIDIA GPUs only; choose another objective, or devices=[gpu]"
            )


def search_identity(settings: Settings) -> object:
    """All that the user gave to steer a sweep, apart from the objectives."""
    how = search_for(settings)
    return strategy_identity(settings.strategy), how.options, how.budget, how.seconds


def replay_identity(settings: Settings) -> object:
    """All that steers a replay."""
    everyone = {"": settings} | {name: settings.for_operation(name) for name in settings.overrides}
    own = {
        name: (strategy_identity(each.strategy), each.strategy_options, each.budget)
        for name, each in everyone.items()
    }
    listed = [strategy_identity(name) for name in settings.replay_strategies]
    return own, listed, settings.seed, settings.replay_seeds
