import kernelsweep

configfile: "paper.yaml"

module sweep:
    snakefile: kernelsweep.SNAKEFILE
    config: config["kernelsweep"]

use rule * from sweep as sweep_*

rule paper:
    default_target: True
    input: "results/summary.parquet"
    output: "paper/table.tex"
    shell: "touch {output}"
