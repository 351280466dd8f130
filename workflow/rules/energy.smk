rule energy:
    """Measure the energy of the winners and baselines, and add it to the report."""
    input:
        EVERYTHING,
    log:
        RECEIPTS / "energy.log",
    localrule: True
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} verdict"


rule energy_job:
    input:
        PIPELINE.after_measure,
    output:
        RECEIPTS / "{device}/{operation_studied}/energy-{key}.json",
    log:
        RECEIPTS / "{device}/{operation_studied}/energy-{key}.log",
    threads: ALONE
    resources:
        **ON_DEVICE,
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} energy --device={wildcards.device:q} --operation={wildcards.operation_studied:q} --output={output:q}"
