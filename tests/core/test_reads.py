"""What counts as a change to the user's code, and to what it reads."""

import json
import os
import subprocess
import sys

import pytest

from kernelsweep.core.syntax import declaration_digest, syntax_digest

VALUES = [
    ("C = 2j", "C = -2j"),
    ("S = np.s_[::1]", "S = np.s_[::-1]"),
    ("R = re.compile('a')", "R = re.compile('b')"),
    ("F = Fraction(1, 2)", "F = Fraction(1, 3)"),
    ("P = SimpleNamespace(a=2)", "P = SimpleNamespace(a=3)"),
    ("f = np.vectorize(lambda v: 2 * v)", "f = np.vectorize(lambda v: 3 * v)"),
    ("M = sparse.eye(3)", "M = 2 * sparse.eye(3)"),
    ("@dataclass(slots=True)\nclass A: k = 1", "@dataclass(slots=True)\nclass A: k = 2"),
    ("N = 1\nop = Operation(sizes=N)", "N = 2\nop = Operation(sizes=N)"),
    ("op = Operation(sizes=1)\nK = op.sizes", "op = Operation(sizes=2)\nK = op.sizes"),
    ("op = Operation(sizes=(k := 1))", "op = Operation(sizes=(k := 2))"),
    ("op = Operation(limit=1)", "op = Operation(limit=2)"),
    ("@op.metric\ndef m(): 1\nK = m()", "@op.metric\ndef m(): 2\nK = m()"),
    ('"""1"""\nK = int(__doc__)', '"""2"""\nK = int(__doc__)'),
]


@pytest.mark.parametrize(("old", "new"), VALUES)
def test_any_value_counts(old, new):
    assert declaration_digest(old) != declaration_digest(new)
    assert syntax_digest(old) != syntax_digest(new)


def test_layout_and_prose_do_not_count():
    assert syntax_digest('def f( a ):\n  "Old."\n  return (a)  # x') == syntax_digest(
        'def f(a):\n    """New."""\n\n    return a\n'
    )


RECORD = """
import json, runpy, sys
from pathlib import Path
from kernelsweep.core.reads import RECORDER, Scope, stamps_from

sys.path.insert(0, "lib")
home, log = Path("work").absolute(), Path("log").absolute()
RECORDER.start(Scope(home, (log,)), log)
runpy.run_path("work/main.py")
print(json.dumps(stamps_from(log, RECORDER.scope, home)))
"""
CHANGED = """
import json, sys
from pathlib import Path
from kernelsweep.core.stamps import changed

print(json.dumps(changed(json.loads(sys.argv[1]), Path("work"))))
"""
FILES = {
    "lib/helper/__init__.py": "from . import sub",
    "lib/helper/sub.py": "K = 1",
    "lib/toolkit/__init__.py": "",
    "site/toolkit-1.0.dist-info/METADATA": "Name: toolkit\nVersion: 1.0",
    "work/data/a.npy": "1",
    "work/table.h5": "1",
    "home/.cache/model/weights": "1",
}
TRY = "try:\n    {}\nexcept Exception:\n    pass"
READS = {
    "a module's module": ("import helper\nhelper.sub.K", "lib/helper/sub.py", "K = 2"),
    "a module by name": ("__import__('hel' + 'per')", "lib/helper/sub.py", "K = 2"),
    "a module that is missing": (TRY.format("import later"), "work/later.py", ""),
    "a computed path": ("open('work/data/a' + '.' + 'npy').read()", "work/data/a.npy", "2"),
    "a file in a folder with a temporary one": (
        "import tempfile\ntempfile.TemporaryFile(dir='work')\nopen('work/data/a' + '.' + 'npy')",
        "work/data/a.npy",
        "2",
    ),
    "a download in the home folder": (
        "import os\nopen(os.path.expanduser('~/.cache/model/weights'))",
        "home/.cache/model/weights",
        "2",
    ),
    "a file that is missing": (TRY.format("open('work/extra')"), "work/extra", "1"),
    "a file that is looked for": ("import os\nos.path.exists('more.npy')", "more.npy", "1"),
    "a file for compiled code": ("NAME = 'table.h5'", "work/table.h5", "2"),
    "a folder's listing": ("import glob\nglob.glob('work/data/*')", "work/data/b.npy", "1"),
    "a library": (
        "def baseline():\n    import toolkit",
        "site/toolkit-1.0.dist-info/METADATA",
        "Name: toolkit\nVersion: 2.0",
    ),
    "a variable": ("import os\nos.environ.get('SCALE')", None, "3"),
}


@pytest.mark.parametrize("kind", READS)
def test_what_the_code_reads_counts(project, kind):
    code, name, new = READS[kind]
    paths = [str(project.folder / "site"), *os.environ.get("PYTHONPATH", "").split(":")]
    env = os.environ | {
        "PYTHONPATH": ":".join(filter(None, paths)),
        "HOME": str(project.folder / "home"),
    }

    def python(program, *arguments):
        command = [sys.executable, "-BPc", program, *arguments]
        return subprocess.check_output(command, cwd=project.folder, env=env, text=True)

    for file, text in (FILES | {"work/main.py": code + "\nopen('out.bin', 'w').close()"}).items():
        project.write(file, text)
    stamps = python(RECORD)
    project.write("work/notes.md", "never read")
    project.write("out.bin", "written, and so no input")
    assert json.loads(python(CHANGED, stamps)) is False, stamps
    project.write(name, new) if name else env.update(SCALE=new)
    assert json.loads(python(CHANGED, stamps)) is True, stamps


@pytest.mark.parametrize(
    "metric",
    [
        "op.metric('m', '{}')",
        "@op.metric\ndef m(): return {}",
        "@op.metric('m')\ndef other(): return {}",
        "op.metric('M'.lower(), '{}')",
    ],
)
def test_a_metric_counts_if_an_objective_needs_it(metric):
    assert declaration_digest(metric.format(1), ["m"]) != declaration_digest(
        metric.format(2), ["m"]
    )
