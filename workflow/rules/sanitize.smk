rule sanitize:
    """Run the winners under compute-sanitizer, and report its findings."""
    input:
        EVERYTHING,
    log:
        "results/sanitize.log",
    localrule: True
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} verdict"


rule sanitize_job:
    input:
        lambda wildcards: jobs_of(wildcards).measure(),
    output:
        "results/{device}/{operation}/sanitize-{key}.json",
    log:
        "results/{device}/{operation}/sanitize-{key}.log",
    resources:
        **ON_DEVICE,
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} sanitize --device={wildcards.device:q} --operation={wildcards.operation:q} --output={output:q}"
