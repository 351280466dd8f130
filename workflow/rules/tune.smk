rule tune:
    """Sweep each implementation, verifying every trial."""
    input:
        PIPELINE.receipts_of("tune"),
    log:
        RECEIPTS / "tune-verdict.log",
    localrule: True
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} verdict --of=tune"


# A job covers all sizes, because starting one takes longer than most sweeps.
rule tune_job:
    input:
        PIPELINE.before_tune,
    output:
        RECEIPTS / "{device}/{operation_tuned}/tune-{implementation}-{key}.json",
    log:
        RECEIPTS / "{device}/{operation_tuned}/tune-{implementation}-{key}.log",
    priority: 1
    group:
        BY_OPERATION
    threads: IN_A_LANE
    resources:
        **ON_A_LANE,
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} tune --device={wildcards.device:q} --operation={wildcards.operation_tuned:q} --implementation={wildcards.implementation:q} --output={output:q}"
