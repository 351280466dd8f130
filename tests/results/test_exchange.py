"""Reading Kernel Tuner caches, T4 results and T1 spaces, and writing the first two."""

import bz2
import gzip
import json
import lzma
import os
from pathlib import Path

import pytest

from kernelsweep.config.expressions import evaluate
from kernelsweep.config.overrides import read_t1
from kernelsweep.core.errors import InputError
from kernelsweep.core.records import Status, Trial
from kernelsweep.declaration.contenders import Implementation
from kernelsweep.declaration.space import configurations
from kernelsweep.results.exchange.cache import write_cache
from kernelsweep.results.exchange.importing import import_files, imported_rows, read_recording
from kernelsweep.results.exchange.recording import Recording
from kernelsweep.results.exchange.t4 import write_t4

HEADER = {
    "device_name": "NVIDIA A2",
    "kernel_name": "add",
    "problem_size": [64, 32],
    "tune_params_keys": ["block"],
    "tune_params": {"block": [1, 2, 3]},
}


def cache_text(*outcomes):
    entries = {str(i): {"block": i, **outcome} for i, outcome in enumerate(outcomes, 1)}
    return json.dumps(HEADER | {"cache": entries}, indent=1)


def t4_text(unit="ms", **changes):
    result = {
        "configuration": {"block": 1},
        "times": {},
        "invalidity": "correct",
        "correctness": 1,
        "measurements": [{"name": "time", "value": 2, "unit": ""}],
    }
    return json.dumps({"metadata": {"timeunit": unit}, "results": [result | changes]})


@pytest.fixture
def saved(tmp_path):
    def save(content, name="old.json"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def real_files():
    if not (folder := os.environ.get("KERNELSWEEP_TEST_DATA")):
        pytest.skip("KERNELSWEEP_TEST_DATA is not set")
    return Path(folder)


@pytest.mark.parametrize(
    ("outcome", "status"),
    [
        ({"time": 1e20}, "launch_error"),
        ({"time": float("inf")}, "launch_error"),
        ({"time": ""}, "launch_error"),
        ({"time": None}, "launch_error"),
        ({"time": "InvalidConfig"}, "skipped"),
        ({"time": "CompilationFailedConfig"}, "compile_error"),
        ({"GFLOP/s": "RuntimeFailedConfig"}, "launch_error"),
        ({"__error__": ""}, "launch_error"),
        ({"__error__": "CompilationFailedConfig", "time": 0.001}, "compile_error"),
    ],
)
def test_every_form_of_failure_has_no_time(saved, outcome, status):
    right, failed = read_recording(saved(cache_text({"time": 0.25}, outcome))).trials
    assert (right.status, right.time_us) == ("ok", 250)
    assert (failed.status, failed.time_us, failed.extra) == (status, None, {})


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: bz2.compress(text.encode()),
        lambda text: lzma.compress(text.encode()),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-le"),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: gzip.compress(text.rstrip("}\n ").encode() + b"},"),
    ],
)
def test_encodings_read_alike_and_stay_untouched(saved, encode):
    content = encode(cache_text({"time": 2}, {"time": 1}))
    path = saved(content)
    assert [trial.time_us for trial in read_recording(path).trials] == [2000, 1000]
    assert path.read_bytes() == content


def test_a_file_that_was_unpacked_may_keep_its_suffix(saved):
    rows = imported_rows([saved(cache_text({"time": 2}), "old.json.gz")])
    assert [(row["implementation"], row["time_us"]) for row in rows["trials"]] == [("old", 2000)]


