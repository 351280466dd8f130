"""What an export writes, keeps and refuses."""

import json
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest
from report import synthetic
from report.synthetic import MARKUP, result

from kernelsweep.core.errors import InputError
from kernelsweep.results.exchange.exporting import FORMATS, export_results, read_winners

FIRST_RELEASE = Path(__file__).with_name("first_release_export")  # of the operations a and b
FILES = ["winners.json", "winners.h"]
SWEEP = "gpu-a/a/fast/1M"
DECLARATION = """
    import numpy as np
    from kernelsweep import Operation

    op = Operation(sizes={"1M": dict(n=1)})
    op.inputs(lambda rng, n: dict(x=rng.random(n, np.float32)))
    op.reference(y=np.float32)(lambda x: dict(y=x))

    @op.c("k.c")
    def fast(plan, x, y):
        plan.launch("k", y, x)
"""
CONDITIONAL = """
    from dataclasses import dataclass

    import numpy as np
    from kernelsweep import Operation, Unavailable

    op = Operation(sizes={"1M": dict(m=8, n=8)})
    op.inputs(lambda rng, m, n: dict(x=rng.random((m, n), np.float32)))
    op.reference(y=np.float32)(lambda x: dict(y=x))
    SPACE = dict(BLOCK=[64])

    @op.python(tune=SPACE, where=lambda BLOCK, device: BLOCK <= 1024)
    def free(x): ...

    @op.python(tune=SPACE, where=lambda BLOCK, n: n <= BLOCK)
    def by_where(x): ...

    @op.python(tune=SPACE, where=lambda **rest: rest["n"] <= rest["BLOCK"])
    def by_rest(x): ...

    @dataclass
    class Tile:
        room: int

        def __post_init__(self):
            if self.room < 0:
                raise Unavailable("too large")

    @op.python(tune=SPACE)
    def by_raising(x, BLOCK):
        Tile(BLOCK - x.size)

    def launch(plan, x, BLOCK):
        plan.require(x.size <= BLOCK, "too large")

    @op.c(lambda: "", tune=SPACE)
    def by_plan(plan, x, BLOCK):
        launch(plan, x, BLOCK)
"""
# Which of (8, 8), (100, 8), (8, 100) and m=8 alone each may be given for, if it won at the first.
SERVED = dict(free="1111", by_where="1100", by_rest="1000", by_raising="1000", by_plan="1000")


def row(operation, **columns):
    about = dict(operation=operation, config='{"BLOCK": 64}', dimensions='{"n": 8}')
    return result(**about | dict(fingerprint="one") | columns)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "exports"


@pytest.fixture
def kernels(project):
    return project.folder / "kernels"


@pytest.fixture
def export(tmp_path, folder, kernels):
    """Exports from tables of these rows. `edited` operations have changed since fingerprint one."""

    def run(rows, *operations, formats=FORMATS, edited=()):
        def flag_edits(rows):
            for each in rows:
                if each["operation"] in edited and each["fingerprint"] == "one":
                    each["flags"] = "outdated"

        trials = [each | dict(order=0) for each in rows]
        results = synthetic.write(tmp_path / "results", dict(summary=rows, trials=trials))
        said = export_results(results, folder, list(operations), formats, flag_edits, kernels)
        return "\n".join(said)

    return run


def times(path):
    return [(each.operation, each.time_us) for each in read_winners(path)]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("kind", "file"), [("json", "winners.json"), ("header", "winners.h")])
def test_other_winners_stay_as_they_were(export, folder, kind, file):
    odd = json.dumps({MARKUP: '"}, */\n??/', "list": [1, 2], "huge": 1e20, "flag": True})
    rows = [row("a"), row("a", device="gpu-b"), row(MARKUP, config=odd, dimensions="{}")]
    export(rows, formats=[kind])
    before = (folder / file).read_text()
    export([row("a", time_us=7.0), row(MARKUP, time_us=1.0)], "a", formats=[kind])
    assert times(folder / file) == [(MARKUP, 100), ("a", 7), ("a", 100)]
    assert "1 winner, and 2 kept" in export([row("a")], formats=[kind])
    assert (folder / file).read_text() == before


def test_a_winner_that_is_no_longer_right_goes(export, folder):
    export([row("a"), row("b")])
    export([row("a", status="wrong", time_us=None)])
    assert [times(folder / file) for file in FILES] == [[("b", 100)]] * 2


