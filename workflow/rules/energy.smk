rule energy:
    """Measure the energy of the winners and baselines, and add it to the report."""
    input:
        EVERYTHING,
    localrule: True
    shell:
        "{STAGE} verdict"


rule energy_job:
    input:
        lambda wildcards: jobs_of(wildcards).measure(),
    output:
        "results/{device}/{operation}/energy-{key}.json",
    threads: ALONE
    resources:
        **ON_DEVICE,
    shell:
        "{STAGE} energy --device={wildcards.device:q} --operation={wildcards.operation:q} --output={output:q}"
