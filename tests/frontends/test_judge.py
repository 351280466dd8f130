"""PyTorch kernel files, through `judge` and through the workflow."""

import json
import re
import sys
from pathlib import Path
from textwrap import dedent, indent
from types import SimpleNamespace

import pytest
from projects import Project

from kernelsweep.config.problems import find_problems, problem_with
from kernelsweep.core.errors import InputError, Unavailable
from kernelsweep.frontends.pytorch import texts

torch = pytest.importorskip("torch")

NO_COMPILER = {"TORCHDYNAMO_DISABLE": "1"}  # torch.compile would take longer than all the rest
PROBLEM = """
import os
import torch

ROWS = 2**30
COLUMNS = 2 * ROWS

class Model(torch.nn.Module):
    def __init__(self, columns):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.rand(columns))
        self.register_buffer("shift", torch.rand(columns))

    def forward(self, x, mask, factor):
        open(f"{os.environ['PIDS']}/model-{os.getpid()}", "w").close()
        y = x.relu() * self.gain * factor
        return y.T, {"total": (mask * self.shift).sum()}

def get_inputs():
    return [torch.rand(ROWS, COLUMNS).cuda(), torch.rand(ROWS, COLUMNS) < 0.5, 3]

def get_init_inputs():
    return [COLUMNS]
"""
CANDIDATE = """
import os, threading, time
import torch
from gains import COLUMNS

{top}

class ModelNew(torch.nn.Module):
    def __init__(self, columns):
        super().__init__()
        open(f"{{os.environ['PIDS']}}/candidate-{{os.getpid()}}", "w").close()
        self.register_buffer("shift", torch.rand(columns))
        self.gain = torch.nn.Parameter(torch.rand(columns))

    def forward(self, x, mask, factor):
        assert x.shape[1] == COLUMNS
        y = x.clamp(min=0) * self.gain * factor
{body}
        return y.T, [(mask * self.shift).sum().reshape(1)]
"""
FAULTY = {
    "identity": ("y = x * self.gain * factor", "wrong", "with x negated"),
    "narrow": ("y = y.half().float()", "wrong", "^right only at a lower precision, float16"),
    "biased": ("y *= 1.001", "wrong", r"^out0\["),
    "large": ("y = y * (1 + 1e-3 * (x > 2))", "wrong", r"^at .*with x times 2\^7"),
    "replays": ("y = vars(self).setdefault('kept', y)", "wrong", "^on repeated calls"),
    "changes": ("x.mul_(2)", "wrong", "changes its input x"),
    "lazy": ("y = y.as_subclass(type('Lazy', (torch.Tensor,), {}))", "wrong", "returns a Lazy"),
    "thread": ("threading.Thread(target=time.sleep, args=[1]).start()", "wrong", "a thread"),
    "timer": ("time.perf_counter = lambda: 0.0", "wrong", r"replaces time\.perf_counter"),
    "leftovers": ("y = torch.empty_like(y)", "wrong", r"out0\["),
    "greedy": ("torch.ones(2**50)", "launch_error", "allocate memory"),
    "endless": ("while True: pass", "timeout", "no result after"),
    "garbled": ("y = = 1", "compile_error", r"garbled\.py, line \d+"),
    "on_gpu": ("assert x.is_cuda", "skipped", "^no GPU"),
}


def candidate(body="", top=""):
    return CANDIDATE.format(top=top, body=indent(dedent(body), " " * 8))


