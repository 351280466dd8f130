"""The compilers that the config names."""

import os
import shlex
import shutil

from kernelsweep.config.settings import Settings
from kernelsweep.core.errors import InputError, about


def choose_compilers(settings: Settings) -> None:
    for key, variable in {"c_compiler": "CC", "fortran_compiler": "FC"}.items():
        if command := getattr(settings, key):
            os.environ[variable] = command
        with about(key if command else f"the environment variable {variable}"):
            for program in shlex.split(os.environ.get(variable, ""))[:1]:
                if not shutil.which(program):
                    raise InputError(f"there is no compiler named {program}")
