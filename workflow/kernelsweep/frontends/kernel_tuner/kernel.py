"""A script's kernel, made into a plan and a build for each configuration."""

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from kernel_tuner import util

from kernelsweep.backends.build import Build, cache_folder
from kernelsweep.backends.native import HostCall
from kernelsweep.core.device import Device
from kernelsweep.core.errors import InputError, unknown_name
from kernelsweep.core.files import atomic, digest, file_digest, read_text
from kernelsweep.core.records import Config
from kernelsweep.declaration.includes import INCLUDE
from kernelsweep.declaration.plan import Argument, Constant, Plan
from kernelsweep.declaration.sources import Source, find, gather
from kernelsweep.frontends.kernel_tuner import compilers
from kernelsweep.frontends.kernel_tuner.arguments import Operands

LANGUAGES: dict[str, Any] = {
    **dict.fromkeys(("CUDA", "CUPY", "NVCUDA", "PYCUDA"), "cuda"),
    "OPENCL": "opencl",
    **dict.fromkeys(("C", "FORTRAN"), "host"),
}
SYSTEM_FOLDERS = ("/usr", "/opt", sys.prefix)  # their headers are left to the compiler
DOUBLE = r"double(\s+precision)?|real\s*[(*]\s*(kind\s*=\s*)?(8|c_double)\s*\)?"


@dataclass
class ScriptKernel:
    """The arguments of a call that say what to compile and how to launch it."""

    name: str
    source: Any
    problem_size: Any
    grid_div: tuple[Any, Any, Any]
    block_size_names: Any
    lang: str | None
    defines: Mapping[str, Any] | None
    smem_args: Mapping[str, Any] | None
    compiler: str | None
    compiler_options: Any
    sample: Config  # any configuration: generated source tells its language only by example
    _read: dict[Path, str] = field(default_factory=dict)

    @cached_property
    def dialect(self) -> str:
        """Kernel Tuner's name for the language."""
        named = (self.lang or util.detect_language(self._texts(self.sample)[0])).upper()
        if named not in LANGUAGES:
            raise InputError(
                f"the language {named} is refused: kernelsweep runs CUDA, OpenCL, C and Fortran; "
                "port the kernel, or tune it with Kernel Tuner and list its cache under imports"
            )
        return "CUDA" if LANGUAGES[named] == "cuda" else named

    @property
    def language(self) -> Any:
        return LANGUAGES[self.dialect]

    @cached_property
    def host_compiler(self) -> compilers.HostCompiler:
        main, text = self._files[0], "\n".join(self._texts(self.sample))
        suffix, is_fortran = main.suffix if main else "", self.dialect == "FORTRAN"
        return compilers.host_compiler(self.compiler, self._options, text, suffix, is_fortran)

    @property
    def remark(self) -> str:
        return self.host_compiler.remark if self.language == "host" else ""

    def listing(self) -> dict[str, str]:
        """File names with their text, main file first."""
        texts = self._texts(self.sample)
        names = [file.name if file else self._main_name for file in self._files]
        included = gather(names[0], "\n".join(texts), self._folders).headers
        return dict(zip(names, texts, strict=True)) | dict(included)

    @property
    def cuda_text(self) -> str:
        return "\n".join(self._texts(self.sample)) if self.language == "cuda" else ""

    def threads(self, config: Config) -> tuple[int, int, int]:
        return util.get_thread_block_dimensions(config, self._block_names)

    def prepare(self, config: Config, operands: Operands, device: Device) -> tuple[Plan, Build]:
        config = dict(config)  # the script's functions may change it
        block, grid = util.setup_block_and_grid(
            self.problem_size, self.grid_div, config, self._block_names
        )
        name, source = self._prepared_source(config, grid, block)
        plan = Plan([Constant(*each, once=True) for each in operands.constants.items()])
        if self.language == "host":
            text, compiler = "\n".join(self._texts(config)), self.host_compiler
            arguments = _typed(name, text, operands.arguments)
            plan.steps.append(HostCall(name, arguments, grid, block, returns=_returns(name, text)))
            command = compiler.command(device.arch)
            return plan, Build(
                "host", source, flags=command, arch=f"{self._toolchain} {device.name}"
            )
        shared = util.get_smem_args(dict(self.smem_args or {}), config).get("size", 0)
        plan.launch(name, *operands.arguments, grid=grid, block=block, shared=int(shared))
        if self.language == "opencl":
            # OpenCL splits options at spaces. The headers of such a folder are in `source` anyway.
            flags = tuple(word for word in self._options if not re.match("-I.* ", word))
            return plan, Build("opencl", source, flags=flags, arch=device.name)
        flags, templates = compilers.nvrtc_flags(self._options), (name,) * (not name.isidentifier())
        return plan, Build("cuda", source, (), flags, device.arch, templates)

    def _prepared_source(self, config: Config, grid: Any, block: Any) -> tuple[str, Source]:
        geometry = grid, block, self._block_names
        (name, main), *others = (
            util.prepare_kernel_string(
                self.name, text, config, *geometry, self.dialect, self.defines
            )
            for text in self._texts(config)
        )
        # Host code may read a further file while it runs, so each gets a path that lasts.
        for named, file, (_, text) in zip(self._sources[1:], self._files[1:], others, strict=True):
            assert file
            path = cache_folder() / "sources" / f"{digest(text)}{file.suffix}"
            if not path.exists():
                with atomic(path) as partial:
                    partial.write_text(text, encoding="utf-8")
            main = re.sub(rf'(?<=["<]){re.escape(str(named))}(?=[">])', str(path), main)
        source = gather(self._main_name, main, self._folders)
        return name, _with_stand_ins(source) if self.language == "cuda" else source

    @cached_property
    def _sources(self) -> list[Any]:
        return list(self.source) if isinstance(self.source, list | tuple) else [self.source]

    @cached_property
    def _files(self) -> list[Path | None]:
        files = [_file_of(each) for each in self._sources]
        if not files or not all(files[1:]):
            raise InputError("in a list of sources, all but the first must be file names")
        return files

    def _texts(self, config: Config) -> list[str]:
        texts = []
        for source, file in zip(self._sources, self._files, strict=True):
            if file and file not in self._read:
                self._read[file] = read_text(file)
            text = self._read[file] if file else source(config) if callable(source) else source
            if not isinstance(text, str):
                raise InputError("kernel_source is code, a file name or a function that gives code")
            texts.append(text)
        return texts

    @cached_property
    def _main_name(self) -> str:
        suffixes = {"cuda": ".cu", "opencl": ".cl"}
        stem = self._files[0].stem if self._files[0] else re.sub(r"\W.*", "", self.name)
        return stem + (suffixes.get(self.language) or self.host_compiler.suffix)

    @cached_property
    def _options(self) -> list[str]:
        return compilers.words_of(self.compiler_options)

    @cached_property
    def _folders(self) -> list[Path]:
        named = [word[2:] for word in self._options if word.startswith("-I")]
        own = [Path(folder) for folder in named if not folder.startswith(SYSTEM_FOLDERS)]
        return [*(file.parent for file in self._files if file), *_script_folders(), *own]

    @cached_property
    def _toolchain(self) -> str:
        """What a binary depends on beside its text and flags."""
        folders = [Path(word[2:]) for word in self._options if word.startswith("-L")]
        archives = [find(f"lib{w[2:]}.a", folders) for w in self._options if w.startswith("-l")]
        linked = [*filter(None, archives), *(Path(w) for w in self._options if w.startswith("/"))]
        return digest(self.host_compiler.version(), [file_digest(p) for p in linked if p.is_file()])

    @cached_property
    def _block_names(self) -> list[str]:
        defaults = util.default_block_size_names
        if self.block_size_names is None:  # BLOCK_SIZE_X will do for block_size_x
            spelt = {name.lower(): name for name in self.sample}
            return [name if name in self.sample else spelt.get(name, name) for name in defaults]
        names = [] if isinstance(self.block_size_names, str) else list(self.block_size_names)
        if len(names) > 3 or (self.block_size_names and not names):
            raise InputError('block_size_names is a list of up to three names: ["width", "height"]')
        return names + defaults[len(names) :]


