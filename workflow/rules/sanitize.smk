rule sanitize:
    """Run the winners under compute-sanitizer, and report its findings."""
    input:
        EVERYTHING,
    log:
        RECEIPTS / "sanitize.log",
    localrule: True
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} verdict"


rule sanitize_job:
    input:
        PIPELINE.after_measure,
    output:
        RECEIPTS / "{device}/{operation_studied}/sanitize-{key}.json",
    log:
        RECEIPTS / "{device}/{operation_studied}/sanitize-{key}.log",
    resources:
        **ON_A_LANE,
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} sanitize --device={wildcards.device:q} --operation={wildcards.operation_studied:q} --output={output:q}"
