"""What stock Kernel Tuner does right with a script, we do too."""

import json
import random
import warnings

import numpy as np
import pytest
from constraint import MaxSumConstraint

from kernelsweep import run_kernel, tune_kernel
from kernelsweep.errors import InputError

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(configurations failed|thread block|come unchecked)"
)

X = np.linspace(1, 2, 8, dtype=np.float32)
TWICE = "float k(float *y, const float *x) { for (int i = 0; i < 8; ++i) y[i] = %s; return 1; }"


@pytest.fixture(autouse=True)
def without_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def tune(source=TWICE % "2 * x[i]", arguments=None, space=None, function=tune_kernel, **options):
    options = dict(lang="C", quiet=True, iterations=1) | options
    return function("k", source, 8, arguments or [0 * X, X.copy()], space or {"a": [1]}, **options)


def message(*arguments, **options):
    (result,), _ = tune(*arguments, **options)
    return result.get("kernelsweep_message")


@pytest.mark.parametrize("seed", range(4))
def test_generated_scripts_give_what_stock_gives(seed):
    import kernel_tuner

    rng = random.Random(seed)
    space = {name: rng.sample(range(1, 9), rng.randint(2, 3)) for name in "ab"}
    space["c"] = [np.float32(0.1), np.float32(0.7)][: 1 + seed % 2]
    cost = f"1 + (a * {rng.randrange(50)} + b * {rng.randrange(50)}) % 17 + a * 0.1 + b * 0.01 + c"
    source = f'extern "C" {TWICE % "2 * x[i]"}'.replace("return 1", f"return {cost}")
    options = dict(
        restrictions=[
            ["a + b != 9"],
            ["a >= b or b > 2", "c > 0.05"],
            lambda p: p["a"] != p["b"],
            None,
        ][seed],
        metrics={"rate": lambda p: p["a"] / p["time"]},
        objective=["time", "rate", "time", "rate"][seed],
        objective_higher_is_better=bool(seed % 2),
        answer=[2 * X, None],
    )
    told = []
    for function in (kernel_tuner.tune_kernel, tune_kernel):
        results, env = tune(source, None, dict(space), function, **options)
        rows = sorted([round(float(r[k]), 4) for k in (*space, "time", "rate")] for r in results)
        told.append((rows, [env["best_config"][k] for k in "ab"], set(results[0])))
    assert told[0][:2] == told[1][:2]
    assert told[1][2] ^ told[0][2] <= {"kernelsweep_error"}


def test_arguments_are_held_against_the_signature_through_typedefs():
    source = "typedef double real; float k(real *y, real s) { *y = s; return 1; }"
    with pytest.warns(UserWarning, match=r"arguments\[0\] is an array of float32.*real \*y"):
        tune(source, [0 * X, 1.0])
    with warnings.catch_warnings(action="error"):
        assert run_kernel("k", source, 1, [np.zeros(1), np.float32(0.5)], {}, lang="C")[0] == 0.5
    assert "takes 2 arguments, but the call passes 1" in message(source, [np.zeros(1)])


def test_arrays_keep_their_values_and_their_aliasing():
    assert (
        run_kernel("k", TWICE % "x[i]", 8, [0 * X, X.astype(">f4")], {}, lang="C")[0] == X
    ).all()
    both = X.copy()
    first, second = run_kernel("k", TWICE % "i ? x[i - 1] : 7", 8, [both, both], {}, lang="C")
    assert first.tolist() == second.tolist() == [7] * 8
    with pytest.raises(InputError, match="overlap in part"):
        tune(arguments=[both[1:], both[:-1]])


def test_a_changed_input_is_a_fault():
    said = message(TWICE % "2 * x[i], ((float *)x)[i] = 0", answer=[2 * X, None])
    assert "changes its input arguments[1]" in said