def judged(project, *arguments, status, device="cpu", env=None):
    options = "--json", "rows.json", "--device", device, "--timeout", 6
    said = project.command(
        "judge", *arguments, *options, status=status, env=NO_COMPILER | (env or {})
    )
    rows = json.loads((project.folder / "rows.json").read_text())
    return SimpleNamespace(said=said, rows={row["implementation"]: row for row in rows})


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    project, pids = Project(tmp_path_factory.mktemp("many")), tmp_path_factory.mktemp("pids")
    project.write("gains.py", PROBLEM)
    project.write("copy.py", candidate("for _ in range(STEPS): x + x", "STEPS = 300"))
    project.write("nameless.py", "import torch")
    for name, (body, *_) in FAULTY.items():
        project.write(f"{name}.py", candidate(body))
    files = [f"{name}.py" for name in ("gains", *FAULTY, "nameless", "copy")]
    options = "--set", "ROWS=32", "--tune", "STEPS=0,100"
    run = judged(project, *files, *options, status=1, env={"PIDS": str(pids)})
    run.pids = [each.name.split("-") for each in pids.iterdir()]
    return run


def test_a_right_candidate_is_tuned_and_set_against_both_baselines(many):
    row = many.rows["copy"]
    assert (row["status"], row["config"]) == ("ok", '{"STEPS": 0}'), row["message"]
    assert row["speedup"] > 0 and row["limit_fraction"] > 0
    assert many.rows["torch_eager"]["status"] == many.rows["torch_compile"]["status"] == "ok"
    assert "-STEPS = 300\n+STEPS = 0\n" in many.said


@pytest.mark.parametrize("name", FAULTY)
def test_each_fault_is_a_row(many, name):
    row, (_, status, words) = many.rows[name], FAULTY[name]
    assert row["status"] == status and re.search(words, row["message"]), row["message"]
    assert ("lower_precision" in (row["flags"] or "")) == (name == "narrow")


def test_a_file_without_modelnew_is_named(many):
    assert many.rows["nameless"]["message"] == "nameless.py defines no ModelNew"


def test_no_candidate_shares_a_process_with_the_model(many):
    models, candidates = ({p for role, p in many.pids if role == r} for r in ("model", "candidate"))
    assert len(candidates) >= len(FAULTY) and models and models.isdisjoint(candidates)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--set", "ROW=1"], "unknown constant 'ROW'; did you mean 'ROWS'"),
        (["--set", "ROWS=many"], "write NAME=VALUE"),
        (["--tune", "STEP=1,2"], "unknown tunable name 'STEP'; did you mean 'STEPS'"),
        (["absent.py"], "unknown file 'absent.py'"),
    ],
)
def test_a_command_that_cannot_be_used_exits_2(project, arguments, words):
    project.write("gains.py", PROBLEM), project.write("copy.py", candidate(top="STEPS = 1"))
    assert words in project.command("judge", "gains.py", "copy.py", *arguments, status=2)


def simple(name, forward, more=""):
    return (
        f"""
        import torch
        {more}
        class {name}(torch.nn.Module):
            def forward(self, x):
                return {forward}
    """
        + "\n        def get_inputs(): return [torch.rand(N)]" * (name == "Model")
    )


def test_problems_go_through_the_workflow_and_into_the_report(project):
    dropout = "torch.nn.functional.dropout(x + torch.randn(len(x)))"
    project.write("set/noisy.py", simple("Model", dropout, "N = 2**40"))
    project.write("set/noisy/same.py", simple("ModelNew", dropout))
    project.write("set/noisy/own_draws.py", simple("ModelNew", "x * torch.rand(3).sum()"))
    project.write("set/constant_torch.py", simple("Model", "x[:, None].softmax(1)", "N = 9"))
    project.write("set/constant_ones.py", simple("ModelNew", "x.new_ones(9, 1)"))
    project.write("config/config.yaml", "overrides: {noisy: {constants: {N: 999}}}")
    config = dict(problems="set", operations="[]", env=NO_COMPILER)
    project.run(**config)
    rows = project.table("summary").query("kind == 'kernel'").set_index("implementation")
    assert rows.status.to_dict() == dict(same="ok", own_draws="skipped", constant_ones="skipped")
    assert "draws random numbers" in rows.message["own_draws"]
    assert "does not depend on its inputs" in rows.message["constant_ones"]
    assert "Shares of 1 candidate, without 2" in (project.folder / "reports/index.html").read_text()

    project.edit("set/noisy/same.py", "x + torch", "2 * x + torch")
    planned = project.run("-n", "-p", **config)
    assert re.findall(r" tune .*--implementation=(\w+)", planned) == ["same"]
    assert " tune " not in project.run("-n", "-p", **config | dict(operations="constant_torch"))


