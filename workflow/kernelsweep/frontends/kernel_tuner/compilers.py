"""Turn a script's `compiler` and `compiler_options` into what compiles for this device today."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path

from kernelsweep.backends.gcc import banner_of
from kernelsweep.core.errors import Unavailable
from kernelsweep.declaration.includes import FILE_FLAGS, FOLDER_FLAGS

# Options that take the next word, which is joined to them here.
JOINED = ("-I", "-L", "-l", "-D", "-U")
ASSIGNED = re.compile(
    r"-arch|-code|-gencode|--gpu-\w+|--generate-code|-X(compiler|ptxas)|--?std"
    r"|-ccbin|--compiler-\w+"
)
# A script names the GPU that it was written on, which today's compilers may not even know.
ARCHITECTURE = re.compile(r"--?(arch|code|gencode|gpu-architecture|gpu-code|generate-code)=")

CUDA_HOST_CODE = re.compile(r"__global|__syncthreads\(|threadIdx|#include\s*<cuda|cudaMemcpy")
OFFLOADING = re.compile(r"-acc(?!=(multicore|host))|-mp=gpu|-ta=tesla|-gpu=|-cuda|-stdpar")
OTHER_OFFLOADING = re.compile(r"-foffload=(?!disable)|-fopenmp-targets=|--offload-arch")
OPENMP = re.compile(r"#\s*pragma\s+omp|!\$omp|omp\.h|omp_lib", re.IGNORECASE)
OPENMP_OPTION = re.compile(r"openmp|^-mp|^-homp")
OPENMP_FLAGS = {"nvcc": "-Xcompiler=-fopenmp", "nvc": "-mp", "nvc++": "-mp", "nvfortran": "-mp"}
FORTRAN_COMPILER = re.compile(r"fortran|ftn|ifort|ifx|flang|pgf\d+")
PGI = {"pgfortran": "nvfortran", "pgf90": "nvfortran", "pgc++": "nvc++", "pgcc": "nvc"}
PGI_TO_GNU = {
    "-acc": "-fopenacc -foffload=disable",
    "-mp": "-fopenmp",
    "-fast": "-O3",
    "-ta": "",
    "-gpu": "",
    "-M": "",
}

# Scripts for PyCUDA were compiled by nvcc. NVRTC has no C library, but has most of it built in.
_FLOAT_MACROS = {
    "M_PI": "3.14159265358979323846",
    "INFINITY": "__int_as_float(0x7f800000)",
    "NAN": "__int_as_float(0x7fffffff)",
    "FLT_MAX": "0x1.fffffep127f",
    "FLT_MIN": "0x1p-126f",
    "FLT_EPSILON": "0x1p-23f",
    "DBL_MAX": "0x1.fffffffffffffp1023",
    "DBL_MIN": "0x1p-1022",
    "DBL_EPSILON": "0x1p-52",
}
STAND_IN_HEADERS = {
    **dict.fromkeys(("stdio.h", "cstdio", "stdlib.h", "cstdlib", "string.h", "stddef.h"), ""),
    **dict.fromkeys(("assert.h", "cassert", "cuda.h"), ""),
    **dict.fromkeys(("stdint.h", "cstdint", "inttypes.h"), "#include <cuda/std/cstdint>\n"),
    **dict.fromkeys(("limits.h", "climits"), "#include <cuda/std/climits>\n"),
    **dict.fromkeys(
        ("math.h", "cmath", "float.h", "cfloat"),
        "".join(f"#ifndef {k}\n#define {k} {v}\n#endif\n" for k, v in _FLOAT_MACROS.items()),
    ),
}


def words_of(options: Iterable[str] | str | None) -> list[str]:
    """One option a word, with absolute paths: compilers run in a folder of their own."""
    words: list[str] = []
    for option in [options] if isinstance(options, str) else map(str, options or ()):
        for word in _split(option):
            if words and (words[-1] in JOINED or ASSIGNED.fullmatch(words[-1])):
                words[-1] += word if words[-1] in JOINED else f"={word}"
            else:
                words.append(word)
    return [_absolute(word) for word in words if word]


def _split(option: str) -> list[str]:
    """An item is one option, whatever spaces and quotes its value has, unless another follows."""
    words = []
    for part in re.split(r" +(?=--?[A-Za-z])", option.strip()):
        first, _, value = part.partition(" ")
        takes_one = first in (*JOINED, *FOLDER_FLAGS, *FILE_FLAGS) or ASSIGNED.fullmatch(first)
        words += [first, value.strip()] if takes_one and value else [part]
    return words


def nvrtc_flags(words: list[str]) -> tuple[str, ...]:
    kept = [word for word in words if not ARCHITECTURE.match(word)]
    # The default, C++17, takes what the older ones do, and today's CUDA headers need it.
    return tuple(word for word in kept if not re.fullmatch(r"--?std=c\+\+(03|11|14|17)", word))


class HostCompiler:
    """Kernel Tuner's choice: g++, or nvcc for code that uses CUDA."""

    def __init__(
        self, named: str | None, words: list[str], text: str, suffix: str, is_fortran: bool
    ) -> None:
        """`suffix` is that of the main file, or empty."""
        is_fortran |= suffix.lower().startswith(".f") or bool(FORTRAN_COMPILER.search(named or ""))
        usual = (shlex.split(os.environ.get("FC", "")) or ["gfortran"])[0] if is_fortran else "g++"
        self.program, self.options, self.remark = _absolute(named or usual), list(words), ""
        uses_cuda = not is_fortran and (suffix == ".cu" or bool(CUDA_HOST_CODE.search(text)))
        if uses_cuda and self.program == "g++":
            self.program = "nvcc"
        if self.program in PGI and not shutil.which(self.program):
            self.program = PGI[self.program] if shutil.which(PGI[self.program]) else usual
            self.remark = f"compiled with {self.program}, as {named} is not installed"
            if self.program in ("gfortran", "g++"):
                self.options = [new for word in words for new in _for_gnu(word)]
        name = Path(self.program).name
        if OPENMP.search(text) and not any(map(OPENMP_OPTION.search, self.options)):
            self.options.append(OPENMP_FLAGS.get(name, "-mp" if name in PGI else "-fopenmp"))
        if "CL/cl.h" in text:
            self.options.append("-lOpenCL")
        offloading = OFFLOADING if name.startswith(("nv", "pg")) else OTHER_OFFLOADING
        self.needs_gpu = uses_cuda or name == "nvcc" or any(map(offloading.match, self.options))
        # In capitals, a Fortran suffix asks for the preprocessor.
        suffix = (suffix.upper() or ".F90") if is_fortran else ".cu" if name == "nvcc" else suffix
        self.suffix = suffix or ".cc"

    def version(self) -> str:
        if not shutil.which(self.program):
            raise Unavailable(f"no compiler named {self.program}; install it, or put it on PATH")
        return banner_of(self.program)

    def command(self, arch: str) -> tuple[str, ...]:
        if Path(self.program).name != "nvcc":
            return self.program, "-fPIC", "-shared", *self.options
        options = [each for each in self.options if not ARCHITECTURE.match(each)]
        return self.program, "-Xcompiler=-fPIC", "-shared", f"-arch={arch}", *options


def _for_gnu(word: str) -> list[str]:
    return next((new.split() for old, new in PGI_TO_GNU.items() if word.startswith(old)), [word])


def _absolute(word: str) -> str:
    if word.startswith(("-I", "-L")):
        return word[:2] + str(Path(word[2:]).absolute())
    is_file = not word.startswith("-") and re.search(r"[./]", word) and Path(word).is_file()
    return str(Path(word).absolute()) if is_file else word
