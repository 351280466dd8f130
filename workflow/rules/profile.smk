rule profile:
    """Run the winners under Nsight Compute, and add its figures to the report."""
    input:
        EVERYTHING,
    localrule: True
    shell:
        "{STAGE} verdict"


rule profile_job:
    input:
        lambda wildcards: jobs_of(wildcards).measure(),
    output:
        "results/{device}/{operation}/profile-{key}.json",
    threads: ALONE
    resources:
        **ON_DEVICE,
    shell:
        "{STAGE} profile --device={wildcards.device:q} --operation={wildcards.operation:q} --output={output:q}"
