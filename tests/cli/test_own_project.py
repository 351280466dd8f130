"""A project of one's own, from `init` to `export`."""

import json
import subprocess
from importlib import resources

import jsonschema
import numpy as np
import pytest
from projects import Project

from kernelsweep.results.exchange.exporting import winners_text
from kernelsweep.results.winners import Winner

KERNEL_REFERENCE = """
    import numpy as np
    from kernelsweep import Operation, ceil_div

    op = Operation(
        sizes={"4K": dict(n=4096)}, edge_sizes=[dict(n=1), dict(n=33)], domains=dict(x=(0, 7))
    )

    @op.inputs
    def inputs(rng, n):
        return dict(x=rng.random(n, np.float32))

    @op.cuda("plain.cu")
    def plain_cuda(plan, y, x, n):
        plan.launch("twice", y, x, n, grid=ceil_div(n, 64), block=64)

    @op.c("plain.c")
    def plain(plan, y, x, n):
        plan.launch("twice", y, x, n)

    @op.reference_kernel(plain_cuda, plain, y=np.float32)
    def shapes(n):
        return dict(y=n)

    @op.c("fast.c", tune=dict(LIMIT=[9], STEP=[1]), where=lambda LIMIT, STEP: LIMIT != STEP)
    def fast(plan, y, x, n):
        plan.launch("twice", y, x, n)

    @op.cuda("fast.cu", tune=dict(LIMIT=[9]))
    def fast_cuda(plan, y, x, n):
        plan.launch("twice", y, x, n, grid=ceil_div(n, 64), block=64)
"""
C = "void twice(float* y, const float* x, long n) { for (long i = 0; i < n; %s) y[i] = %s; }"
CUDA = """
    #include "vector.cuh"
    __global__ void twice(float* y, const float* x, long long n) {
        const long long i = global_thread();
        if (i < n) y[i] = %s;
    }
"""
CLAMPED = "2 * (x[i] < LIMIT ? x[i] : LIMIT)"  # right where LIMIT lies above the domain
OLD_CACHE = """{"device_name": "A2", "kernel_name": "old", "tune_params": {"b": [1, 2]}, "cache": {
"1": {"b": 1, "time": 0.5, "GB/s": 7},
"2": {"b": 2, "time": "RuntimeFailedConfig"},"""


def write_twice(project):
    project.write("kernels/twice/operation.py", KERNEL_REFERENCE)
    project.write("kernels/twice/plain.c", C % ("++i", "x[i] + x[i]"))
    project.write("kernels/twice/fast.c", C % ("i += STEP", CLAMPED))
    project.write("kernels/twice/plain.cu", CUDA % "x[i] + x[i]")
    project.write("kernels/twice/fast.cu", CUDA % CLAMPED)
    return project


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """The user's data goes up to 5, which a LIMIT of 2 gets wrong."""
    project = write_twice(Project(tmp_path_factory.mktemp("swept")))
    np.save(project.folder / "data.npy", np.linspace(0, 5, 1000))
    project.write("old.json", OLD_CACHE)
    project.write(
        "config/config.yaml",
        """
        imports: [old.json]
        overrides:
          twice:
            inputs: data.npy
            tune: {fast: {LIMIT: [9, 2, 2**3, 1]}}
        """,
    )
    project.run("tables", status=1)
    project.command("export")
    return project


def test_the_users_data_and_space_are_checked_against_the_plain_kernel(swept):
    trials = swept.table("trials").query("implementation == 'fast'")
    limits = [json.loads(config)["LIMIT"] for config in trials.config]
    assert dict(zip(limits, trials.status, strict=True)) == {9: "ok", 2: "wrong", 8: "ok"}
    assert set(trials["size"]) == {"data"}


def test_imports_stand_beside_the_measurements(swept):
    imported = swept.table("trials").query("origin == 'imported'")
    assert list(imported.status) == ["ok", "launch_error"]
    assert imported["GB/s"].max() == 7
    assert (swept.folder / "old.json").read_text() == OLD_CACHE


@pytest.mark.parametrize(
    ("name", "change", "job"),
    [
        ("data.npy", lambda data: data[:-1] + b"\x3f", "inputs_job"),
        ("kernels/twice/plain.c", lambda data: data.replace(b"+ x", b"- x"), "inputs_job"),
        ("old.json", lambda data: data.replace(b"0.5", b"0.7"), "imports_job"),
    ],
)
def test_contents_count(swept, name, change, job):
    path = swept.folder / name
    original = path.read_bytes()
    path.write_bytes(change(original))
    try:
        planned = swept.run("tables", "-n")
    finally:
        path.write_bytes(original)
    assert {each for each in ("inputs_job", "imports_job") if each in planned} == {job}


def test_stock_kernel_tuner_replays_an_exported_cache(swept):
    import kernel_tuner

    (path,) = swept.folder.glob("exports/*/twice/fast/data.cache.json")
    space = {"LIMIT": [9, 2, 8, 1], "STEP": [1]}
    options = dict(cache=str(path), simulation_mode=True, lang="C", quiet=True)
    results, env = kernel_tuner.tune_kernel("twice", "", 1000, [], space, **options)
    assert {row["LIMIT"] for row in results if "__error__" not in row} == {9, 8}
    best = swept.table("trials").query("implementation == 'fast'").time_us.min()
    assert env["best_config"]["time"] == pytest.approx(best / 1000)


