rule imports:
    """Read Kernel Tuner caches and T4 results."""
    input:
        PIPELINE.receipts_of("imports"),


rule imports_job:
    output:
        RECEIPTS / "imported/imports-{key}.json",
    log:
        RECEIPTS / "imported/imports-{key}.log",
    priority: 5
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} imports --output={output:q}"