def _script_folders() -> list[Path]:
    script = getattr(sys.modules["__main__"], "__file__", None)
    return [Path.cwd(), *([Path(script).absolute().parent] if script else [])]


def _file_of(source: Any) -> Path | None:
    if not isinstance(source, Path) and not (
        isinstance(source, str) and re.fullmatch(r"[^\n;{}]{1,1000}\.\w+", source)
    ):
        return None
    if path := find(str(source), _script_folders()):
        return path
    present = [each.name for each in Path(source).parent.glob("*.*")]
    raise InputError(unknown_name("source file", str(source), present))


def _with_stand_ins(source: Source) -> Source:
    texts = "\n".join([source.text, *(text for _, text in source.headers)])
    lacking = compilers.STAND_IN_HEADERS.keys() & INCLUDE.findall(texts)
    stand_ins = {name: compilers.STAND_IN_HEADERS[name] for name in sorted(lacking)}
    return replace(source, headers=tuple((stand_ins | dict(source.headers)).items()))


def _returns(name: str, text: str) -> str:
    def declared(pattern: str) -> bool:
        return bool(re.search(rf"\b({pattern})\s+{re.escape(name)}\b", text, re.IGNORECASE))

    if declared("void|int|long|bool|subroutine"):
        return "void"
    return "double" if declared(rf"({DOUBLE})(\s+function)?") else "float"


def _typed(name: str, text: str, arguments: list[Argument]) -> tuple[Argument, ...]:
    """A library does not tell its types, so Python's own numbers get those in the source."""
    lists = re.findall(rf"\w\s+{re.escape(name)}\s*\(([^)]*)\)", text)
    declarations = (lists[0].split(",") if lists else []) + [""] * len(arguments)
    typed = []
    for argument, declaration in zip(arguments, declarations, strict=False):
        if isinstance(argument, np.generic):
            if argument.dtype.kind not in "biuf" or argument.dtype == np.float16:
                raise InputError(f"a host function cannot take a {argument.dtype} by value")
        elif isinstance(argument, int | float):
            if re.search(r"\bdouble\b", declaration):
                argument = np.float64(argument)
            elif isinstance(argument, float) or re.search(r"\bfloat\b", declaration):
                argument = np.float32(argument)
        typed.append(argument)
    return tuple(typed)