def test_a_cache_cut_anywhere_keeps_its_whole_entries(saved):
    text = cache_text(*[{"time": 1.5e-5, "note": "é}", "ok": True}] * 3)
    start = text.index("{", text.index('"cache"')) + 1
    for end in range(start, len(text)):
        trials = read_recording(saved(text[:end])).trials
        assert len(trials) == text[start:end].count("\n  }"), text[start:end]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("block,time\n1,2", "line 1, column 1: not valid JSON"),
        ("[1]", "neither .* a list"),
        ('{"ConfigurationSpace": {}}', "T1 search space"),
        ('{"cache": []}', "does not map"),
        ("[" * 100_000, "nested too deeply"),
        (gzip.compress(b"{}" * 99, mtime=0)[:-9], "cut off or damaged"),
        (lzma.compress(b"{}")[:20] + bytes(40), "cut off or damaged"),
        (b"PK\x03\x04", "zip archive"),
        (cache_text({"time": 7}, {"time": 1}).replace("7", "7 7"), "line 21.*not valid JSON"),
        (cache_text(), "no results"),
        (t4_text("fortnights"), "result 1: unknown time unit"),
        (t4_text(invalidity="corect"), "did you mean 'correct'"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_other_files_get_their_cause(saved, content, cause):
    with pytest.raises(InputError, match=f"old.json.*{cause}"):
        imported_rows([saved(content)])


def test_the_size_limit_counts_after_decompression(saved, monkeypatch):
    monkeypatch.setattr("kernelsweep.core.files.MOST_BYTES", 2**20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read_recording(saved(gzip.compress(b" " * 2**21)))


@pytest.mark.parametrize(
    ("text", "status", "time_us"),
    [
        (t4_text("miliseconds"), "ok", 2000),
        (t4_text("microseconds"), "ok", 2),
        (t4_text("s", measurements=[], times={"runtimes": [1, 3]}), "ok", 2e6),
        (t4_text(correctness=0), "wrong", None),
        (t4_text(invalidity="timeout"), "timeout", None),
    ],
    ids=range(5),
)
def test_t4_units_and_flags(saved, text, status, time_us):
    (trial,) = read_recording(saved(text)).trials
    assert (trial.status, trial.time_us) == (status, time_us)


def test_extra_columns_are_kept_and_never_shadow_ours(saved):
    text = cache_text({"time": 1, "error": "big", "GB/s": 5, "times": [1, 1], "nvml_energy": 0.5})
    files = [saved(text, "a/old.json"), saved(text, "b/old.json")]
    rows = imported_rows(import_files([str(files[0].parents[1] / "*/*.json"), str(files[0])]))
    assert [row["implementation"] for row in rows["summary"]] == ["old", "old (2)"]
    expected = {"device": "a2", "size": "64x32", "error": None, "imported_error": "big"}
    expected |= {"GB/s": 5, "times": "[1, 1]", "energy_mj": 500, "origin": "imported"}
    assert rows["trials"][0].items() >= expected.items()


@pytest.mark.parametrize("write", [write_cache, write_t4])
def test_every_status_survives_a_round_trip(tmp_path, write):
    trials = [Trial({"block": 9}, Status.OK, time_us=500.0)] + [
        Trial({"block": block}, status, f"why {status}")
        for block, status in enumerate(Status)
        if status != Status.OK
    ]
    write(tmp_path / "out.json", Recording("A2", "add", [64], {"block": [*range(10)]}, trials))
    back = read_recording(tmp_path / "out.json")
    assert (back.device, back.kernel, back.problem_size) == ("A2", "add", [64])
    assert [(t.config, t.status, t.message, t.time_us) for t in back.trials] == [
        (t.config, t.status, t.message, t.time_us) for t in trials
    ]


@pytest.mark.parametrize(
    "text",
    [
        "2**20 + 1e3",
        "10000000**2",
        "[i for i in range(9000) if i < 2] + [i for i in range(9000) if i > 8998]",
        "[2**i for i in range(8) if i % 2]",
        "[1, 2] + list(range(32, 129, 32))",
        "4 <= 3 * 5 <= 32 and not 2 in [1, 3]",
        "max(7 // 2, -1) if 1 > 2 else 'a'",
    ],
)
def test_expressions_mean_what_they_do_in_python(text):
    assert evaluate(text) == eval(text)


@pytest.mark.parametrize(
    "text",
    [
        "open('x')",
        "(1).real",
        "9**9**9",
        "range(10**9)",
        "[0] * 10**9",
        "2^20",
        "1/0",
        "(" * 999,
        "3999999**3999999",
        "1 << 9999",
        "(9**999)**999",
        "'a' * 9",
        "[range(9999) for i in range(9999)]",
        "0 and open('x')",
        "f'{1:999999999}'",
    ],
    ids=lambda text: text[:12],
)
def test_expressions_refuse_all_else(text):
    with pytest.raises(InputError, match="cannot compute"):
        evaluate(text)


@pytest.mark.parametrize(
    ("name", "count", "failed", "best_ms"),
    [
        ("kt_convolution_A100_2023.json.gz", 4362, 161, 0.5536),
        ("t4_convolution_A100_2023.json.gz", 4362, 161, 0.5536),
        ("kt_gemm_A100_2022_energy_unclosed.json", 898, 0, 10.159648),
        ("kt_vector_add_RTX4000Ada_2026_energy.json", 15, 0, 2.976755),
    ],
)
def test_real_results(real_files, name, count, failed, best_ms):
    rows = imported_rows([real_files / name])
    assert len(rows["trials"]) == count
    assert sum(row["status"] != "ok" for row in rows["trials"]) == failed
    assert rows["summary"][0]["time_us"] == pytest.approx(best_ms * 1000)


def test_real_t1_space(real_files):
    parameters, where = read_t1(real_files / "t1_convolution.json")
    implementation = Implementation(
        **dict(name="t1", function=print, kinds=(), language="c", source=""),
        tune=parameters,
        where=where,
    )
    assert sum(1 for _ in configurations(implementation, {})) == 4362


@pytest.mark.parametrize("kind", ["t4", "cache"])
def test_a_duration_under_another_name_is_the_time_in_the_files_unit(tmp_path, kind):
    measured = dict(name="TotalDuration", value=50, unit="Microseconds")
    result = dict(configuration={"a": 1}, objectives=["TotalDuration"], measurements=[measured])
    cache = dict(objective="TotalDuration", timeunit="us", tune_params={"a": [1]})
    cache["cache"] = {"1": dict(a=1, TotalDuration=50)}
    (tmp_path / "a.json").write_text(json.dumps({"results": [result]} if kind == "t4" else cache))
    recording = read_recording(tmp_path / "a.json")
    assert (recording.trials[0].time_us, recording.remarks) == (50, [])
