rule imports:
    """Read Kernel Tuner caches and T4 results."""
    input:
        JOBS.outputs("imports"),


rule imports_job:
    output:
        "results/imports-{key}.json",
    log:
        "results/imports-{key}.log",
    priority: 5
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} imports --output={output:q}"
