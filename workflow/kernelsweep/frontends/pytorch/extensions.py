"""Build what `load_inline` is given once, by its content, and import it by its path.

Files call PyTorch's function by its public name, so ours takes that name in a candidate's process.
PyTorch's own would put extensions of one name into one folder, and rename them as they change.
"""

import importlib.util
import inspect
import os
import re
import shutil
import sys
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch.utils import cpp_extension

from kernelsweep.backends.build import cache_folder, shorten
from kernelsweep.core.errors import CompileError, Unavailable
from kernelsweep.core.files import digest, file_digest, make_folder
from kernelsweep.frontends.pytorch.forms import DEVICE

WHOLE_LIBRARY = re.compile(r"#\s*include\s*<(torch/(extension|torch|types|all)|ATen/ATen)\.h>")
FUNCTION = re.compile(r"\b(?:torch|at)::(\w+)\s*[(<]")
OPERATORS = Path(torch.__file__).parent / "include/ATen/ops"
# Under half the time of all headers. A source that needs more is then built as it is.
LEAN = """\
#define AT_PER_OPERATOR_HEADERS
#include <ATen/Dispatch.h>
#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>
{headers}
namespace torch {{
using namespace at;
using Dtype = at::ScalarType;
constexpr auto kFloat16 = at::kHalf, kFloat32 = at::kFloat, kFloat64 = at::kDouble;
constexpr auto kUInt8 = at::kByte, kInt8 = at::kChar, kInt16 = at::kShort;
constexpr auto kInt32 = at::kInt, kInt64 = at::kLong;
}}
#line 1
"""
BINDINGS = "torch/csrc/Exceptions.h"  # pybind11, with PyTorch's casters and errors

_load_inline = cpp_extension.load_inline
_loaded: dict[Path, Any] = {}


def take_over() -> None:
    cpp_extension.load_inline = load_inline
    os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)  # where pip puts ninja
    if DEVICE.type == "cuda":
        os.environ.setdefault(
            "TORCH_CUDA_ARCH_LIST", "{}.{}".format(*torch.cuda.get_device_capability())
        )


def load_inline(*arguments: Any, **options: Any) -> Any:
    given = inspect.signature(_load_inline).bind(*arguments, **options).arguments
    given = {
        name: each for name, each in given.items() if name not in ("verbose", "build_directory")
    }
    if given.get("cuda_sources") and DEVICE.type != "cuda":
        raise Unavailable("no GPU: it builds CUDA")
    headers = [
        p for each in given.get("extra_include_paths") or () for p in Path(each).rglob("*.*h*")
    ]
    key = digest(
        (repr(given), sorted(file_digest(each) for each in headers if each.is_file())),
        (torch.__version__, sys.version, *map(os.environ.get, ("TORCH_CUDA_ARCH_LIST", "CXX"))),
    )
    make_folder(folder := cache_folder() / "extensions" / key)
    with FileLock(folder.with_suffix(".lock")):
        if folder not in _loaded:
            is_built = (folder / "built").exists()
            _loaded[folder] = _imported(folder, given) if is_built else _built(folder, given)
    return _loaded[folder]


def _built(folder: Path, given: dict[str, Any]) -> Any:
    if not shutil.which("ninja"):
        raise Unavailable("load_inline needs ninja; run `pip install ninja`")
    if given.get("cuda_sources") and not cpp_extension.CUDA_HOME:
        raise Unavailable("load_inline needs nvcc; install the CUDA toolkit")
    for attempt in (*_lean(given), given):
        (folder / "lock").unlink(missing_ok=True)  # of a build that was killed
        own = {
            name: list(each) if isinstance(each, list) else each for name, each in attempt.items()
        }
        try:
            loaded = _load_inline(**own, build_directory=str(folder))
        except (RuntimeError, ImportError, OSError) as error:
            if attempt is given:
                lines = [line for line in str(error).splitlines() if re.search(r"\berror\b", line)]
                raise CompileError(
                    shorten("\n".join(lines).replace(f"{folder}/", "") or str(error))
                ) from None
        else:
            break
    (folder / "built").write_text(max(folder.glob("*.so"), key=os.path.getmtime).name)
    return loaded


def _lean(given: dict[str, Any]) -> list[dict[str, Any]]:
    cuda, cpp = (_joined(given.get(name)) for name in ("cuda_sources", "cpp_sources"))
    if given.get("no_implicit_headers") or "TORCH_LIBRARY" in cuda + cpp:
        return []
    for_cuda = ["cuda.h", "cuda_runtime.h", *[BINDINGS] * ("PYBIND11" in cuda)]
    sources = dict(
        cpp_sources=_with_own_headers(cpp, [BINDINGS]),
        cuda_sources=_with_own_headers(cuda, for_cuda) if cuda else None,
    )
    return [given | sources | dict(no_implicit_headers=True)]


def _with_own_headers(source: str, headers: list[str]) -> str:
    """Those of the operators that it calls, in place of the whole library's."""
    called = sorted(set(FUNCTION.findall(source)))
    operators = [f"ATen/ops/{name}.h" for name in called if (OPERATORS / f"{name}.h").exists()]
    includes = "\n".join(f"#include <{each}>" for each in headers + operators)
    return LEAN.format(headers=includes) + WHOLE_LIBRARY.sub("", source)


def _joined(sources: str | list[str] | None) -> str:
    return sources if isinstance(sources, str) else "\n".join(sources or ())


def _imported(folder: Path, given: dict[str, Any]) -> Any:
    library = folder / (folder / "built").read_text()
    if not given.get("is_python_module", True):
        torch.ops.load_library(str(library))
        return str(library)
    specification = importlib.util.spec_from_file_location(library.stem, library)
    assert specification and specification.loader
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module
