import getpass
import html
import io
import json
import re
import shlex
import socket
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest
from projects import Project
from report import synthetic
from report.synthetic import result
from stored import OPERATION

from kernelsweep.report.build import write_archive
from kernelsweep.report.privacy import clean_file, is_in_code
from kernelsweep.results.identity import Identity


def test_the_archive_names_no_user_host_or_path(tmp_path, monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "mallory")
    monkeypatch.setattr(socket, "gethostname", lambda: "login7.campus.example")
    message = f"mallory@login7: {tmp_path}/kernels/fast.cu(3): error"
    details = json.dumps({"host": "node042", "cuda": "/opt/private/cuda", "driver": "1.2"})
    source = json.dumps(
        {"fast.cu": '#include "/home/mallory/x.h" // by mallory', "/opt/x.h": "node9"}
    )
    tables = dict(
        summary=[result(), result(size="2M", status="crashed", message=message, hostname="node9")],
        environment=[synthetic.device(details=details)],
        catalogue=[dict(operation="scale", implementation="fast", sources=source)],
    )
    results = synthetic.write(tmp_path / "results", tables)
    write_archive(results, tmp_path / "reports", tmp_path / "site.zip", compare_to=results)

    with ZipFile(tmp_path / "site.zip") as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    assert {"index.html", ".nojekyll", "static/report.css", "comparison.html"} <= set(files)
    assert "…/fast.cu(3): error" in files["index.html"].decode()
    for name, content in files.items():
        is_table = name.endswith(".parquet")
        text = (
            pd.read_parquet(io.BytesIO(content)).to_csv()
            if is_table
            else content.decode(errors="replace")
        )
        for secret in ("mallory", "login7", "node042", "node9", "/opt/", "/home/", str(tmp_path)):
            assert secret not in text, name


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ('File "/a/b/c.py", line 3', 'File "…/c.py", line 3'),
        ("gcc -I/opt/x/include -o /tmp/y.so", "gcc -I…/include -o …/y.so"),
        ("/home/max/my project/kernels/k.cu:3", "kernels/k.cu:3"),
        (
            "cc -isystem/site/x/include -Wl,-rpath,/a/b -Iown/a/b",
            "cc -isystem…/include -Wl,-rpath,…/b -Iown/a/b",
        ),
        ("no /srv/My Clients/acme/a.bin here", "no …/a.bin here"),
        ("no '/srv/Clients (old), 2/acme/a.bin'", "no '…/a.bin'"),
        ("//cluster/acme/a.h ~/acme/b.h ../../acme/c.h", "…/a.h …/b.h …/c.h"),
        ("in /home/max", "in …/user"),
        (r"C:\Users\max\k.cu", "…/k.cu"),
        ("max on gpu7.lab", "user on host"),
        ("3 GB/s, a/b/c, 1 / 2, https://example.org/a/b", None),
    ],
)
def test_messages_lose_paths_and_names(text, clean):
    identity = Identity(["max"], ["gpu7.lab"], Path("/home/max/my project"))
    assert identity.removed_from(text) == identity.removed_from(clean or text) == (clean or text)


@pytest.mark.parametrize(
    ("name", "code", "clean"),
    [
        (
            "k.cu",
            "y = max(a /b/c, 1); /* root/leaf */ // see include/reduce.cuh\n/// n/2/4\n",
            None,
        ),
        ("k.cu", '#include "../gemm/a.h"\n#define HALF(a) a /b/c\nint alice;\n', None),
        (
            "k.cu",
            "///home/acme/a.txt\nf(); /*/site/acme/b*/ // alice\n",
            "//…/a.txt\nf(); /*…/b*/ // user\n",
        ),
        (
            "k.c",
            '#include </x/acme/a.h>\n#define B "/x/y z/b"\n',
            '#include <…/a.h>\n#define B "…/b"\n',
        ),
        ("k.f90", "y = a /b/c ! from /site/acme/a\n", "y = a /b/c ! from …/a\n"),
        ("k.py", 'open("/x/My Clients/a", f"{b}/c/d")\n', 'open("…/a", f"{b}/c/d")\n'),
    ],
)
def test_sources_lose_paths_only_in_comments_and_strings(name, code, clean):
    identity = Identity(["max", "alice"], [], Path("/project"))
    assert clean_file(name, code, identity) == (name, clean or code)


def test_the_archive_leaks_nothing_and_repeats_the_run(measured_copy, tmp_path):
    (tmp_path / "sdk.h").write_text("// UNDER_NDA")
    project, alice = measured_copy, {"LOGNAME": "alice-measures"}
    project.edit("kernels/shared.py", '(Path(__file__).parent / "factor.dat").read_text()', "2")
    project.edit(
        "kernels/include/inner.h", "#define UNUSED 1", f'#if 0\n#include "{tmp_path}/sdk.h"\n#endif'
    )
    project.edit(OPERATION, "np.add(x, x, out=y)", 'raise OSError(__import__("getpass").getuser())')
    overrides = "{scale: {sizes: {mine: 100}, tune: {UNROLL: [3, 4]}}}"
    config = dict(overrides=overrides, c_compiler="gcc -O1", cores=1)
    project.run("tables", env=alice, status=1, **config)
    said = project.run("publish", env={"LOGNAME": "bob-packs"}, status=1, **config)
    assert re.search("Sources packed: .*kernels/shared.py", said)
    assert "hash only: sdk.h" in said and re.search("options packed: gcc .* -O1", said)

    unpacked = Project(tmp_path / "unpacked")
    ZipFile(project.folder / "reports/site.zip").extractall(unpacked.folder)
    for file in filter(Path.is_file, unpacked.folder.rglob("*")):
        assert not re.search(f"UNDER_NDA|alice|bob-|{tmp_path}", file.read_text(errors="replace"))
    page = html.unescape((unpacked.folder / "method.html").read_text())
    assert re.search(r"<dt>kernelsweep</dt><dd>\d", page)
    unpacked.command(
        *shlex.split(re.search("kernelsweep (run --[^<]*)", page)[1]), "tables", status=1
    )
    alike = dict(
        trials=["size", "implementation", "config", "status"],
        summary=["dimensions", "conditions", "settings"],
        catalogue=["parameters", "command"],
    )
    for name, columns in alike.items():
        assert unpacked.table(name)[columns].equals(project.table(name)[columns])
    assert set(unpacked.table("trials")["size"]) >= {"mine"}


def test_a_short_user_name_stays_only_where_the_code_has_that_word():
    text = "// anna: max of two\nfloat f(float a) { return max(a, 0); }\n"
    row = dict(operation="relu", implementation="plain", sources=json.dumps({"k.cu": text}))
    in_code = partial(is_in_code, dict.fromkeys(("summary", "catalogue"), pd.DataFrame([row])))
    identity = Identity(["anna", "max"], [], Path("/project"), in_code)
    assert clean_file("k.cu", text, identity)[1] == text.replace("anna", "user")