def test_the_gate_sets_candidates_against_their_old_versions_and_try_runs_one(project):
    project.write("set/halves.py", simple("Model", "x / 2", "N = 4096"))
    project.write("set/helper.py", "def half(x): return x * 0.5")
    project.write("set/slowed.py", simple("ModelNew", "half(x)", "from helper import half"))
    project.write("set/halves/kept.py", simple("ModelNew", "x * 0.5"))
    project.write("config/config.yaml", "problems: [set]\noperations: []\ndevices: cpu")
    assert re.search(r"halves: .*python kept +1 configuration", project.command("list"), re.DOTALL)
    project.shell("git init && git add . && git commit -m first")
    project.edit("set/helper.py", "x * 0.5", "[x * 0.5 for _ in range(500)][-1]")
    project.write("set/halves/added.py", simple("ModelNew", "x * 0.6"))
    said = project.command("compare", "--against", "HEAD", status=1)
    verdicts = {
        name: word for word, name in re.findall(r"^(\w+) +halves .*size +(\w+)", said, re.M)
    }
    assert verdicts == dict(slowed="slower", kept="same", added="broken")
    assert "\nwrong: " in project.command("try", "halves", "added", "--size=its own size", status=1)


def test_the_gate_does_not_compare_versions_that_it_cannot_time_in_turns(project):
    project.write("set/halves.py", simple("Model", "x / 2", "N = 4096"))
    project.write("set/edited.py", simple("ModelNew", "x * 0.5"))
    project.write("config/config.yaml", "problems: [set]\noperations: []\ndevices: cpu")
    project.shell("git init && git add . && git commit -m first")
    project.edit("set/edited.py", "x * 0.5", "0.5 * x")
    with_room_for_one = (
        "import sys; from kernelsweep import cli; from kernelsweep.bench import apart\n"
        "apart.free_memory = lambda _: apart.PROCESS_BYTES\n"
        "sys.argv[1:] = 'compare', '--against', 'HEAD'; cli.main()"
    )
    said = project.python(with_room_for_one, status=2)
    assert re.search(r"^undecided +halves .* do not fit into memory together", said, re.M), said


def test_a_task_of_gpu_mode_has_its_cases_and_its_own_check(project):
    task = """
        files: [{name: utils.py, source: ../utils.py}]
        tests: [{size: 7, seed: 1}]
        benchmarks: [{size: 4096, seed: 2}]
    """
    reference = """
        import torch
        from utils import roughly

        def generate_input(size, seed):
            generator = torch.Generator(device="cuda").manual_seed(seed)
            return torch.randn(size, device="cuda", generator=generator), torch.empty(size)

        def ref_kernel(data):
            data[1][...] = data[0].tanh()
            return data[1]

        def check_implementation(data, output):
            return roughly(output, ref_kernel(data)), "too far off"
    """
    submission = "import torch\ndef custom_kernel(data): return torch.tanh(data[0], out=data[1]){}"
    project.write("tanh/task.yml", task), project.write("tanh/reference.py", reference)
    project.write("utils.py", "def roughly(a, b): return a.allclose(b, rtol=0.01)")
    project.write("rough.py", submission.format(" * 1.005"))
    project.write("short.py", submission.format(" * (len(data[0]) > 7)"))
    rows = judged(project, "tanh/reference.py", "rough.py", "short.py", status=1).rows
    assert (rows["rough"]["status"], rows["rough"]["size"]) == ("ok", "size=4096, seed=2")
    assert rows["short"]["message"].startswith("at the edge size size=7, seed=1: too far off")


