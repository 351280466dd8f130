rule tables:
    """Gather all rows into parquet tables."""
    input:
        RECEIPTS / "tables.json",
    log:
        RECEIPTS / "tables-verdict.log",
    localrule: True
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} verdict --of=tables"


rule tables_job:
    input:
        PIPELINE.before_tables,
    output:
        TABLE_FILES,
        RECEIPTS / "tables.json",
    log:
        RECEIPTS / "tables.log",
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} tables"
