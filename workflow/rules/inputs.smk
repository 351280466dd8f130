rule inputs:
    """Make the seeded inputs and the float64 reference."""
    input:
        PIPELINE.receipts_of("inputs"),


rule inputs_job:
    output:
        RECEIPTS / "{device}/{operation}/inputs-{key}.json",
    log:
        RECEIPTS / "{device}/{operation}/inputs-{key}.log",
    priority: 3
    group:
        BY_OPERATION
    threads: IN_A_LANE
    resources:
        **ON_A_LANE,
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} inputs --device={wildcards.device:q} --operation={wildcards.operation:q} --output={output:q}"
