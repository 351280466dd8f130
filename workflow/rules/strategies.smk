if RENDER_ONLY:

    rule strategies:
        """Replay the sweeps of tables that came from another machine, and measure nothing."""
        shell:
            "{STAGE} strategies && {STAGE} report"

else:

    rule strategies:
        """Replay the exhaustive sweeps with several strategies, and plot how they converge."""
        input:
            JOBS.outputs("strategies"),
            "results/strategies.parquet",
            EVERYTHING,
        localrule: True
        shell:
            "{STAGE} verdict"

    rule strategies_job:
        input:
            TABLES,
            JOBS.tables_marker(),
        output:
            JOBS.strategies(),
            "results/strategies.parquet",
        shell:
            "{STAGE} strategies"
