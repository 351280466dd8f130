rule environment:
    """Describe each device and measure its ceilings."""
    input:
        JOBS.outputs("environment"),


rule environment_job:
    output:
        "results/{device}/environment-{key}.json",
    priority: 4
    threads: ALONE
    resources:
        **ON_DEVICE,
    shell:
        "{STAGE} environment --device={wildcards.device:q} --output={output:q}"
