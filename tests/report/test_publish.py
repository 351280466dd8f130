import getpass
import io
import json
import socket
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest
from report import synthetic
from report.synthetic import result

from kernelsweep.report.build import write_archive
from kernelsweep.report.privacy import Scrubber


def test_the_archive_names_no_user_host_or_path(tmp_path, monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "mallory")
    monkeypatch.setattr(socket, "gethostname", lambda: "login7.campus.example")
    message = f"mallory@login7: {tmp_path}/kernels/fast.cu(3): error on node042"
    details = json.dumps({"host": "node042", "cuda": "/opt/private/cuda", "driver": "1.2"})
    source = json.dumps({"fast.cu": '#include "/home/mallory/x.h" // by mallory'})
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
        ("/home/max/my project/kernels/k.cu:3", "…/k.cu:3"),
        ("in /home/max", "in …/user"),
        (r"C:\Users\max\k.cu", "…/k.cu"),
        ("max on gpu7.lab", "user on host"),
        ("3 GB/s, a/b/c, 1 / 2, https://example.org/a/b", None),
    ],
)
def test_messages_lose_paths_and_names(text, clean):
    scrubber = Scrubber(["max"], ["gpu7.lab"], [Path("/home/max/my project")])
    assert scrubber.text(text) == (clean or text)


def test_source_code_is_not_mangled():
    code = "y = max(a /b/c, 1); /* root/leaf */ // see include/reduce.cuh\n/// n/2/4"
    assert Scrubber(["max", "root"], [], []).text(code, authored=True) == code
