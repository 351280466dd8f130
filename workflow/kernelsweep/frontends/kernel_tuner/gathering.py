"""Bring the calls of all scripts into the tables."""

from kernelsweep.core.records import Row

CALLS = "calls"  # the table, in a script's output, of its calls: each with rows by table
IDENTITY = ("device", "operation", "size", "implementation")


def add_calls(rows: dict[str, list[Row]], labels: set[str]) -> None:
    """Host functions run on the CPU whichever device the job was for, so another device's job may
    hold the same call: the first counts. `hosts` names the devices that this run's jobs used."""
    calls: dict[tuple[str, ...], Row] = {}
    for call in rows[CALLS]:
        calls.setdefault(tuple(call["summary"][column] for column in IDENTITY), call)
    declared = {}
    for (device, operation, _, implementation), call in calls.items():
        rows["trials"] += call["trials"]
        rows["summary"].append(call["summary"])
        declared[operation, implementation] = call["catalogue"]
        if call["job"] in labels and call["summary"]["origin"] == "measured":
            rows["hosts"].append({"device": device})
    rows["catalogue"] += declared.values()