def test_exported_t4_is_valid_and_true(swept):
    schema = resources.files("kernel_tuner") / "schema/T4/1.0.0/results-schema.json"
    files = {p.parent.name: json.loads(p.read_text()) for p in swept.folder.glob("**/*.t4.json")}
    for content in files.values():
        jsonschema.validate(content, json.loads(schema.read_text()))
    assert {
        result["configuration"]["LIMIT"]: (result["invalidity"], result["correctness"])
        for result in files["fast"]["results"]
    } == {9: ("correct", 1), 8: ("correct", 1), 2: ("correctness", 0)}


def test_exported_winners_are_the_summarys(swept):
    winners = json.loads((swept.folder / "exports/winners.json").read_text())["winners"]
    (winner,) = (each for each in winners if each["implementation"] == "fast")
    row = swept.table("summary").query("implementation == 'fast'").iloc[0]
    assert (winner["config"], winner["time_us"]) == (json.loads(row.config), row.time_us)
    assert winner["dimensions"] == {"n": 1000}


@pytest.mark.parametrize("compiler", ["gcc -std=c99 -xc", "g++ -std=c++11 -xc++"])
def test_the_header_finds_the_nearest_size(project, compiler):
    odd = 'é"\\n??/ */\n'
    rows = [("a", 100, "x", 5, 1), ("b", 100, "x", 3, 2), ("a", 10_000, "x", 9, 3)]
    winners = [
        Winner(
            "gpu", "measured", "op", odd, name, "c", time, dict(n=n, mode=mode), {"BLOCK": block}
        )
        for name, n, mode, time, block in [*rows, ("a", 100, "y", 7, 4)]
    ]
    project.write("winners.h", winners_text("winners.h", winners))
    project.write(
        "main.c",
        r"""
        #include <stdio.h>
        #include "winners.h"
        static void show(const char* device, const char* name, double n, const char* mode) {
            const kernelsweep_value size[] = {{"mode", 0, mode}, {"n", n, NULL}};
            const kernelsweep_winner* winner = kernelsweep_lookup(device, "op", name, size, 2);
            printf("%g ", winner ? kernelsweep_get(winner->config, "BLOCK")->number : -1);
        }
        int main(void) {
            show("gpu", NULL, 900, "x"), show(NULL, "a", 0, "x"), show("gpu", NULL, 1100, "x");
            show("gpu", NULL, 1e9, "y"), show("gpu", NULL, 100, "z"), show("cpu", NULL, 100, "x");
            fputs(kernelsweep_winners[0].size, stdout);
        }
        """,
    )
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
    subprocess.run([*compiler.split(), *strict, "main.c"], cwd=project.folder, check=True)
    assert subprocess.check_output(project.folder / "a.out").decode() == f"2 1 3 4 -1 -1 {odd}"


@pytest.mark.parametrize(
    ("device", "fast", "plain"),
    [
        ("cpu", "fast", "plain.c"),
        pytest.param("gpu", "fast_cuda", "plain.cu", marks=pytest.mark.gpu),
    ],
)
def test_try_follows_the_edits(project, device, fast, plain):
    def attempt(*choices, status):
        return project.command("try", "twice", fast, *choices, "--device", device, status=status)

    write_twice(project)
    assert "2 of 2 edge sizes are right" in attempt("n=1e3", "--edges", status=0)
    assert "wrong: y[" in attempt("LIMIT=0", status=1)
    source = project.folder / "kernels/twice" / plain
    source.write_text(source.read_text().replace("i < n", "i < n - 1"))
    assert "element 4095 of y is left unwritten" in attempt(status=1)
    assert not (project.folder / "results").exists()


def test_init_and_new_overwrite_nothing(project):
    project.write("config/config.yaml", "seed: 3")
    assert "Kept config/config.yaml" in project.command("init")
    assert (project.folder / "config/config.yaml").read_text() == "seed: 3"
    project.command("new", "mine")
    assert "exists already" in project.command("new", "Mine", status=2)
    assert "cannot name an operation" in project.command("new", "../out", status=2)
    project.write("kernels/broken/operation.py", "op = (")
    listed = project.command("list", status=2)
    assert "broken/operation.py, line 1" in listed
    assert "9 configurations of BLOCK, ITEMS" in listed


def test_git_ignores_all_results_but_the_published(project):
    project.command("init")
    subprocess.run(["git", "init", "-q"], cwd=project.folder, check=True)
    files = ["results/summary.parquet", "results/published/a2/summary.parquet", "reports/a.html"]
    ignored = subprocess.check_output(
        ["git", "check-ignore", *files], cwd=project.folder, text=True
    )
    assert ignored.split() == ["results/summary.parquet", "reports/a.html"]


def test_the_list_shows_a_users_text_as_it_is(project):
    label = "[bold]:smile:[/x] " + "long " * 30 + "end"
    write_twice(project).edit("kernels/twice/operation.py", "4K", label)
    assert f"size {label}  n=4096" in project.command("list")


def test_the_workflow_as_a_module_with_imports_alone(project):
    project.write("old.json", OLD_CACHE)
    project.write(
        "config/config.yaml", "samples: [a]\nsweep: {operations: [], imports: [old.json]}"
    )
    project.write(
        "Snakefile",
        """
        import kernelsweep

        configfile: "config/config.yaml"

        module sweep:
            snakefile: kernelsweep.SNAKEFILE
            config: config["sweep"] | {"devices": ["cpu"]}

        use rule * from sweep as sweep_*
        """,
    )
    assert "Imported old: 2 trials, 1 failed" in project.command("run", "sweep_all")
    assert project.table("summary").time_us.tolist() == [500]
    assert "imported" in (project.folder / "reports/operations/old.html").read_text()
