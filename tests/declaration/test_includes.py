"""A program is made of the headers that the compiler reads now, and the cache knows them all."""

import ctypes
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from kernelsweep import Device, Operation, Plan, cache_folder
from kernelsweep.backends import gcc, opencl
from kernelsweep.backends.build import Build, build_for
from kernelsweep.backends.compiler import compile_cached
from kernelsweep.core.device import COMPILE_TARGETS
from kernelsweep.core.errors import CompileError, InputError
from kernelsweep.declaration import sources

CPU = Device("cpu", "any", 1, 1)
NATIVE = ["c", "fortran", "host"]
LANGUAGES = [*NATIVE, "cuda", "opencl"]
BODIES = {
    "c": "int value(void) { return VALUE; }",
    "host": 'extern "C" int value() { return VALUE; }',
    "fortran": "integer function value() bind(c)\nvalue = VALUE\nend function",
    "cuda": 'struct S { char bytes[VALUE]; }; extern "C" __global__ void value(S s) {}',
    "opencl": "kernel void value(global int* y) { *y = VALUE; }",
}
NAMES = {"c": "k.c", "host": "k.cc", "fortran": "k.F90", "cuda": "k.cu", "opencl": "k.cl"}

listeners = []
sys.addaudithook(lambda event, given: event == "open" and [f(given[0]) for f in listeners])


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELSWEEP_CACHE", str(tmp_path / "cache"))
    (tmp_path / "my work").mkdir()
    monkeypatch.chdir(tmp_path / "my work")
    return Path.cwd()


@pytest.fixture
def opened():
    paths = set()
    listeners.append(lambda named: paths.add(Path(str(named)).resolve()))
    yield paths
    listeners.clear()


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(f"{text}\n")


def define(name, value):
    write(name, f"#undef VALUE\n#define VALUE {value}")


def declare(language, flags=(), tune=None):
    operation = Operation(sizes={"one": dict(n=1)})
    operation.folder = Path("kernels/o").absolute()
    decorator = getattr(operation, "c" if language == "host" else language)
    decorator(NAMES[language], flags=flags, tune=tune)(lambda plan: None)
    return operation, *operation.implementations.values()


def build_of(language, head, flags=(), tune=None, defines=None):
    """As a new job would make it."""
    if language == "fortran" and not shutil.which("gfortran"):
        pytest.skip("needs gfortran")
    write(f"kernels/o/{NAMES[language]}", f"{head}\n{BODIES[language]}")
    sources._read_once.cache_clear()
    operation, implementation = declare(language, flags, tune)
    source = sources.source_of(operation, implementation, {})
    if language == "host":
        return Build("host", source, flags=("g++", "-fPIC", "-shared", *flags))
    config = {name: values[-1] for name, values in (tune or {}).items()}
    device = COMPILE_TARGETS[0] if language == "cuda" else CPU
    return build_for(implementation, source, config, Plan(defines=defines or {}), device)


def value_of(build):
    program = compile_cached(build)
    if build.language == "cuda":
        return program.entries["value"].parameters[0].nbytes
    if build.language != "opencl":
        return ctypes.CDLL(str(program.path)).value()
    import pyopencl as cl

    queue, value = opencl.open_queue(CPU), np.zeros(1, np.int32)
    buffer = cl.Buffer(queue.context, cl.mem_flags.WRITE_ONLY, value.nbytes)
    cl.Kernel(opencl.build_program(queue, program.path), "value")(queue, (1,), None, buffer)
    cl.enqueue_copy(queue, value, buffer)
    return value[0]


def check_edit_is_seen(header, language, head, **options):
    for value in (2, 3):
        define(header, value)
        assert value_of(build_of(language, head, **options)) == value


