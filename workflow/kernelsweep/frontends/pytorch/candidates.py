"""Load a candidate or the problem's own model in a worker, and call it as the problem is called."""

import re
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from kernelsweep.backends.callables import fault_of
from kernelsweep.bench.shortage import is_shortage
from kernelsweep.config.problems import ProblemFiles
from kernelsweep.core.errors import CompileError, Trespass, Unavailable, WrongResult
from kernelsweep.core.files import digest, read_text
from kernelsweep.core.libraries import as_tensor
from kernelsweep.core.records import Config
from kernelsweep.declaration.operation import Arrays
from kernelsweep.frontends.pytorch import extensions, forms, texts
from kernelsweep.frontends.pytorch.forms import DEVICE, Form, Function, leaves
from kernelsweep.frontends.pytorch.survey import Survey, Tensors, filled

WATCHED = {
    "time": time,
    "torch": torch,
    "torch.Tensor": torch.Tensor,
    "torch.cuda": torch.cuda,
    "torch.cuda.Event": torch.cuda.Event,
    "torch.cuda.CUDAGraph": torch.cuda.CUDAGraph,
    "torch.nn.functional": torch.nn.functional,
    "torch.nn.Module": torch.nn.Module,
}
WATCHED_MODULES = ("numpy", "cuda.bindings.driver")
NEEDS_GPU = re.compile(r"cuda|gpu\b|active drivers", re.IGNORECASE)


class Unpatched:
    """The functions of PyTorch and the timers, as they were before a candidate was imported."""

    def __init__(self) -> None:
        owners = WATCHED | {
            name: sys.modules[name] for name in WATCHED_MODULES if name in sys.modules
        }
        self._before = [(name, owner, _functions(owner)) for name, owner in owners.items()]

    def require(self) -> None:
        for title, owner, before in self._before:
            for name, now in _functions(owner).items():
                is_new = name not in before and not isinstance(owner, type)
                if not is_new and now is not before.get(name) and not _is_of_pytorch(now):
                    raise Trespass(f"replaces {title}.{name}")


def _functions(owner: object) -> dict[str, object]:
    return {name: each for name, each in vars(owner).items() if callable(each)}


def _is_of_pytorch(function: object) -> bool:
    """Its compiler wraps a few of its functions."""
    code = getattr(function, "__code__", None)
    return bool(code and Path(code.co_filename).is_relative_to(Path(torch.__file__).parent))


class Candidates:
    """Those of one problem. A process has only one of them, in any of its configurations."""

    def __init__(self, files: ProblemFiles) -> None:
        self._after_libraries = len(sys.path)
        self._files, self.form = files, Form(files)
        self._loaded: dict[str, Function] = {}
        self._unpatched = Unpatched()
        extensions.take_over()

    def load(self, name: str, config: Config, parameters: Callable[[], Arrays] = dict) -> Function:
        path, key = Path(self._files.candidates[name]), digest(name, config)
        if key not in self._loaded:
            # Its own modules come before the problem's, but one of them may be a `copy.py`.
            sys.path.insert(self._after_libraries, str(path.parent))
            with self.faults(name):
                text = texts.tuned(read_text(path), config)
                module = texts.run_module(path, text, self._files.constants, f"candidate_{key}")
                loaded = self.form.candidate(module)
            self._unpatched.require()
            _adopt(forms.state_of(loaded), parameters)
            self._loaded[key] = loaded
        return self._loaded[key]

    def set_up(
        self, name: str, function: Function, survey: Survey, tensors: Mapping[str, Any]
    ) -> Function:
        """A first call shows what cannot be seen in the outputs."""
        call, threads = bound(function, survey, tensors), set(threading.enumerate())
        with self.faults(name):
            call()
        if survey.draws_matter and forms.draws_so_far() != survey.draws:
            raise Unavailable(
                "it cannot be judged: the problem draws random numbers, as dropout does, "
                "and this draws others"
            )
        self._unpatched.require()
        threads = set(filter(_is_of_a_pool, threading.enumerate())) | threads

        def watched() -> Tensors:
            outputs = call()
            if threading.active_count() > len(threads) and not all(
                each in threads or _is_of_a_pool(each) for each in threading.enumerate()
            ):
                raise Trespass("leaves a thread running, whose work would not be in its time")
            return outputs

        return watched

    @contextmanager
    def faults(self, name: str) -> Iterator[None]:
        path = Path(self._files.candidates[name])
        try:
            yield
        except SyntaxError as error:
            raise CompileError(f"{error.filename}, line {error.lineno}: {error.msg}") from None
        except Exception as error:
            if is_shortage(error):
                raise
            fault = fault_of(error, path.parent)
            frames = traceback.extract_tb(error.__traceback__)
            lines = [each.line or "" for each in frames if each.filename == str(path)][-1:]
            is_assertion = isinstance(error, AssertionError)
            said = " ".join([str(error).replace(str(path.parent), ""), *lines * is_assertion])
            if DEVICE.type == "cpu" and fault is not error and NEEDS_GPU.search(said):
                raise Unavailable(f"no GPU: {fault}") from None
            raise fault from None


