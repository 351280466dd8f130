rule imports:
    """Read Kernel Tuner caches and T4 results."""
    input:
        JOBS.outputs("imports"),


rule imports_job:
    output:
        "results/imports-{key}.json",
    priority: 5
    shell:
        "{STAGE} imports --output={output:q}"
