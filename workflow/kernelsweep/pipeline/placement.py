"""Where a job runs: its share of this machine, or what it asks of a cluster."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from kernelsweep.pipeline.run import Run

# Enough for the shipped operations at `suite=full`. The config key `cluster` changes them.
USUAL_RESOURCES = {"cpus_per_task": 8, "mem_mb": 48_000, "runtime": 10}
PARTS_OF_A_GROUP = 8  # no file links an operation's check to its other jobs


def operation_in(wildcards: Any) -> str:
    """Rules give this wildcard different names: `--dag` leaves out one that a job's inputs have."""
    return next((value for name, value in wildcards.items() if name.startswith("operation")), "")


class Placement:
    """Functions of the wildcards of a job that uses a device."""

    def __init__(self, workflow: Any, run: Run) -> None:
        self._workflow, self._run = workflow, run

    def threads(self, wildcards: Any) -> int:
        """So many that no more jobs run at once than there are devices to give them."""
        here = self._workflow.local_exec and self._workflow.is_main_process
        devices = len(self._run.target(wildcards.device).present()) if here else 1
        return max((self._workflow.cores or 1) // max(devices, 1), 1)

    def group(self, wildcards: Any) -> str:
        """An operation's jobs take seconds each, so a cluster runs them as one."""
        name = f"{wildcards.device}-{operation_in(wildcards)}"
        # Snakemake has these settings only once it is building the graph of jobs.
        if grouping := self._workflow.group_settings:
            grouping.group_components = {name: PARTS_OF_A_GROUP, **grouping.group_components}
        return name

    @property
    def resources(self) -> dict[str, Callable[[Any], Any]]:
        given = {name for own in self._run.settings.cluster.values() for name in own}
        return {name: partial(self._resource, name) for name in {"gpu", *USUAL_RESOURCES, *given}}

    def _resource(self, name: str, wildcards: Any) -> Any:
        target = self._run.target(wildcards.device)
        own = self._run.settings.cluster.get(target.model, {})
        # The plugin takes `gres` or `gpu`, and would ask for both.
        asks = target.kind == "gpu" and not str(own.get("gres")).startswith("gpu")
        return ({**USUAL_RESOURCES, "gpu": 1 if asks else None} | own).get(name)


def with_cluster_threads(run: Run) -> Run:
    """On a cluster a job has the cores that it asks for, whatever the head node has."""

    def threads(label: str) -> int:
        own = run.settings.cluster.get(run.target(label).model, {})
        asked = int((USUAL_RESOURCES | own)["cpus_per_task"])
        return min(asked, run.settings.cores or asked)

    return replace(run, threads={label: threads(label) for label in run.threads})
