rule tune:
    """Sweep each implementation, verifying every trial."""
    input:
        JOBS.outputs("tune"),


rule tune_job:
    input:
        lambda wildcards: jobs_of(wildcards).inputs(),
    output:
        "results/{device}/{operation}/tune-{implementation}-{key}.json",
    log:
        "results/{device}/{operation}/tune-{implementation}-{key}.log",
    priority: 1
    group:
        BY_OPERATION
    threads: ALONE
    resources:
        **ON_DEVICE,
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} tune --device={wildcards.device:q} --operation={wildcards.operation:q} --implementation={wildcards.implementation:q} --output={output:q}"
