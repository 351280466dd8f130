rule check:
    """Run each implementation on the edge sizes and special values."""
    input:
        JOBS.outputs("check"),


rule check_job:
    output:
        "results/{device}/{operation}/check-{key}.json",
    priority: 2
    group:
        BY_OPERATION
    threads: ALONE
    resources:
        **ON_DEVICE,
    shell:
        "{STAGE} check --device={wildcards.device:q} --operation={wildcards.operation:q} --output={output:q}"
