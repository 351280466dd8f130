rule environment:
    """Describe each device and measure its ceilings."""
    input:
        JOBS.outputs("environment"),


rule environment_job:
    output:
        "results/{device}/environment-{key}.json",
    log:
        "results/{device}/environment-{key}.log",
    priority: 4
    threads: ALONE
    resources:
        **ON_DEVICE,
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} environment --device={wildcards.device:q} --output={output:q}"
