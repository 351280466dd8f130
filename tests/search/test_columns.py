"""The manual's page on the tables is true to the columns."""

from projects import ROOT

from kernelsweep.core.columns import TABLES


def test_every_column_is_documented_with_its_type():
    page = (ROOT / "docs/tables.md").read_text()
    rows = {f"| `{name}` | {each.type} |" for own in TABLES.values() for name, each in own.items()}
    assert [row for row in sorted(rows) if row not in page] == []