def test_options_and_values_arrive_as_they_were_written(tmp_path):
    (folder := tmp_path / "team's headers").mkdir()
    (folder / "two.h").write_text("#define TWO 2\n")
    source = '#include "two.h"\n' + TWICE % "(KIND)TWO * x[i] * on"
    options = dict(compiler_options=[f"-I{folder}", "-DKIND=unsigned int"], answer=[2 * X, None])
    space = {"on": [True], "a": np.array([0.1, 0.2], np.float32), "kind": [np.float32]}
    assert (
        message(
            source,
            None,
            space,
            restrictions=["a <= 0.1"],
            cache="c",
            defines={"on": "on"},
            **options,
        )
        is None
    )


def test_a_constraint_keeps_its_multipliers():
    results, _ = tune(space={"a": [1, 3], "b": [1, 2]}, restrictions=MaxSumConstraint(5, [1, 2]))
    assert [(each["a"], each["b"]) for each in results] == [(1, 1), (1, 2), (3, 1)]


def test_metrics_of_any_name_and_a_parameter_as_the_objective():
    metrics = {"occupancy": lambda p: p["a"] / 4, "time": lambda p: p["time"] - p["a"]}
    _, env = tune(space={"a": [2, 3]}, metrics=metrics)
    assert (env["best_config"]["occupancy"], env["best_config"]["time"]) == (0.75, -2)
    _, env = tune(space={"a": [3, 2]}, objective="a", objective_higher_is_better=False)
    assert env["best_config"]["a"] == 2


def test_an_array_as_atol():
    source, atol = TWICE % "2 * x[i] + (i == 3)", np.zeros(8)
    assert "refused" in message(source, answer=[2 * X, None], atol=atol)
    assert message(source, answer=[2 * X, None], atol=atol + (np.arange(8) == 3)) is None


@pytest.mark.parametrize(
    ("options", "count"),
    [(dict(fraction=0.25), 5), (dict(fraction=0.1, max_fevals=4), 4), (dict(time_limit=99), 2)],
)
def test_the_budget_of_random_sample(options, count):
    budget = dict(strategy="random_sample", strategy_options=options, defines={})
    assert len(tune(space={"a": range(20)}, **budget)[0]) == count


def test_a_cache_keeps_the_users_keys_and_stock_adds_to_it(tmp_path):
    import kernel_tuner

    source, file = 'extern "C" float k(int n) { return a; }', tmp_path / "c.json"
    tune(source, [np.int32(1)], {"a": [1]}, kernel_tuner.tune_kernel, cache=str(file))
    file.write_text(file.read_text().replace("{", '{"site": "lab",', 1))
    for count, function in ((2, tune_kernel), (3, kernel_tuner.tune_kernel)):
        tune(source, [np.int32(1)], {"a": [1, 2, 3][:count]}, function, cache=str(file))
    content = json.loads(file.read_text())
    assert (content["site"], list(content["cache"])) == ("lab", ["1", "2", "3"])


def test_messages_name_the_cause_and_no_failure_is_the_best():
    (result,), env = tune("float k(float *y, const float *x) {\n  return misspelt;\n}")
    assert "2 |   return misspelt;" in result["kernelsweep_message"] and "best_config" not in env
    zero = np.zeros(1, np.int32)
    assert "started as NaN or -1" in message("float k(int *n) { return 1; }", [zero], answer=[zero])


def test_without_a_gpu_cuda_is_compiled_with_the_options_of_nvcc():
    options = [
        "--expt-relaxed-constexpr",
        "--extended-lambda",
        "-m64",
        "-ccbin",
        "g++",
        "-lineinfo",
    ]
    source = (
        "__global__ void k(float *y, float *x) {\n#if loop_unroll_factor_i == 2\n%s;\n#endif\n}"
    )
    call = dict(space={"loop_unroll_factor_i": [2]}, lang="cupy", compiler_options=options)
    assert message(source % "*y = *x", **call).startswith("no GPU")
    assert "misspelt" in message(source % "misspelt", **call)
