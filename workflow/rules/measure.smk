rule measure:
    """Time finalists, untuned defaults and baselines together."""
    input:
        JOBS.outputs("measure"),


rule measure_job:
    input:
        lambda wildcards: jobs_of(wildcards).tunes(),
    output:
        "results/{device}/{operation}/measure-{key}.json",
    group:
        BY_OPERATION
    threads: ALONE
    resources:
        **ON_DEVICE,
    shell:
        "{STAGE} measure --device={wildcards.device:q} --operation={wildcards.operation:q} --output={output:q}"
