import pytest
from report import synthetic

from kernelsweep.report.build import build_report


@pytest.fixture(scope="session")
def eventful(tmp_path_factory):
    """A report with every kind of page, built once."""
    folder = tmp_path_factory.mktemp("eventful")
    tables = synthetic.eventful()
    earlier = [
        row | {"time_us": row["time_us"] * 0.9}
        if (row["operation"], row["kind"]) == ("scale", "kernel")
        else row
        for row in tables["summary"]
    ]
    old = synthetic.write(folder / "old", {"summary": earlier})
    build_report(synthetic.write(folder / "results", tables), folder / "reports", old)
    return folder / "reports"