@pytest.mark.parametrize("language", LANGUAGES)
def test_two_headers_of_one_name_stay_apart(language):
    define("kernels/o/util.h", 1)
    write("kernels/o/lib/a.h", '#include "util.h"')
    head = '#include "util.h"\n#include "lib/a.h"'
    check_edit_is_seen("kernels/o/lib/util.h", language, head)
    assert list(dict(build_of(language, head).source.headers)) == [
        "util.h",
        "lib/a.h",
        "lib/util.h",
    ]


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_new_header_shadows_those_later_in_the_search_order(language):
    write("kernels/include/lib/a.h", '#include "v.h"')
    folders = ["far", "near", "kernels/include", "kernels/o", "kernels/include/lib"]
    for value, folder in enumerate(folders, start=1):
        define(f"{folder}/v.h", value)
        assert value_of(build_of(language, '#include "lib/a.h"', ["-Inear", "-Ifar"])) == value


@pytest.mark.parametrize(
    ("language", "flags"),
    [
        *((language, "-I lib") for language in ("c", "fortran", "host", "cuda", "opencl")),
        *(("c", flag) for flag in ("-isystem lib", "-iquote lib", "-idirafter lib", "-iquotelib")),
        ("cuda", "--include-path=lib"),
    ],
)
def test_folders_in_options_come_last_and_count(language, flags):
    check_edit_is_seen("lib/v.h", language, '#include "v.h"', flags=flags.split())
    define("kernels/include/v.h", 4)
    assert value_of(build_of(language, '#include "v.h"', flags.split())) == 4


@pytest.mark.parametrize(
    ("language", "flags"),
    [
        ("c", "-include lib/v.h"),
        ("host", "-Ilib -include v.h"),
        ("cuda", "--pre-include=lib/v.h"),
        ("cuda", "-Ilib --pre-include=v.h"),
    ],
)
def test_forced_includes_count(language, flags):
    check_edit_is_seen("lib/v.h", language, "", flags=flags.split())


@pytest.mark.parametrize("language", LANGUAGES)
def test_absolute_and_upward_includes_count(language, root):
    check_edit_is_seen("a/v.h", language, f'#include "{root}/a/v.h"')
    check_edit_is_seen("b/v.h", language, '#include "../../b/v.h"')


@pytest.mark.parametrize("language", ["c", "cuda", "opencl"])
@pytest.mark.parametrize("folder", ["kernels/o", "lib"])
def test_computed_includes_count(language, folder):
    flags = ["-Ilib"]
    check_edit_is_seen(f"{folder}/v.h", language, '#define NAME "v.h"\n#include NAME', flags=flags)
    head = "#define S(x) #x\n#define J(n) S(forms/form##n.h)\n#define F(n) J(n)\n#include F(N)"
    header = f"{folder}/forms/form7.h"
    check_edit_is_seen(header, language, head, flags=flags, tune=dict(N=[6, 7]))
    assert "forms/form7.h" in dict(build_of(language, head, flags, dict(N=[6, 7])).source.headers)
    check_edit_is_seen(header, language, head, flags=flags, defines=dict(N=7))


def test_fortran_s_own_include_counts():
    build_of("fortran", "")
    write("kernels/o/sub/outer.inc", "include 'inner.inc'")
    write("kernels/o/main.F90", "integer function value() bind(c)\ninclude 'sub/outer.inc'\nend")
    for value, folder in enumerate(["lib", "lib", "kernels/o/sub", "kernels/o/sub"]):
        write(f"{folder}/inner.inc", f"value = {value}")
        text = Path("kernels/o/main.F90").read_text()
        source = sources.gather("main.F90", text, [Path("kernels/o")])
        assert value_of(Build("fortran", source, flags=("-Ilib",))) == value


