rule publish:
    """Pack the report for a static host, without user names, host names or paths."""
    input:
        [] if RENDER_ONLY else REPORT,
    localrule: True
    shell:
        "{STAGE} publish"


rule published:
    """Render the results in results/published/, and measure nothing."""
    localrule: True
    shell:
        "{STAGE} published"
