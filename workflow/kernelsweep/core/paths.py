"""Where things are: in the user's project, and in the checkout or installed package."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]
# A wheel carries the Snakefile, the rules and the kernels along, laid out as in the checkout.
SHIPPED = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent.parent
SNAKEFILE = str(SHIPPED / "Snakefile")

CONFIG = Path("config/config.yaml")
RESULTS = Path("results")
PUBLISHED = RESULTS / "published"
HISTORY = RESULTS / "history"
REPORTS = Path("reports")
RUNS = Path(".snakemake/kernelsweep")
# Where `kernelsweep run` was started. Snakemake has left it before it reads the Snakefile.
START_VARIABLE = "KERNELSWEEP_STARTED_IN"