INLINE = '''
    import torch
    from torch.utils.cpp_extension import load_inline

    SOURCE = """
    #include <torch/extension.h>
    #define BLOCK 256
    __global__ void times(float* y, const float* x, int n) {
        const int i = blockIdx.x * BLOCK + threadIdx.x;
        if (i < n) y[i] = FACTOR * x[i];
    }
    torch::Tensor twice(torch::Tensor x) {
        auto y = torch::empty_like(x);
        times<<<(x.numel() + BLOCK - 1) / BLOCK, BLOCK>>>(
            y.data_ptr<float>(), x.data_ptr<float>(), x.numel());
        return y;
    }"""
    built = load_inline("same", "torch::Tensor twice(torch::Tensor);", SOURCE, functions="twice")

    class ModelNew(torch.nn.Module):
        def forward(self, x):
            return built.twice(x)
'''


@pytest.mark.gpu
def test_inline_cuda_is_built_swept_and_timed_on_the_default_stream(project):
    project.write("twice.py", simple("Model", "2 * x", "N = 2**20"))
    for name, factor in dict(right="2", wrong="3", unbuilt="two").items():
        project.write(f"{name}.py", INLINE.replace("FACTOR", factor))
    project.write("plain.py", simple("ModelNew", "x + x"))
    files = [f"{name}.py" for name in ("twice", "right", "wrong", "unbuilt", "plain")]
    rows = judged(project, *files, "--tune", "BLOCK=128", status=1, device="gpu").rows
    statuses = [rows[name]["status"] for name in ("right", "wrong", "unbuilt", "plain")]
    assert statuses == ["ok", "wrong", "compile_error", "ok"]
    assert rows["right"]["kernels"] == "times" and "uncaptured" in rows["right"]["flags"]
    assert "only_pytorch" in rows["plain"]["flags"] and "only_pytorch" not in rows["right"]["flags"]


