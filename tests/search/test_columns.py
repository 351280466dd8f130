"""The manual's page on the tables is true to the columns."""

import re

from projects import ROOT

from kernelsweep.core.columns import TABLES


def test_every_column_is_documented_with_its_type():
    page = (ROOT / "docs/tables.md").read_text().replace("| JSON |", "| text |")
    rows = re.findall(r"^\| (`.*?) \| (\w+) \|", page, re.MULTILINE)
    documented = {(name, kind) for names, kind in rows for name in re.findall(r"\w+", names)}
    assert documented == {
        (name, each.type) for own in TABLES.values() for name, each in own.items()
    }
