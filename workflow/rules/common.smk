from pathlib import Path

from kernelsweep import background, closing, pipeline
from kernelsweep.jobs import KEY_LENGTH, TABLE_FILES
from kernelsweep.placement import Placement

JOBS = pipeline.prepare(workflow, config)

TABLES = [f"results/{name}.parquet" for name in TABLE_FILES]
REPORT = ["reports/index.html", JOBS.report_marker()]
# Snakemake rebuilds a missing file only if a target names it.
EVERYTHING = [*JOBS.outputs("inputs"), *JOBS.measurements(), JOBS.tables_marker(), *TABLES, *REPORT]

# For jobs that use a device.
PLACEMENT = Placement(workflow, JOBS.run)
ALONE, ON_DEVICE, BY_OPERATION = PLACEMENT.threads, PLACEMENT.resources, PLACEMENT.group


wildcard_constraints:
    device="[^/]+",
    operation="[^/]+",
    implementation="[^/-]+",
    key=f"[0-9a-f]{{{KEY_LENGTH}}}",


def jobs_of(wildcards):
    return JOBS.of(wildcards.device, wildcards.operation)


def stage_command(wildcards, threads):
    """It names `threads` so that Snakemake does not take a change in it as a reason to rerun."""
    return pipeline.stage_command(JOBS)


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
