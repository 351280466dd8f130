READ_ONLY_TARGETS = {"report", "publish", "strategies"}
# The tables came from another machine, and nothing that is asked for needs a measurement.
RENDER_ONLY = (
    JOBS.only_others_measured() and set(JOBS.run.requested or ["all"]) <= READ_ONLY_TARGETS
)

if RENDER_ONLY:

    rule report:
        """Render tables that came from another machine, and measure nothing."""
        log:
            "results/report.log",
        params:
            stage=stage_command,
        shell:
            "{params.stage} --log={log:q} report"

else:

    rule report:
        """Render the plots and pages."""
        input:
            TABLES,
            JOBS.tables_marker(),
            JOBS.outputs("strategies"),
        output:
            REPORT,
        log:
            "results/report.log",
        params:
            stage=stage_command,
        shell:
            "{params.stage} --log={log:q} report"
