rule check:
    """Run each implementation on the edge sizes and special values."""
    input:
        JOBS.outputs("check"),


rule check_job:
    output:
        "results/{device}/{operation}/check-{key}.json",
    log:
        "results/{device}/{operation}/check-{key}.log",
    priority: 2
    group:
        BY_OPERATION
    threads: ALONE
    resources:
        **ON_DEVICE,
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} check --device={wildcards.device:q} --operation={wildcards.operation:q} --output={output:q}"
