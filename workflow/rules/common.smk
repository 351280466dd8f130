from pathlib import Path

from kernelsweep.pipeline import snakefile
from kernelsweep.pipeline.receipts import REPORT_FILE, STRATEGIES_FILE, TABLE_FILES
from kernelsweep.pipeline.keys import KEY_LENGTH
from kernelsweep.pipeline.placement import Placement

PIPELINE = snakefile.Pipeline(workflow, config)

# A job's output is a receipt. Its measurements go into results/, where Snakemake deletes nothing.
RECEIPTS = PIPELINE.run.receipts
EVERYTHING = [RECEIPTS / "report.json"]

# For jobs that use a device.
PLACEMENT = Placement(workflow, PIPELINE.run, lambda: PIPELINE.jobs)
ALONE, ON_DEVICE, BY_OPERATION = PLACEMENT.threads, PLACEMENT.resources, PLACEMENT.group
IN_A_LANE, ON_A_LANE = PLACEMENT.threads_in_a_lane, PLACEMENT.resources_in_a_lane


wildcard_constraints:
    device="[^/]+",
    operation="[^/]+",
    operation_tuned="[^/]+",
    operation_measured="[^/]+",
    operation_studied="[^/]+",
    implementation="[^/-]+",
    key=f"[0-9a-f]{{{KEY_LENGTH}}}",


def stage_command(wildcards, threads):
    """It names `threads` so that Snakemake does not take a change in it as a reason to rerun."""
    return PIPELINE.command()


def for_snakemake_report(wildcards):
    """Marked as inputs: were they outputs, Snakemake would delete them before each build."""
    categories = {
        "Overview": ("reports/plots/overview", "{name}.svg"),
        "Operations": ("reports/plots/operations", "{name}.svg"),
        "Strategies": ("reports/plots/strategies", "{name}.svg"),
        "Tables": ("reports/data", "{name}.csv"),
    }
    for category, (folder, pattern) in categories.items():
        if Path(folder).is_dir():
            yield report(folder, patterns=[pattern], category=category, labels={"name": "{name}"})


EVERYTHING.append(for_snakemake_report)
