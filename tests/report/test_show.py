"""The winners in the terminal, in other documents and in a notebook."""

import json
import re

import pytest
from report import synthetic
from report.synthetic import NO_RIVAL, result
from typer.testing import CliRunner

import kernelsweep
from kernelsweep.cli import app
from kernelsweep.core.errors import InputError
from kernelsweep.pipeline.stages.derived_columns import rank


def show(results, *arguments):
    done = CliRunner().invoke(
        app, ["show", *arguments, f"--results={results}"], catch_exceptions=False
    )
    return re.sub(r"[ \xa0]+", " ", done.output)


@pytest.fixture
def results(eventful):
    return eventful.with_name("results")


def test_winners_then_caveats_and_losses(results):
    said = show(results)
    assert "gpu-a lost 1M fast 2.00 ms 0.50× library\n" in said
    assert "gpu-a tied 1M fast 100 µs 1.00×* library tie\n" in said
    assert said.endswith(
        f"* Not against absent: {NO_RIVAL}\n"
        "tied at 1M would be 0.87× over cheaper, which is not ranked.\n"
        "SLOWER lost fast at 1M: 0.50× over library\n"
        " To repeat it: kernelsweep try lost fast --size=1M\n"
    )


def test_one_operation_has_its_baselines_and_parameters(results):
    assert re.search(
        r"library .* baseline\n.*fast at 16M .*: BLOCK \d\d%", show(results, "Scale"), re.DOTALL
    )


def test_a_long_table_keeps_the_largest_sizes_and_the_others_sort_by_number(tmp_path):
    rows = [result(size=f"n{n}") for n in reversed(range(1, 31))]
    synthetic.write(tmp_path, {"summary": rows})
    assert re.findall(r"n\d+", show(tmp_path)) == ["n30"]
    assert [row["size"] for row in json.loads(show(tmp_path, "--json"))][8:11] == [
        "n9",
        "n10",
        "n11",
    ]


def test_names_stay_text_in_markdown_and_latex(tmp_path):
    synthetic.write(tmp_path, {"summary": [result(operation="a|b_ \\input{x} 5% & $[red]")]})
    assert r"| a\|b\_ \\input{x} 5% \& \$\[red\] |" in show(tmp_path, "--markdown")
    assert r"a\textbar{}b\_ \textbackslash{}input\{x\} 5\% \& \${[}red] &" in show(
        tmp_path, "--latex"
    )
    assert "$[red]" in show(tmp_path)


def test_a_run_ends_with_its_winners_and_little_else(scaled):
    said = scaled.run("tables")
    assert re.search(r"\nscale +one +(first|second) .*\d× +library", said)
    assert "steps" not in said and "DAG" not in said


def test_the_tables_name_skipped_rivals_and_rate_host_operands_against_the_bus():
    skipped = result(implementation="torch", rival=True, status="skipped", message="no")
    rows = [result(bytes=1e6), skipped, result(operation="copied", bytes=1e6, bus_bytes=8e5)]
    rank(rows, {"gpu-a": synthetic.device(bus_bandwidth=1e10)})
    assert rows[0]["skipped_rivals"] == "torch: no" and rows[0]["limit_fraction"] == 0.005
    assert (rows[2]["bound"], rows[2]["limit_fraction"]) == ("bus", pytest.approx(0.8))


def test_trials_have_a_column_for_each_parameter_and_dimension(tmp_path):
    trial = result(config='{"BLOCK": 64, "size": 2}')
    synthetic.write(tmp_path, dict(summary=[result(dimensions='{"n": 5}')], trials=[trial]))
    (row,) = kernelsweep.trials("scale", results=tmp_path).itertuples()
    assert (row.BLOCK, row.n, row.size, row.size_parameter) == (64, 5, "1M", 2)


def test_a_plot_for_chosen_series_fits_a_column(results):
    options = dict(device="gpu-a", results=results)
    figure = kernelsweep.plot("rates", "scale", ["fast", "library"], inches=(3.3, 2), **options)
    names = [text.get_text().strip() for text in figure.legends[0].get_texts()]
    assert names == ["fast", "library", "roofline limit"]
    assert tuple(figure.get_size_inches()) == (3.3, 2)
    with pytest.raises(InputError, match="did you mean 'fast'"):
        kernelsweep.plot("rates", "scale", "fats", **options)
