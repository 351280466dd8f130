if RENDER_ONLY:

    rule strategies:
        """Replay the sweeps of tables that came from another machine, and measure nothing."""
        log:
            "results/strategies.log",
        params:
            stage=stage_command,
        shell:
            "{params.stage} --log={log:q} strategies && {params.stage} --log={log:q} report"

else:

    rule strategies:
        """Replay the exhaustive sweeps with several strategies, and plot how they converge."""
        input:
            JOBS.outputs("strategies"),
            "results/strategies.parquet",
            EVERYTHING,
        log:
            "results/strategies.log",
        localrule: True
        params:
            stage=stage_command,
        shell:
            "{params.stage} --log={log:q} verdict"

    rule strategies_job:
        input:
            TABLES,
            JOBS.tables_marker(),
        output:
            JOBS.strategies(),
            "results/strategies.parquet",
        log:
            "results/strategies.log",
        params:
            stage=stage_command,
        shell:
            "{params.stage} --log={log:q} strategies"
