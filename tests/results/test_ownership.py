"""Only files that kernelsweep wrote are overwritten or deleted."""

import json
import os
from pathlib import Path

import pytest

from kernelsweep.core.errors import InputError
from kernelsweep.results.ownership import NAMES_ONLY, RECORD, OwnFiles


def write(files, name, text):
    with files.writing(name) as path:
        path.write_text(text)


def test_own_files_are_replaced_and_removed_whatever_their_times(tmp_path):
    earlier = OwnFiles(tmp_path)
    write(OwnFiles(tmp_path), "a/b.txt", "one")
    os.utime(tmp_path / "a/b.txt", (0, 0))
    write(earlier, "a/b.txt", "two")
    assert (tmp_path / "a/b.txt").read_text() == "two"
    OwnFiles(tmp_path).remove("a/b.txt")
    assert not list((tmp_path / "a").iterdir())


@pytest.mark.parametrize("name", ["edited.txt", "foreign.txt"])
def test_other_content_is_refused_by_name(tmp_path, name):
    files = OwnFiles(tmp_path)
    write(files, "edited.txt", "ours")
    (tmp_path / name).write_text("theirs")
    for change in (lambda: write(files, name, "new"), lambda: files.remove(name)):
        with pytest.raises(InputError, match=f"{name}.*Move it away"):
            change()
    assert (tmp_path / name).read_text() == "theirs"


def test_folders_and_links_in_the_way_are_not_ours(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "link").symlink_to("nowhere")
    (tmp_path / "file").touch()
    assert not any(map(OwnFiles(tmp_path).is_ours, ["folder", "link", "file/below"]))


def test_a_write_that_stops_before_the_rename_leaves_the_old_content_ours(tmp_path, monkeypatch):
    write(OwnFiles(tmp_path), "a", "old")
    monkeypatch.setattr(Path, "replace", lambda *_: 1 / 0)
    for text in ("new", "newer"):
        with pytest.raises(ZeroDivisionError):
            write(OwnFiles(tmp_path), "a", text)
    assert (tmp_path / "a").read_text() == "old" and OwnFiles(tmp_path).is_ours("a")


def test_a_damaged_record_is_empty_and_identical_content_mends_it(tmp_path):
    write(OwnFiles(tmp_path), "a", "same")
    (tmp_path / RECORD).write_bytes(b'\0\xff\n7\n["a", ["12')
    assert not OwnFiles(tmp_path).is_ours("a")
    write(OwnFiles(tmp_path), "a", "same")
    assert OwnFiles(tmp_path).is_ours("a")


def test_the_record_is_appended_to_and_stays_short(tmp_path):
    files, rewrites, size = OwnFiles(tmp_path), 0, 0
    for number in range(500):
        write(files, f"{number % 20}.txt", str(number))
        size, before = (tmp_path / RECORD).stat().st_size, size
        rewrites += size < before
    assert 1 <= rewrites <= 5
    assert all(OwnFiles(tmp_path).is_ours(f"{number}.txt") for number in range(20))


def test_names_that_an_earlier_release_listed_are_ours_until_they_have_a_digest(tmp_path):
    folder = tmp_path / "reports"
    folder.mkdir()
    (folder / NAMES_ONLY).write_text(json.dumps(["index.html", "../outside"]))
    for path in (folder / "index.html", tmp_path / "outside"):
        path.write_text("old")
    assert OwnFiles(folder).names() == {"index.html"}
    write(OwnFiles(folder), "index.html", "new")
    (folder / "index.html").write_text("edited")
    assert not OwnFiles(folder).is_ours("index.html")
