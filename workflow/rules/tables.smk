rule tables:
    """Gather all rows into parquet tables."""
    input:
        JOBS.measurements(),
    output:
        TABLES,
        JOBS.tables_marker(),
    shell:
        "{STAGE} tables"