@pytest.mark.parametrize(
    ("variable", "setting", "is_named"),
    [
        ("CPATH", "{}", True),
        ("CC", "nice -n 1 gcc -isystem '{}'", True),
        ("CC", "gcc -I '{}'", True),
        ("CC", "gcc '-Wp,-I{}'", False),
    ],
)
def test_headers_that_the_environment_brings_are_opened_on_every_compile(
    monkeypatch, root, opened, variable, setting, is_named
):
    monkeypatch.setenv(variable, setting.format(root / "lib"))
    check_edit_is_seen("lib/v.h", "c", "#include <v.h>")
    build = build_of("c", "#include <v.h>")
    with monkeypatch.context() as without_compiler:
        without_compiler.delattr(gcc, "compile_to")
        opened.clear()
        compile_cached(build)
    assert {root / "lib/v.h", root / "kernels/o/v.h"} <= opened

    write("lib/v.h", "#define VALUE }{")
    opened.clear()
    with pytest.raises(CompileError):
        compile_cached(build)
    assert root / "lib/v.h" in opened

    Path("lib/v.h").unlink()
    opened.clear()
    with pytest.raises(CompileError, match=r"v\.h"):
        compile_cached(build)
    assert root / "lib/v.h" in opened or not is_named


def test_a_parameter_that_only_an_outside_header_uses_is_defined(monkeypatch, root):
    monkeypatch.setenv("CPATH", str(root / "lib"))
    define("lib/v.h", "WIDTH")
    assert value_of(build_of("c", "#include <v.h>", tune=dict(WIDTH=[5]))) == 5


@pytest.mark.parametrize("flags", ["lib/v.o", "-Llib -lv", "lib/v.c"])
def test_what_is_linked_counts(flags):
    write("lib/v.c", '#include "v.h"\nint linked(void) { return VALUE; }')
    for value in (2, 3):
        define("lib/v.h", value)
        subprocess.run("gcc -fPIC -c v.c && ar rc libv.a v.o", shell=True, cwd="lib", check=True)
        head = "int linked(void);\n#define VALUE linked()"
        assert value_of(build_of("c", head, flags.split())) == value


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_build_keeps_its_text_when_a_header_is_edited(language):
    define("kernels/o/v.h", 2)
    build = build_of(language, '#include "v.h"')
    define("kernels/o/v.h", 3)
    assert value_of(build) == 2


@pytest.mark.parametrize("language", ["c", "cuda", "opencl"])
def test_errors_name_the_header_and_not_its_copy(language):
    write("kernels/include/lib/v.h", "\nnonsense here;")
    with pytest.raises(CompileError, match=r"(?m)(^|\s)lib/v\.h[:(]2"):
        value_of(build_of(language, '#include "lib/v.h"'))


def test_the_digest_follows_the_headers_and_not_the_place(root, monkeypatch):
    def digest():
        flags = [f"-I{Path.cwd()}/lib"]
        return build_of("c", '#include "v.h"\n#include "../../w.h"', flags).source.digest

    define("lib/v.h", 2)
    define("w.h", 2)
    before = digest()
    monkeypatch.chdir(shutil.copytree(root, root.parent / "moved/deeper"))
    assert digest() == before
    define("lib/v.h", 3)
    assert digest() != before


def test_a_missing_source_gets_the_nearest_name(opened, root):
    write("kernels/o/k.cu", "")
    opened.clear()
    assert sources.source_path(*declare("cuda")) == root / "kernels/o/k.cu"
    assert root / "kernels/o/k.cu" not in opened
    with pytest.raises(InputError, match=r"unknown source file 'k\.c'; did you mean 'k\.cu'"):
        sources.source_path(*declare("c"))


@pytest.mark.parametrize("suffix", ["bin", "json"])
@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:40] + bytes(20) + b[60:]],
    ids=["empty", "cut", "zeroed"],
)
def test_a_damaged_cache_entry_is_compiled_anew(suffix, damage):
    build = build_of("c", "#define VALUE 2")
    whole = compile_cached(build).path.read_bytes()
    (file,) = cache_folder().glob(f"*/*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert compile_cached(build).path.read_bytes() == whole


def test_a_hit_gives_the_program_of_the_miss():
    build = build_of("cuda", "#define VALUE 2")
    assert compile_cached(build) == compile_cached(build)


def test_the_cache_is_in_the_user_s_cache_folder(monkeypatch, root):
    monkeypatch.delenv("KERNELSWEEP_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(root))
    assert cache_folder() == root / "kernelsweep"


def test_a_header_that_opencl_finds_in_the_current_folder_counts():
    check_edit_is_seen("v.h", "opencl", '#include "v.h"')
