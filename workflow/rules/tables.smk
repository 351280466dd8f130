rule tables:
    """Gather all rows into parquet tables."""
    input:
        JOBS.measurements(),
    output:
        TABLES,
        JOBS.tables_marker(),
    log:
        "results/tables.log",
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} tables"
