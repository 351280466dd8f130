include: "workflow/Snakefile"


snakefile.hush(workflow)


rule all:
    """Every stage, then the verdict."""
    default_target: True
    input:
        EVERYTHING,
    log:
        RECEIPTS / "all.log",
    localrule: True
    params:
        stage=stage_command,
    shell:
        "{params.stage} --log={log:q} verdict"
