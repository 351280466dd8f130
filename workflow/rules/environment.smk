rule environment:
    """Describe each device and measure its ceilings."""
    input:
        PIPELINE.receipts_of("environment"),


rule environment_job:
    output:
        RECEIPTS / "{device}/environment-{key}.json",
    log:
        RECEIPTS / "{device}/environment-{key}.log",
    priority: 4
    threads: ALONE
    resources:
        **ON_DEVICE,
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} environment --device={wildcards.device:q} --output={output:q}"
