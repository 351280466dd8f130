if JOBS.only_others_measured() and "report" in JOBS.run.requested:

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
        output:
            REPORT,
        shell:
            "{STAGE} report"
