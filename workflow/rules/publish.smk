rule publish:
    """Pack the report for a static host, without user names, host names or paths."""
    input:
        [] if RENDER_ONLY else REPORT,
    log:
        "results/publish.log",
    localrule: True
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} publish"


rule published:
    """Render the results in results/published/, and measure nothing."""
    log:
        "results/published.log",
    localrule: True
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} published"
