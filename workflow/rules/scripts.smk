rule scripts:
    """Run the Kernel Tuner scripts of the config."""
    input:
        PIPELINE.receipts_of("scripts"),
    log:
        RECEIPTS / "scripts-verdict.log",
    localrule: True
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} verdict --of=scripts"


rule scripts_job:
    output:
        RECEIPTS / "{device}/scripts/script-{script}-{key}.json",
    log:
        RECEIPTS / "{device}/scripts/script-{script}-{key}.log",
    wildcard_constraints:
        script="[^/]+",
    threads: ALONE
    resources:
        **ON_DEVICE,
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} script --device={wildcards.device:q} --implementation={wildcards.script:q} --output={output:q}"