@pytest.mark.parametrize("now", [dict(status="wrong", time_us=None), dict(flags="outdated")])
def test_a_module_loses_a_winner_that_is_no_longer_right(export, folder, now):
    export([row("a", language="python")])
    export([row("a", language="python", **now), row("b", language="python", **now), row("c")])
    with pytest.raises(ValueError, match="no winner of fast"):
        runpy.run_path(folder / "a_winners.py")["config"]("fast", n=8)
    assert not (folder / "b_winners.py").exists()


@pytest.mark.parametrize(
    "other",
    [
        dict(origin="imported"),
        dict(error=None),  # nothing was compared
        dict(implementation="slow", config='{"BLOCK": 32}'),  # wrong in all that ran at 16M
        dict(implementation="slow", device="gpu-b"),  # this very configuration, on another device
    ],
)
def test_only_what_was_verified_and_never_wrong_is_offered(export, folder, other):
    wrong = row("b", implementation="slow", size="16M", status="wrong", time_us=None)
    export([row("a"), row("b", **other), wrong])
    assert [times(folder / file) for file in FILES] == [[("a", 100)]] * 2


def test_a_winner_says_at_which_sizes_it_was_checked(export, folder):
    export([row("a"), row("a", size='16M"\\', time_us=200.0)])
    for file in FILES:
        assert read_winners(folder / file)[0].checked_at == ["1M", '16M"\\']


@pytest.fixture
def conditional(project, export):
    project.write("kernels/a/operation.py", CONDITIONAL)
    about = dict(dimensions='{"m": 8, "n": 8}', language="python")
    export([row("a", implementation=name, **about) for name in SERVED])


@pytest.mark.parametrize("compiler", ["gcc -std=c99 -xc", "g++ -std=c++11 -xc++"])
def test_the_header_keeps_a_winner_within_its_conditions(conditional, export, folder, compiler):
    export([row("b")])  # a's winners are read back from the header
    (folder / "main.c").write_text(r"""
        #include <stdio.h>
        #include "winners.h"
        static int has(const char* name, double m, double n) {
            const kernelsweep_value size[] = {{"m", m, NULL}, {"n", n, NULL}};
            return kernelsweep_lookup(NULL, "a", name, size, n ? 2 : 1) != NULL;
        }
        int main(int count, char** name) {
            for (int i = 1; i < count; ++i)
                printf("%d%d%d%d ", has(name[i], 8, 8), has(name[i], 100, 8),
                       has(name[i], 8, 100), has(name[i], 8, 0));
        }
    """)
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
    subprocess.run([*compiler.split(), *strict, "main.c"], cwd=folder, check=True)
    said = subprocess.check_output([folder / "a.out", *SERVED], text=True)
    assert said.split() == list(SERVED.values())


def test_the_module_keeps_a_winner_within_its_conditions(conditional, folder):
    config = runpy.run_path(folder / "a_winners.py")["config"]
    for name, served in SERVED.items():
        sizes = dict(m=8, n=8), dict(m=100, n=8), dict(m=8, n=100), dict(m=8)
        for size, is_served in zip(sizes, served, strict=True):
            if is_served == "1":
                assert config(name, **size) == {"BLOCK": 64}
            else:
                with pytest.raises(ValueError, match="has conditions on"):
                    config(name, **size)
    with pytest.raises(ValueError, match="no dimension is named N"):
        config("by_where", N=100)


@pytest.mark.parametrize("file", FILES)
def test_conditions_outlast_the_declaration(conditional, export, folder, kernels, file):
    shutil.rmtree(kernels)
    export([row("b")])
    fixed = {each.implementation: each.fixed_dimensions for each in read_winners(folder / file)}
    assert (fixed["free"], fixed["by_where"], fixed["by_plan"]) == (None, ["n"], ["m", "n"])


@pytest.mark.parametrize("name", [*FILES, f"{SWEEP}.cache.json", f"{SWEEP}.t4.json"])
@pytest.mark.parametrize("was_ours", [True, False])
def test_another_file_in_the_way_stops_the_export(export, folder, name, was_ours):
    if was_ours:
        export([row("a")])
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    with (folder / name).open("a") as file:
        file.write("\n" if was_ours else '{"winners": [], "cache": {"1": {"time": 1}}}')
    before = contents(folder)
    with pytest.raises(InputError, match=name):
        export([row("a", time_us=7.0), row("b")])
    assert contents(folder) == before