def _is_of_a_pool(thread: threading.Thread) -> bool:
    """Or of a library. Such threads wait between calls."""
    return thread.name.startswith("ThreadPool") or type(thread).__module__.startswith(
        ("tqdm", "concurrent")
    )


def _adopt(own: Tensors, parameters: Callable[[], Arrays]) -> None:
    """Seeding gives the problem's parameters only to a module that draws them in the same order.
    So they are copied by name, and the rest in order if their shapes agree."""
    theirs = (
        {name: as_tensor(each).to(DEVICE) for name, each in parameters().items()} if own else {}
    )
    named = [name for name in own if name in theirs and own[name].shape == theirs[name].shape]
    rest, other = ([t for n, t in each.items() if n not in named] for each in (own, theirs))
    pairs = [(own[name], theirs[name]) for name in named]
    is_seeded = all(any(a.dtype == b.dtype and torch.equal(a, b) for b in other) for a in rest)
    if not is_seeded and [each.shape for each in rest] == [each.shape for each in other]:
        pairs += zip(rest, other, strict=True)
    for target, source in pairs:
        target.copy_(source)


def bound(function: Function, survey: Survey, tensors: Mapping[str, torch.Tensor]) -> Function:
    """The call on these operands. An input that the problem overwrites is copied for each."""
    copies = {name: torch.empty_like(tensors[name]) for name in survey.changed}
    arguments = filled(survey.arguments, {**tensors, **copies})
    torch.set_grad_enabled(False)  # the worker keeps this for the contender's calls alone

    def call() -> Tensors:
        for name, each in copies.items():
            each.copy_(tensors[name])
        if survey.draws:
            forms.seed_torch(forms.CALL_SEED)
        return _named(function(*arguments), survey)

    return call


def _named(result: Any, survey: Survey) -> Tensors:
    found = [result] if isinstance(result, torch.Tensor) else list(leaves(result))
    if len(found) != len(survey.outputs):
        raise WrongResult(f"returns {len(found)} tensors, not {len(survey.outputs)}")
    outputs = {}
    for each, (name, (shape, dtype)) in zip(found, survey.outputs.items(), strict=True):
        if isinstance(each, int | float):
            each = torch.tensor(each)
        if type(each) not in (torch.Tensor, torch.nn.Parameter):
            raise WrongResult(f"returns a {type(each).__name__} as {name}, not a plain tensor")
        if each.shape != shape and not (each.numel() == 1 and set(shape) <= {1}):
            raise WrongResult(f"{name} has the shape {tuple(each.shape)}, not {shape}")
        if each.is_floating_point() and dtype.kind in "iub":
            raise WrongResult(f"{name} is {each.dtype}, not {dtype}")
        outputs[name] = each
    return outputs
