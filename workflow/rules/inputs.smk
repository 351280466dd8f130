rule inputs:
    """Make the seeded inputs and the float64 reference."""
    input:
        JOBS.outputs("inputs"),


rule inputs_job:
    output:
        "results/{device}/{operation}/inputs-{key}.json",
    priority: 3
    group:
        BY_OPERATION
    threads: ALONE
    resources:
        **ON_DEVICE,
    shell:
        "{STAGE} inputs --device={wildcards.device:q} --operation={wildcards.operation:q} --output={output:q}"
