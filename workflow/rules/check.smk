rule check:
    """Run each implementation on the edge sizes and hard values."""
    input:
        PIPELINE.receipts_of("check"),
    log:
        RECEIPTS / "check-verdict.log",
    localrule: True
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} verdict --of=check"


rule check_job:
    output:
        RECEIPTS / "{device}/{operation}/check-{key}.json",
    log:
        RECEIPTS / "{device}/{operation}/check-{key}.log",
    priority: 2
    group:
        BY_OPERATION
    threads: IN_A_LANE
    resources:
        **ON_A_LANE,
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} check --device={wildcards.device:q} --operation={wildcards.operation:q} --output={output:q}"
