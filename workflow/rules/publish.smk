rule publish:
    """Pack the report for a static host, without user names, host names or paths."""
    input:
        RECEIPTS / "report.json",
    log:
        RECEIPTS / "publish.log",
    localrule: True
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} publish && {params.stage} --log={log:q} verdict --of=tables"


rule published:
    """Render the results in results/published/, and measure nothing."""
    log:
        RECEIPTS / "published.log",
    localrule: True
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} published"
