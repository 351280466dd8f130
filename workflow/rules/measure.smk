rule measure:
    """Time finalists, untuned defaults and baselines together."""
    input:
        PIPELINE.receipts_of("measure"),
    log:
        RECEIPTS / "measure-verdict.log",
    localrule: True
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} verdict --of=measure"


rule measure_job:
    input:
        PIPELINE.before_measure,
    output:
        RECEIPTS / "{device}/{operation_measured}/measure-{key}.json",
    log:
        RECEIPTS / "{device}/{operation_measured}/measure-{key}.log",
    group:
        BY_OPERATION
    threads: IN_A_LANE
    resources:
        **ON_A_LANE,
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} measure --device={wildcards.device:q} --operation={wildcards.operation_measured:q} --output={output:q}"
