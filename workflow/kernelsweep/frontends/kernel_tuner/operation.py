"""A call as an operation on the device that it needs. Its kernel is the one implementation."""

import math
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from kernelsweep.backends.build import Build, ForeignImplementation, Program, cache_folder
from kernelsweep.backends.compiler import compile_cached
from kernelsweep.backends.native import HostCall
from kernelsweep.bench.executor import Executor, open_executor
from kernelsweep.bench.task import GivenArrays, Problem, Rules
from kernelsweep.bench.worker import Worker
from kernelsweep.core.device import COMPILE_TARGETS, Device
from kernelsweep.core.errors import (
    CompileError,
    InputError,
    LaunchError,
    TrialError,
    Unavailable,
    WrongResult,
    describe,
    unknown_name,
)
from kernelsweep.core.files import atomic, digest, read_text
from kernelsweep.core.machine import Hardware, allowed_cores, this_cpu, visible_gpus
from kernelsweep.core.records import Config, Row, Trial
from kernelsweep.declaration.c_text import Prototype, prototype_of
from kernelsweep.declaration.includes import INCLUDE, values_of
from kernelsweep.declaration.operation import Case, Operation
from kernelsweep.declaration.plan import Argument, Buffer, Constant, Plan
from kernelsweep.declaration.sources import Source, find, gather
from kernelsweep.frontends.kernel_tuner import compilers, devices
from kernelsweep.frontends.kernel_tuner.arguments import Arguments, ScriptOperands, is_on_gpu
from kernelsweep.frontends.kernel_tuner.script_job import ScriptJob
from kernelsweep.frontends.kernel_tuner.space import MOST_THREADS
from kernelsweep.results.identity import listed
from kernelsweep.search.kernel_tuner_import import util

LANGUAGES: dict[str, Any] = {
    **dict.fromkeys(("CUDA", "CUPY", "NVCUDA", "PYCUDA"), "cuda"),
    "OPENCL": "opencl",
    **dict.fromkeys(("C", "FORTRAN"), "host"),
}
TEXTURE_REFERENCE = re.compile(r"^\s*(?:static\s+)?texture\s*<", re.MULTILINE)
SYSTEM_FOLDERS = ("/usr", "/opt", sys.prefix)  # their headers are left to the compiler
DOUBLE = r"double(\s+precision)?|real\s*[(*]\s*(kind\s*=\s*)?(8|c_double)\s*\)?"