def test_an_export_of_the_first_release_is_taken_over(export, folder):
    shutil.copytree(FIRST_RELEASE, folder)
    export([row("a", time_us=7.0)])
    assert [times(folder / file) for file in FILES] == [[("a", 7), ("b", 100)]] * 2
    export([row("a", time_us=7.0), row("b", time_us=9.0)], "a")
    assert [times(folder / file) for file in FILES] == [[("a", 7), ("b", 9)]] * 2


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("winners.h", "#endif", "#define MINE\n#endif"),
        (f"{SWEEP}.cache.json", '"cache": {', '"cache": {"32": {"BLOCK": 32, "time": 1},'),
    ],
)
def test_what_was_added_to_the_first_releases_export_is_not_lost(export, folder, name, old, new):
    shutil.copytree(FIRST_RELEASE, folder)
    (folder / name).write_text((folder / name).read_text().replace(old, new))
    with pytest.raises(InputError, match=name):
        export([row("a")])


@pytest.mark.parametrize(("flags", "edited"), [("outdated", []), (None, ["b"])])
def test_outdated_rows_are_in_no_format(export, folder, flags, edited):
    rows = [row("a"), row("b", flags=flags)]
    said = export(rows, edited=edited)
    assert "b on gpu-a" in said and "kernelsweep run --config 'operations=[b]'" in said
    assert [path.name for path in (folder / "gpu-a").iterdir()] == ["a"]
    assert [times(folder / file) for file in FILES] == [[("a", 100)]] * 2
    with pytest.raises(InputError, match="b on gpu-a"):
        export(rows, "b", edited=edited)


def test_an_outdated_sweep_goes_unless_somebody_has_changed_its_file(export, folder):
    export(rows := [row("a"), row("b")])
    cache, t4 = (folder / f"gpu-a/b/fast/1M.{kind}.json" for kind in ("cache", "t4"))
    t4.write_text("my notes")
    export(rows, formats=["json"], edited=["b"])
    assert cache.exists()
    assert f"Removed {cache}" in export(rows, edited=["b"])
    assert not cache.exists() and t4.read_text() == "my notes"


@pytest.mark.parametrize(
    ("later", "edited"),
    [([], ["b"]), ([row("b", fingerprint="two")], ["b"]), ([row("b", flags="outdated")], [])],
)
def test_earlier_winners_are_judged_too(export, folder, later, edited):
    export([row("a"), row("b")])
    assert "b on gpu-a" in export([row("a"), *later], "a", edited=edited)
    assert [times(folder / file) for file in FILES] == [[("a", 100)]] * 2


def test_a_cache_that_stock_kernel_tuner_replayed_is_still_ours(export, folder):
    import kernel_tuner

    export([row("a")])
    options = dict(cache=str(folder / f"{SWEEP}.cache.json"), simulation_mode=True, lang="C")
    kernel_tuner.tune_kernel("a", "", [8], [], {"BLOCK": [64]}, **options)
    assert "1M.cache.json" in export([row("a", time_us=7.0)])


@pytest.mark.parametrize("config", ["", "samples: [of another workflow]"])
def test_the_commands_see_an_edit_that_was_not_run(project, config):
    project.write("config/config.yaml", config)
    project.write("kernels/a/operation.py", DECLARATION)
    source = project.write("kernels/a/k.c", "void k(float* y, float* x) { *y = *x; }")
    declared = dict(operation="a", implementation="fast", kind="kernel")
    catalogue = [declared | dict(sources=json.dumps({"k.c": source.read_text()}))]
    for name in ("old", "results"):
        synthetic.write(
            project.folder / name, dict(summary=[result(operation="a")], catalogue=catalogue)
        )
    project.command("export")
    project.command("compare", "old", "results")

    project.edit("kernels/a/k.c", "*y = *x", "*y = -*x")
    assert "a on gpu-a" in project.command("export", status=2)
    for new in ("results", "results/summary.parquet"):
        assert "1 outdated result" in project.command("compare", "old", new, status=2)
    project.command("compare", "results", "old")
