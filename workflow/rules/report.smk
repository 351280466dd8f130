from pathlib import Path

READ_ONLY_TARGETS = {"report", "publish", "strategies"}
# The tables came from another machine, and nothing that is asked for needs a measurement.
RENDER_ONLY = (
    JOBS.only_others_measured() and set(JOBS.run.requested or ["all"]) <= READ_ONLY_TARGETS
)

if RENDER_ONLY:

    rule report:
        """Render tables that came from another machine, and measure nothing."""
        shell:
            "{STAGE} report"

else:

    rule report:
        """Render the plots and pages."""
        input:
            TABLES,
            JOBS.tables_marker(),
            JOBS.outputs("strategies"),
        output:
            REPORT,
        shell:
            "{STAGE} report"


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
