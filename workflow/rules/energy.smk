rule energy:
    """Measure the energy of the winners and baselines, and add it to the report."""
    input:
        EVERYTHING,
    log:
        "results/energy.log",
    localrule: True
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} verdict"


rule energy_job:
    input:
        lambda wildcards: jobs_of(wildcards).measure(),
    output:
        "results/{device}/{operation}/energy-{key}.json",
    log:
        "results/{device}/{operation}/energy-{key}.log",
    threads: ALONE
    resources:
        **ON_DEVICE,
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} energy --device={wildcards.device:q} --operation={wildcards.operation:q} --output={output:q}"
