"""Where a job runs: its share of this machine, or what it asks of a cluster."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from kernelsweep.bench.lanes import MOST_LANES, lanes_on
from kernelsweep.pipeline.jobs import Jobs
from kernelsweep.pipeline.run import Run

# Enough for the shipped operations at `suite=full`. The config key `cluster` changes them.
USUAL_RESOURCES = {"cpus_per_task": 8, "mem_mb": 48_000, "runtime": 10}
PARTS_OF_A_GROUP = 8  # no file links an operation's check to its other jobs
LANES = "gpu_lanes"  # a resource, of which a job takes one, or all for the whole device


def operation_in(wildcards: Any) -> str:
    """Rules give this wildcard different names: `--dag` leaves out one that a job's inputs have."""
    return next((value for name, value in wildcards.items() if name.startswith("operation")), "")


class Placement:
    """Functions of the wildcards of a job that uses a device."""

    def __init__(self, workflow: Any, run: Run, jobs: Callable[[], Jobs]) -> None:
        """The `jobs` are known only once Snakemake is building their graph."""
        self._workflow, self._run, self._jobs = workflow, run, jobs
        workflow.register_resource(LANES, MOST_LANES)

    def threads(self, wildcards: Any) -> int:
        """So many that no more jobs run at once than there are devices to give them."""
        here = self._workflow.local_exec and self._workflow.is_main_process
        devices = len(self._run.target(wildcards.device).present()) if here else 1
        return max((self._workflow.cores or 1) // max(devices, 1), 1)

    def threads_in_a_lane(self, wildcards: Any) -> int:
        """None, so that `--cores 1` starts a job for each lane."""
        return 0 if self._lanes(wildcards) > 1 else self.threads(wildcards)

    def _lanes(self, wildcards: Any) -> int:
        return self._jobs().of(wildcards.device, operation_in(wildcards)).lanes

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
        own = {name: partial(self._resource, name) for name in {"gpu", *USUAL_RESOURCES, *given}}
        return own | {LANES: lambda _: self._share(1)}

    @property
    def resources_in_a_lane(self) -> dict[str, Callable[[Any], Any]]:
        return self.resources | {LANES: lambda wildcards: self._share(self._lanes(wildcards))}

    def _share(self, lanes: int) -> int | None:
        return MOST_LANES // lanes if self._jobs().run.lanes > 1 else None

    def _resource(self, name: str, wildcards: Any) -> Any:
        target = self._run.target(wildcards.device)
        own = self._run.settings.cluster.get(target.model, {})
        # The plugin takes `gres` or `gpu`, and would ask for both.
        asks = target.kind == "gpu" and not str(own.get("gres")).startswith("gpu")
        return ({**USUAL_RESOURCES, "gpu": 1 if asks else None} | own).get(name)


def with_lanes(run: Run) -> Run:
    """For a run on one GPU of this machine. A single operation would not repay more workers."""
    devices = [device for target in run.targets for device in target.present()]
    if len(run.targets) == len(devices) == 1 < len(run.operation_names):
        return replace(run, lanes=min(lanes_on(devices[0], run.cores), len(run.operation_names)))
    return run


def with_cluster_threads(run: Run) -> Run:
    """On a cluster a job has the cores that it asks for, whatever the head node has."""

    def threads(label: str) -> int:
        own = run.settings.cluster.get(run.target(label).model, {})
        asked = int((USUAL_RESOURCES | own)["cpus_per_task"])
        return min(asked, run.settings.cores or asked)

    return replace(run, threads={label: threads(label) for label in run.threads})
