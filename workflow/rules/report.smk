rule report:
    """Render the plots and pages."""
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
