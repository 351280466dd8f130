rule report:
    """Render the plots and pages."""
    input:
        RECEIPTS / "report.json",
    log:
        RECEIPTS / "report-verdict.log",
    localrule: True
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} verdict --of=report"


rule report_job:
    input:
        PIPELINE.before_report,
    output:
        REPORT_FILE,
        RECEIPTS / "report.json",
    log:
        RECEIPTS / "report.log",
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} report"
