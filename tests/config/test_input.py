"""Settings and declarations as people type them."""

import subprocess
import sys

import pytest
from projects import Project

from kernelsweep.config.settings import read_settings
from kernelsweep.core.errors import InputError
from kernelsweep.core.files import read_text
from kernelsweep.pipeline.run import resolve_run

DECLARATION = """\
import numpy as np
from kernelsweep import Operation

op = Operation(sizes={"it's $(big); <b>/..": dict(n=2**20)})

@op.inputs
def inputs(rng, n):
    return dict(values=rng.random(n, np.float32))

@op.reference(y=np.float32)
def reference(values):
    return dict(y=values)

@op.c("copy.c", tune=dict(WIDTH=[1]))
def plain(plan, y, values, n):
    plan.launch("copy", y, values, n)
"""
KERNEL = "void copy(float* y, float* x, long n) {\n while (n--) y[n] = x[n];\n}\n"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def settings(**typed):
    return resolve_run(read_settings({"devices": "cpu", "operations": "[]"} | typed))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("l1_loss", ["l1_loss"]),
        ("l1_loss,spmv", ["l1_loss", "spmv"]),
        ("[L1-Loss, SpMV, l1_loss]", ["l1_loss", "spmv"]),
        (["spmv"], ["spmv"]),
        ([], []),
    ],
)
def test_spellings_of_operations(typed, meant):
    assert settings(operations=typed).operation_names == meant


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_config_as_windows_saves_it(project, encoding):
    text = "# réglages\r\nSuite: SMOKE\r\nbudget:\t1e3\r\nseed:\xa0'7'\r\n"
    project.write("config/config.yaml", "").write_bytes(text.encode(encoding))
    read = read_settings()
    assert (read.suite, read.budget, read.seed) == ("smoke", 1000, 7)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    ["", "é", "// 5 µs", "a: ½ × 3²", "// ÉTÉ À", "# coding: latin-1 ±", "x\n" * 9999 + "ñ"],
    ids=range(7),
)
def test_text_with_few_accents_is_not_misread(tmp_path, text, encoding):
    (tmp_path / "file").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "file") == text


def test_a_comment_in_any_other_encoding_does_no_harm(project):
    project.write("config/config.yaml", "").write_bytes("# 設定、。\nseed: 7".encode("shift_jis"))
    assert read_settings().seed == 7


def test_nested_settings_as_the_command_line_passes_them():
    read = read_settings(
        {
            "budget": 9,
            "cluster": {"h100": {"mem": "4G", "runtime": "60"}},
            "overrides": {"a": {"Budget": "null", "objective": "energy, time"}, "b": None},
        }
    )
    assert read.cluster == {"h100": {"mem": "4G", "runtime": 60}}
    assert read.overrides == {"a": {"budget": None, "objective": ["energy", "time"]}, "b": {}}
    assert (read.for_operation("a").budget, read.for_operation("b").budget) == (None, 9)


def test_values_take_their_type_from_the_declaration(project):
    space = "WIDTH=[1], MODE=['off'], FAST=[False], RATIO=['4:3'], SCALE=[0.5]"
    project.write("kernels/mine/operation.py", DECLARATION.replace("WIDTH=[1]", space))
    project.write("kernels/mine/copy.c", KERNEL)
    typed = "WIDTH: [0100], MODE: [on, off], FAST: [on], RATIO: [16:9], SCALE: [1.10]"
    project.write(
        "config/config.yaml",
        f"tag: 1.10\noverrides:\n  mine:\n    sizes: {{1.10: 0100}}\n    tune: {{{typed}}}",
    )
    run = settings(operations="mine")
    (case,), tune = (
        run.operation("mine").cases("default", "cpu"),
        run.operation("mine").implementations["plain"].tune,
    )
    assert (run.settings.tag, case.label, case.dimensions) == ("1.10", "1.10", {"n": 100})
    assert {name: list(values) for name, values in tune.items()} == dict(
        WIDTH=[100], MODE=["on", "off"], FAST=[True], RATIO=["16:9"], SCALE=[1.1]
    )


def test_inputs_arrive_in_the_machines_byte_order(project):
    swapped = DECLARATION.replace("np.float32))", 'np.float32).astype(">f4"))')
    project.write("kernels/mine/operation.py", swapped)
    project.write("kernels/mine/copy.c", KERNEL)
    assert "ok:" in project.command("try", "mine", "n=100", "--device=cpu")


