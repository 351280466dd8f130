include: "workflow/Snakefile"


pipeline.hush(workflow)


rule all:
    """Every stage, then the verdict."""
    default_target: True
    input:
        EVERYTHING,
    localrule: True
    shell:
        "{STAGE} verdict"
