rule profile:
    """Run the winners under Nsight Compute, and add its figures to the report."""
    input:
        EVERYTHING,
    log:
        RECEIPTS / "profile.log",
    localrule: True
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} verdict"


rule profile_job:
    input:
        PIPELINE.after_measure,
    output:
        RECEIPTS / "{device}/{operation_studied}/profile-{key}.json",
    log:
        RECEIPTS / "{device}/{operation_studied}/profile-{key}.log",
    threads: ALONE
    resources:
        **ON_DEVICE,
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} profile --device={wildcards.device:q} --operation={wildcards.operation_studied:q} --output={output:q}"
