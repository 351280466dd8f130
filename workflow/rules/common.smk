from kernelsweep import background, closing, pipeline
from kernelsweep.jobs import KEY_LENGTH, TABLE_FILES
from kernelsweep.placement import Placement

JOBS = pipeline.prepare(workflow, config)
STAGE = pipeline.stage_command(JOBS)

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