class ScriptKernel(ForeignImplementation):
    most_threads = MOST_THREADS  # in a block, until the device tells its own
    environment: Row  # what Kernel Tuner says of the device, once the call is open

    def __init__(self, call: SimpleNamespace, sample: Config) -> None:
        """`sample` is any configuration: generated source tells its language only by example."""
        self.call, self.arguments, self.sample = call, Arguments(call), sample
        name, source = call.kernel_name, call.kernel_source
        self._sources = list(source) if isinstance(source, list | tuple) else [source]
        self._files = [_file_of(each) for each in self._sources]
        if not self._files or not all(self._files[1:]):
            raise InputError("in a list of sources, all but the first must be file names")
        self._read = {file: read_text(file) for file in self._files if file}
        self.dialect = _dialect(call.lang or util.detect_language(self._texts(sample)[0]))
        language = LANGUAGES[self.dialect]
        super().__init__(name=name, function=Plan, kinds=(), language=language, source="")
        _refuse_textures(call.texmem_args, self._texts(sample) if language == "cuda" else [])
        self.is_host_code = self.arguments.may_alias = language == "host"
        self._options = compilers.words_of(call.compiler_options)
        own = [Path(f) for f in values_of(self._options, "-I") if not f.startswith(SYSTEM_FOLDERS)]
        self._folders = [*(file.parent for file in self._read), *_script_folders(), *own]
        self._block_names = _block_names(call.block_size_names, sample)
        self._prepared: dict[str, tuple[Plan, Build]] = {}

    @cached_property
    def host_compiler(self) -> compilers.HostCompiler:
        main, text = self._files[0], "\n".join(self._texts(self.sample))
        suffix, is_fortran = main.suffix if main else "", self.dialect == "FORTRAN"
        return compilers.HostCompiler(self.call.compiler, self._options, text, suffix, is_fortran)

    def listing(self) -> dict[str, str]:
        """File names with their text, main file first."""
        texts = self._texts(self.sample)
        names = [file.name if file else self._main_name for file in self._files]
        included = gather(names[0], "\n".join(texts), self._folders)
        paths = {file.name: file for file in self._read} | dict(included.paths)
        everything = [*zip(names, texts, strict=True), *included.headers]
        return listed(everything, paths, [Path(ScriptJob.current().project)])

    @cached_property
    def _declared(self) -> Prototype | None:
        """Where a macro that is tuned might stand for a type, that type is simply not known."""
        return prototype_of(
            gather(self._main_name, "\n".join(self._texts(self.sample)), self._folders), self.name
        )

    def mismatches(self) -> list[str]:
        """Of the arguments with the kernel's parameters."""
        given = self.arguments.of(self.sample).arguments
        if not self._declared or self.dialect == "FORTRAN":
            return []
        (place, parameters), found = self._declared, []
        if len(given) > len(parameters) and self.language != "cuda":
            found.append(f"{len(given)} arguments for {len(parameters)} parameters")
        for position, (argument, declared) in enumerate(zip(given, parameters, strict=False)):
            if isinstance(argument, Buffer):
                misfits = declared.is_pointer is False or declared.cannot_hold(argument.dtype)
                kind = f"an array of {argument.dtype}"
            else:
                misfits, kind = bool(declared.is_pointer and argument), "a number"
            if misfits:
                found.append(f"arguments[{position}] is {kind}, but it takes `{declared.text}`")
        return [f"{place}: {self.name}: {each}" for each in found]

    def constant_inputs(self) -> tuple[str, ...]:
        """The arrays that the kernel takes only as pointers to const."""
        given, declared = self.arguments.of(self.sample).arguments, self._declared
        pairs = zip(given, declared.parameters if declared else (), strict=False)
        uses = [
            (each.name, bool(re.match(r"[^*]*\bconst\b[^*]*\*[^*]*$", own.text)))
            for each, own in pairs
            if isinstance(each, Buffer)
        ]
        return tuple(name for name, _ in uses if (name, False) not in uses)

    def compile_fault(self, config: Config) -> Trial | None:
        """Without a GPU, CUDA is at least compiled."""
        try:
            if self.language == "cuda":
                compile_cached(self.prepare(config, COMPILE_TARGETS[-1])[1])
        except CompileError as fault:
            return fault.as_trial(config)
        except TrialError:
            pass
        return None

    def prepare(self, config: Config, device: Device) -> tuple[Plan, Build]:
        if (key := repr(config)) not in self._prepared:
            operands = self.arguments.of(config)
            try:
                # A copy, since the script's functions may change it.
                self._prepared[key] = self._prepare(dict(config), operands, device)
            except (TrialError, InputError, OSError):
                raise
            except Exception as error:
                raise LaunchError(f"no source or grid: {describe(error)}") from error
        return self._prepared[key]

    def fitted(self, plan: Plan, program: Program) -> Plan:
        """The driver ignores surplus arguments, and scripts share one list between kernels."""
        (launch,) = plan.launches
        compiled = program.entries.get(launch.kernel)
        if self.language != "cuda" or not compiled:
            return plan
        launch = replace(launch, arguments=launch.arguments[: len(compiled.parameters)])
        return Plan([*plan.steps[:-1], launch])

    def _prepare(
        self, config: Config, operands: ScriptOperands, device: Device
    ) -> tuple[Plan, Build]:
        call, sides = self.call, self._block_names
        if operands.out_of_reach:  # cast, the answer would overflow just as the kernel's does
            raise WrongResult(operands.out_of_reach[0])
        threads = math.prod(util.get_thread_block_dimensions(config, sides))
        if threads > self.most_threads:
            raise Unavailable(f"{threads:,} threads; a block can have {self.most_threads:,}")
        grid_div = call.grid_div_x, call.grid_div_y, call.grid_div_z
        block, grid = util.setup_block_and_grid(call.problem_size, grid_div, config, sides)
        name, source = self._prepared_source(config, grid, block)
        plan = Plan([Constant(*each, once=True) for each in operands.constants.items()])
        if self.is_host_code:
            text, compiler = "\n".join(self._texts(config)), self.host_compiler
            arguments = _typed(prototype_of(source, name), operands.arguments)
            plan.steps.append(HostCall(name, arguments, grid, block, returns=_returns(name, text)))
            target = f"{compiler.version()} {device.name}"
            return plan, Build("host", source, flags=compiler.command(device.arch), arch=target)
        shared = util.get_smem_args(dict(call.smem_args or {}), config).get("size", 0)
        plan.launch(name, *operands.arguments, grid=grid, block=block, shared=int(shared))
        if self.language == "opencl":
            # OpenCL splits options at spaces. The headers of such a folder are in `source` anyway.
            flags = tuple(word for word in self._options if not re.match("-I.* ", word))
            return plan, Build("opencl", source, flags=flags, arch=device.name)
        flags, templates = compilers.nvrtc_flags(self._options), (name,) * (not name.isidentifier())
        return plan, Build("cuda", source, (), flags, device.arch, templates)

    def _prepared_source(self, config: Config, grid: Any, block: Any) -> tuple[str, Source]:
        geometry, defines = (grid, block, self._block_names), self.call.defines
        macros = {k: int(v) if isinstance(v, bool) else v for k, v in config.items()}
        lang = (self.call.lang or self.dialect).upper()  # only "CUDA" has constexpr unroll factors
        (name, main), *others = (
            util.prepare_kernel_string(self.name, text, macros, *geometry, lang, defines)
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

    def _texts(self, config: Config) -> list[str]:
        texts = []
        for source, file in zip(self._sources, self._files, strict=True):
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


class ScriptOperation(Operation):
    def __init__(self, kernel: ScriptKernel) -> None:
        self._arguments, self.usual = kernel.arguments, kernel.arguments.of(kernel.sample)
        on_host = self.usual.from_host if kernel.is_host_code else ()
        super().__init__(sizes={"call": {}}, on_host=on_host)
        self.name, self.implementations = kernel.name, {kernel.name: kernel}

    def reference_config(self, config: Config) -> Config:
        operands = self._arguments.of(config) if config else self.usual
        return {} if operands is self.usual else operands.files


@contextmanager
def open_call(kernel: ScriptKernel, iterations: int | None) -> Iterator[tuple[Executor, Problem]]:
    """Without `iterations`, nothing is to be timed. Raises `Unavailable` where the kernel needs a
    GPU or a compiler, and there is none."""
    job, hardware, arguments = ScriptJob.current(), _choose_hardware(kernel), kernel.arguments
    Worker.is_kept = True
    with arguments.files:
        operation = ScriptOperation(kernel)  # mistakes show before the device is waited for
        verify = arguments.verify if kernel.call.verify else None
        source = GivenArrays(operation, operation.usual.files, verify)
        rules = Rules(
            atol=arguments.tolerance,
            outputs_declared=False,
            constant=kernel.constant_inputs(),
            samples=iterations,
            few_copies=kernel.language != "cuda",  # OpenCL sends each through the host, each sample
        )
        # CUDA host code works on pinned memory, which is slow to come by and is not cached.
        rotates = bool(iterations) and (not kernel.is_host_code or hardware.kind == "cpu")
        problem = Problem(source, Case("call", {}), job.seed, timed=rotates, rules=rules)
        timeout = kernel.call.timeout or job.timeout
        with open_executor(hardware, allowed_cores(job.cores), timeout) as executor:
            kernel.environment = _environment(kernel, executor)
            kernel.most_threads = kernel.environment.pop("max_threads", kernel.most_threads)
            yield executor, problem


def _choose_hardware(kernel: ScriptKernel) -> Hardware:
    """In a job, the GPU of the config is the only one that is visible."""
    arguments, device = kernel.call.arguments, kernel.call.device
    wanted = needed = kernel.language == "cuda"
    if kernel.is_host_code:
        needed = kernel.host_compiler.needs_gpu or any(map(is_on_gpu, arguments))
        wanted = needed or "-lOpenCL" in kernel.host_compiler.options
    gpus = visible_gpus() if wanted or kernel.language == "opencl" else []
    if needed and not gpus:
        raise Unavailable(f"no GPU: {kernel.name} needs an NVIDIA GPU, and this run has none")
    position = 0 if ScriptJob.current().folder else device
    if gpus and position not in range(len(gpus)):
        raise InputError(f"there is no device {device}: {len(gpus)} GPUs are visible, from 0")
    return gpus[position] if gpus else this_cpu()


def _environment(kernel: ScriptKernel, executor: Executor) -> Row:
    if kernel.language == "opencl":
        return executor.worker.call(devices.describe_opencl)
    described: Row = {"device_name": executor.device.name}
    if kernel.is_host_code:
        described["CC Version"] = kernel.host_compiler.version()
    if executor.hardware.kind == "gpu":
        described |= executor.worker.call(devices.describe_gpu)
        described["uuid"] = executor.hardware.uuid.removeprefix("GPU-")
    return described


def _dialect(lang: str) -> str:
    """Kernel Tuner's name for the language."""
    if (named := lang.upper()) not in LANGUAGES:
        raise InputError(
            f"the language {named} is refused: kernelsweep runs CUDA, OpenCL, C and Fortran; "
            "port the kernel, or tune it with Kernel Tuner and list its cache under imports"
        )
    return "CUDA" if LANGUAGES[named] == "cuda" else named


def _refuse_textures(texmem_args: object, cuda_texts: list[str]) -> None:
    unconditional = re.sub(r"(?s)/\*.*?\*/|#\s*if.*?#\s*endif", "", "\n".join(cuda_texts))
    if texmem_args or TEXTURE_REFERENCE.search(unconditional):
        raise InputError(
            "texture references (texmem_args) were removed in CUDA 12; pass the array as an "
            "argument and read it with __ldg, or declare an operation and use plan.texture"
        )


def _block_names(given: Any, sample: Config) -> list[str]:
    defaults = util.default_block_size_names
    if given is None:  # BLOCK_SIZE_X will do for block_size_x
        spelt = {name.lower(): name for name in sample}
        return [name if name in sample else spelt.get(name, name) for name in defaults]
    names = [] if isinstance(given, str) else list(given)
    if len(names) > 3 or (given and not names):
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


def _typed(prototype: Prototype | None, arguments: list[Argument]) -> tuple[Argument, ...]:
    """A library does not tell its types, so numbers get those in the source."""
    parameters = prototype.parameters if prototype else []
    if prototype and len(parameters) > len(arguments):
        count = f"{len(parameters)} arguments, but the call passes {len(arguments)}"
        raise LaunchError(f"{prototype.place}: the function takes {count}")
    types = [None if each.is_pointer else each.dtype for each in parameters]
    typed = []
    for position, (argument, dtype) in enumerate(
        zip(arguments, types + [None] * len(arguments), strict=False)
    ):
        if isinstance(argument, np.generic) and (
            argument.dtype.kind not in "biuf" or argument.dtype == np.float16
        ):
            raise InputError(f"a host function cannot take a {argument.dtype} by value")
        if dtype is not None and isinstance(argument, int | float | np.generic):
            with np.errstate(all="ignore"):
                converted: Any = np.asarray(argument).astype(dtype)[()]
            if dtype.kind != "f" and converted != argument:
                raise LaunchError(
                    f"arguments[{position}] is {argument}, which does not fit {dtype}"
                )
            argument = converted
        elif type(argument) is float:
            argument = np.float32(argument)
        typed.append(argument)
    return tuple(typed)