def test_a_job_loads_its_settings_without_pydantic():
    code = "import sys, kernelsweep.config.settings as s; s.Settings()"
    code += "; print('pydantic' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        (dict(sute="smoke"), "unknown config key 'sute'; did you mean 'suite'"),
        (dict(suite="smok"), "did you mean 'smoke'"),
        (dict(operations="l1_los"), "did you mean 'l1_loss'"),
        (dict(strategy="genetic_algoritm"), "did you mean 'genetic_algorithm'"),
        (dict(budget="0"), "budget: 0 is less than"),
        (dict(budget="2.5"), "budget: 2.5 is not of type"),
        (dict(timeout="nan"), "timeout: 'nan' is not of type"),
        (dict(tag="../up"), "cannot name a run"),
        (dict(operations="spmv", sizes="absent"), "unknown size 'absent'"),
        (dict(operations="spmv", implementations="absent"), "unknown implementation 'absent'"),
        (dict(devices="../up"), "is not auto, gpu, cpu or a label"),
        (dict(overrides={"spmv": {"budgt": 3}}), "did you mean 'budget'"),
        (dict(overrides={"spmv": {"budget": True}}), "overrides.spmv.budget: True is not of type"),
        (dict(overrides="spmv"), "overrides: 'spmv' is not valid: write names"),
        (dict(cluster={"h100": {"mem": 1.5}}), "cluster.h100.mem: 1.5 is not of type"),
    ],
)
def test_a_mistake_in_the_settings(typed, words):
    with pytest.raises(InputError, match=words):
        settings(**typed)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("seed: 1\nbudgit: 3\n", "config.yaml, line 2: unknown config key"),
        ("seed: 1\nbudget: 0\n", "config.yaml, line 2: budget: 0 is less than"),
        ("seed: 1\nSeed: 2\n", "line 2: Seed is set twice"),
        ("overrides:\n  a: {budget: 1}\n  a: {budget: 2}\n", "line 3: a is set twice"),
        ("overrides: {a: {budget: 1, Budget: 2}}", "budget is set twice"),
        ("seed: 1\noperations: [a\n", "config.yaml, line 3"),
        ("seed:1\n", "a space after the colon"),
    ],
)
def test_a_mistake_in_the_config_file(project, text, words):
    project.write("config/config.yaml", text)
    with pytest.raises(InputError, match=words):
        read_settings()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("def reference(values):", "def reference(values)", "operation.py, line 11: "),
        ("Operation(sizes", "Operation(size", "operation.py, line 4: .*size"),
        ("(rng, n)", "(rng, m)", "line 6: unknown argument 'm'"),
        ("y, values, n):", "y, valeus, n):", "line 14: .*did you mean 'values'"),
        ('"copy.c"', '"cpy.c"', "line 14: .*did you mean 'copy.c'"),
        ("@op.inputs\n", "", "no function is marked @op.inputs"),
        ("WIDTH=[1]", "WIDTH=4", r"line 14: .*must be a list, such as \[4\]"),
        ("WIDTH=[1]", "A=range(10**9)", "A has too many values: the limit is 2,000,000"),
        ("WIDTH=[1]", "A=range(2000), B=range(2000)", "4,000,000 combinations"),
    ],
)
def test_a_mistake_in_a_declaration(project, old, new, words):
    project.write("kernels/mine/operation.py", DECLARATION.replace(old, new))
    project.write("kernels/mine/copy.c", KERNEL)
    with pytest.raises(InputError, match=words):
        settings(operations="mine")


def test_a_mistake_is_one_line_before_any_work(project):
    said = project.run(status=2, devices="gpu", env={"CUDA_VISIBLE_DEVICES": ""})
    assert said.splitlines()[-1].startswith("Error: devices: gpu was asked for, but no NVIDIA GPU")
    assert "Traceback" not in said
    assert not (project.folder / "results").exists()


def test_odd_names_and_files_run_like_plain_ones(tmp_path):
    project, name = Project(tmp_path / "mes données"), "my $(touch hit); 'é"
    for file, text in {"operation.py": DECLARATION, "copy.c": KERNEL}.items():
        windows = text.replace("\n", "\r\n").encode("utf-8-sig")
        project.write(f"kernels/{name}/{file}", "").write_bytes(windows)
    project.run()
    (row,) = project.table("summary").itertuples()
    assert (row.operation, row.size, row.status) == (name, "it's $(big); <b>/..", "ok")
    assert not list(tmp_path.rglob("hit"))