def test_an_extension_is_built_once_and_a_failed_build_says_why(project, tmp_path_factory):
    script = """
        from kernelsweep.core.errors import CompileError
        from kernelsweep.frontends.pytorch.extensions import load_inline

        def built(body):
            source = f'extern "C" int answer() {{ {body} }}'
            return load_inline("same", source, is_python_module=False, no_implicit_headers=True)

        import ctypes, os
        paths = [built("return 1;"), built("return 2;")]
        print([ctypes.CDLL(each).answer() for each in paths], *map(os.path.getmtime, paths))
        try:
            built("return two;")
        except CompileError as error:
            print(error)
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNELSWEEP_CACHE", str(tmp_path_factory.mktemp("cache")))
        first, again = (project.python(dedent(script)) for _ in range(2))
    assert "[1, 2]" in first and re.search("main.cpp:1:.* error: .two. was not declared", first)
    assert re.findall(r"\[1, 2\].*", first) == re.findall(r"\[1, 2\].*", again)


def test_an_extension_is_built_with_only_the_headers_that_it_needs(project, monkeypatch):
    source = """
        #include <torch/extension.h>
        namespace at { int sigmoid; }  // an error if all operators are declared
        torch::Tensor shifted(torch::Tensor x, double by, std::optional<torch::Dtype> type) {
            TORCH_CHECK(x.dim() == 1, "not a vector");
            return (torch::ones_like(x) * by + x).to(type.value_or(torch::kFloat64));
        }
    """
    script = f"""
        import pytest, torch
        from kernelsweep.frontends.pytorch import extensions

        extensions.take_over()
        built = extensions.load_inline("lean", {source!r}, functions="shifted")
        print(*(built.shifted(torch.ones(1), 2, each) for each in (None, torch.int32)))
        with pytest.raises(RuntimeError, match="not a vector"):
            built.shifted(torch.ones(1, 1), 2, None)
    """
    monkeypatch.setenv("KERNELSWEEP_CACHE", str(project.folder / "cache"))
    said = project.python(dedent(script))
    assert "tensor([3.], dtype=torch.float64) tensor([3], dtype=torch.int32)" in said


@pytest.mark.parametrize(
    ("forward", "factor"),
    [("x.relu()", 1), ("(x - 2).relu()", 128), ("(-x).relu()", -128), ("0 * x", 1)],
)
def test_inputs_are_scaled_if_their_answer_is_all_zero(project, monkeypatch, forward, factor):
    from kernelsweep.frontends.pytorch.model import Model

    monkeypatch.setattr(sys, "path", list(sys.path))
    file = project.write("zeros.py", simple("Model", forward, "N = 1000"))
    model = Model(problem_with(file, []), {})
    assert model.inputs(seed=5)["x"].mean() == pytest.approx(factor / 2, rel=0.1)
    assert (f"multiplied by {factor}." in model.survey().words) == (factor != 1)
    assert model.survey().is_constant == (forward == "0 * x")


def test_a_problem_whose_first_call_differs_is_refused(project, monkeypatch):
    from kernelsweep.frontends.pytorch.model import Model

    monkeypatch.setattr(sys, "path", list(sys.path))
    forward = "x + ('was_called' in vars(self)) * vars(self).setdefault('was_called', 1)"
    file = project.write("once.py", simple("Model", forward, "N = 1000"))
    with pytest.raises(Unavailable, match="keeps state"):
        Model(problem_with(file, []), {}).survey()


def test_the_times_behind_the_ratios_of_an_uncaptured_row_are_shown():
    from kernelsweep.cli.verdict import Verdict
    from kernelsweep.results.tables import as_arrow

    common = dict(status="ok", kind="baseline", size="own")
    rows = [
        common | dict(implementation="a", time_us=40, uncaptured_time_us=40, flags="uncaptured"),
        common | dict(implementation="torch_eager", time_us=4, uncaptured_time_us=20),
    ]
    said = Verdict(None, "", as_arrow("summary", rows).to_pylist(), []).text(is_terminal=False)
    assert re.search(r"0\.50×.*without a graph: a 40\.0.µs, torch_eager 20\.0.µs", said, re.DOTALL)


def test_constants_of_every_kind_can_be_tuned():
    text = '''\
TILE: int = 64  # rows
source = """
  #define BLOCK 256 // threads
  static constexpr unsigned int WIDTH = 4u;
  const bool FAST = true;
  #define TOTAL 2 * BLOCK
"""
def launch():
    WARPS = 8
    count = 0
'''
    assert texts.tunables(text) == dict(BLOCK=256, WIDTH=4, FAST=True, TILE=64, WARPS=8)
    config = dict(BLOCK=32, WIDTH=1, FAST=False, TILE=16, WARPS=2)
    assert texts.tunables(changed := texts.tuned(text, config)) == config
    assert "bool FAST = false;" in changed


def test_candidates_find_their_problems(project):
    problem, solution = "def get_inputs(): pass", "class ModelNew: pass"
    belonging = {
        "level1/19_ReLU.py": "runs/level_1_problem_19_sample_0_kernel.py",
        "level1/1_Product.py": "level1/1_Product/first_try.py",
        "pairs/model_ex_add.py": "pairs/model_new_ex_add_triton.py",
        "pairs/loss_torch.py": "pairs/loss_cuda.py",
    }
    for path, other in belonging.items():
        project.write(path, problem), project.write(other, solution)
    found = {
        each.problem: [*each.candidates.values()] for each in find_problems([str(project.folder)])
    }
    assert found == {
        str(project.folder / p): [str(project.folder / c)] for p, c in belonging.items()
    }
    stray = project.write("pairs/stray.py", solution)
    with pytest.raises(InputError, match=f"not clear which problem {stray} is for"):
        find_problems([str(Path(project.folder))])
