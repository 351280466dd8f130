"""What differs when another workflow takes the rules through Snakemake's `module` statement."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kernelsweep.errors import InputError
from kernelsweep.jobs import STAGES
from kernelsweep.paths import CONFIG, RESULTS
from kernelsweep.settings import Settings, read_settings


def settings_and_targets(
    workflow: Any, config: Mapping[str, Any], targets: set[str]
) -> tuple[Settings, list[str]]:
    """The targets come back under our own names, whatever `use rule ... as` has called them."""
    module = workflow.modifier
    if module.is_main_snakefile():
        return read_settings(config), sorted(targets)
    if module.modify_path(str(RESULTS)) != str(RESULTS):
        raise InputError("a module's prefix cannot move kernelsweep's results; use --directory")
    # Once a module is given a config, config/config.yaml is the other workflow's.
    settings = read_settings(config, Path(os.devnull) if module.skip_configfile else CONFIG)
    return settings, sorted(stage for stage in STAGES if module.modify_rulename(stage) in targets)
