rule measure:
    """Time finalists, untuned defaults and baselines together."""
    input:
        JOBS.outputs("measure"),


rule measure_job:
    input:
        lambda wildcards: jobs_of(wildcards).tunes(),
    output:
        "results/{device}/{operation}/measure-{key}.json",
    log:
        "results/{device}/{operation}/measure-{key}.log",
    group:
        BY_OPERATION
    threads: ALONE
    resources:
        **ON_DEVICE,
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} measure --device={wildcards.device:q} --operation={wildcards.operation:q} --output={output:q}"
