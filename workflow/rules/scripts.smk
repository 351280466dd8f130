rule scripts:
    """Run the Kernel Tuner scripts of the config."""
    input:
        JOBS.outputs("scripts"),


rule scripts_job:
    output:
        "results/{device}/scripts/script-{script}-{key}.json",
    log:
        "results/{device}/scripts/script-{script}-{key}.log",
    wildcard_constraints:
        script="[^/]+",
    threads: ALONE
    resources:
        **ON_DEVICE,
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} script --device={wildcards.device:q} --implementation={wildcards.script:q} --output={output:q}"
