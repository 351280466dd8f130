rule dispatch:
    """Learn which configuration suits the shapes between the sizes, and add that to the report."""
    input:
        EVERYTHING,
    log:
        RECEIPTS / "dispatch.log",
    localrule: True
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} verdict"


rule dispatch_job:
    input:
        PIPELINE.after_measure,
    output:
        RECEIPTS / "{device}/{operation_studied}/dispatch-{key}.json",
    log:
        RECEIPTS / "{device}/{operation_studied}/dispatch-{key}.log",
    threads: ALONE
    resources:
        **ON_DEVICE,
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} dispatch --device={wildcards.device:q} --operation={wildcards.operation_studied:q} --output={output:q}"
