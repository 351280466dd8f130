rule strategies:
    """Replay the exhaustive sweeps with several strategies, and plot how they converge."""
    input:
        EVERYTHING,
    log:
        RECEIPTS / "strategies-verdict.log",
    localrule: True
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} verdict"


rule strategies_job:
    input:
        PIPELINE.before_strategies,
    output:
        STRATEGIES_FILE,
        RECEIPTS / "strategies.json",
    log:
        RECEIPTS / "strategies.log",
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} strategies"
