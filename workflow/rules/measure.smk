rule measure:
    """Time finalists, untuned defaults and baselines together."""
    input:
        PIPELINE.receipts_of("measure"),


rule measure_job:
    input:
        PIPELINE.before_measure,
    output:
        RECEIPTS / "{device}/{operation}/measure-{key}.json",
    log:
        RECEIPTS / "{device}/{operation}/measure-{key}.log",
    group:
        BY_OPERATION
    threads: ALONE
    resources:
        **ON_DEVICE,
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} measure --device={wildcards.device:q} --operation={wildcards.operation:q} --output={output:q}"
