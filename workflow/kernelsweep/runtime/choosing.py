"""Choose what a call runs: the best configuration that is valid for it, and has been verified."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from kernelsweep.core.device import Device
from kernelsweep.core.errors import TrialError
from kernelsweep.core.records import Config
from kernelsweep.declaration.contenders import Implementation
from kernelsweep.declaration.operation import Dimensions, Operation
from kernelsweep.declaration.plan import Buffer
from kernelsweep.runtime import ArgumentError
from kernelsweep.runtime.call import NO_KERNEL, CallSite, PreparedCall
from kernelsweep.runtime.first_use import Verdicts
from kernelsweep.runtime.matching import Match
from kernelsweep.runtime.recording import Recorder
from kernelsweep.runtime.standings import Choice, Standings

STARTS = 4  # of the usual choices, which tuning at a shape has to beat
MOST_FAILED_CHECKS = 3  # of one implementation; each takes seconds, and the rest are hardly better

Buffers = Callable[..., Mapping[str, Buffer]]  # of the items of a reference's configuration


class Chooser:
    def __init__(self, operation: Operation, project: Path, timeout: float, tunes: bool) -> None:
        self._tunes, self._recorder = tunes, Recorder(operation)
        self.found_wrong: set[tuple[str, str]] = set()  # while tuning
        self._operation, self._project, self._timeout = operation, project, timeout
        self._known: dict[Device, tuple[Standings, Verdicts]] = {}
        self._refusals: dict[Hashable, str] = {}

    def pass_over(self, call: PreparedCall, reason: str) -> None:
        """Only a call shows whether a callable refuses a size."""
        self._refusals[call.choice.identity, repr(call.dimensions)] = reason

    def prepare(self, site: CallSite, match: Match, buffers: Buffers, pins: Config) -> PreparedCall:
        operation, dimensions = self._operation, match.dimensions
        if match.is_empty:
            return PreparedCall(NO_KERNEL, site, match, buffers())
        if not any(operation.reference_config(i.tune) for i in operation.implementations.values()):
            own = buffers()  # a wrong shape is the first thing to hear of
            if not any(own[output].size for output in operation.outputs):
                return PreparedCall(NO_KERNEL, site, match, own)
        self._recorder.note(dimensions)
        standings, verdicts = self._on(site)
        reasons: dict[str, object] = {}
        failed = Counter[str]()
        for choice in self._choices(site, match, pins):
            name, reason = choice.implementation, standings.fault_of(choice)
            reason = reason or self._refusals.get((choice.identity, repr(dimensions)))
            if not reason and failed[name] < MOST_FAILED_CHECKS:
                own = buffers(*operation.reference_config(choice.config).items())
                if not any(own[output].size for output in operation.outputs):
                    return PreparedCall(NO_KERNEL, site, match, own)
                nbytes = sum(each.nbytes for each in own.values())
                try:
                    if not operation.implementations[name].is_callable:
                        site.plan(choice, dimensions, list(own.values()))
                    is_vouched_for = standings.vouch_for(choice)
                    if not (
                        reason := verdicts.objection(choice, is_vouched_for, dimensions, nbytes)
                    ):
                        return PreparedCall(choice, site, match, own)
                    failed[name] += 1
                except (TrialError, ValueError) as invalid:
                    reason = str(invalid)
            reasons.setdefault(name, reason)
        said = "; ".join(f"{name}: {reason}" for name, reason in reasons.items())
        raise ArgumentError(
            f"no configuration is right and valid for these arrays on {site.device.name}: "
            f"{said or 'each is ruled out by its `where`'}"
        )

    def _choices(self, site: CallSite, match: Match, pins: Config) -> Iterator[Choice]:
        seen = set()
        for group in site.implementation_groups():
            for choice in self._of_group(site, group, match.dimensions, pins):
                if choice.identity not in seen:
                    seen.add(choice.identity)
                    yield choice

    def _of_group(
        self, site: CallSite, group: list[Implementation], dimensions: Dimensions, pins: Config
    ) -> Iterator[Choice]:
        (standings, verdicts), names = self._on(site), [each.name for each in group]
        yield from standings.measured_at(group, dimensions, pins)
        if self._tunes and group and verdicts.tuned(names, dimensions, pins) is None:
            starts = list(islice(standings.choices(group, dimensions, pins), STARTS))
            wrong = verdicts.tune(names, dimensions, pins, starts, standings.winners)
            self.found_wrong |= {each.identity for each in wrong}
        if verdicts.has_tuned:
            yield from verdicts.tuned(names, dimensions, pins) or ()
        yield from standings.choices(group, dimensions, pins)

    def _on(self, site: CallSite) -> tuple[Standings, Verdicts]:
        if (device := site.device) not in self._known:
            self._known[device] = (
                Standings(self._operation, device, self._project),
                Verdicts(self._operation, device, site.place, self._timeout),
            )
        return self._known[device]
