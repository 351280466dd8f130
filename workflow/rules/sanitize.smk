rule sanitize:
    """Run the winners under compute-sanitizer, and report its findings."""
    input:
        EVERYTHING,
    localrule: True
    shell:
        "{STAGE} verdict"


rule sanitize_job:
    input:
        lambda wildcards: jobs_of(wildcards).measure(),
    output:
        "results/{device}/{operation}/sanitize-{key}.json",
    resources:
        **ON_DEVICE,
    shell:
        "{STAGE} sanitize --device={wildcards.device:q} --operation={wildcards.operation:q} --output={output:q}"
