"""Whether a row of the summary was measured on the source as it is now."""

import inspect
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from kernelsweep.core.errors import InputError
from kernelsweep.core.files import digest
from kernelsweep.core.records import Row, add_flag
from kernelsweep.core.stamps import Stamps, changed, is_project_file, is_source
from kernelsweep.declaration import catalogue
from kernelsweep.declaration.operation import Operation
from kernelsweep.declaration.sources import sample_source


def fingerprint_of(operation: Operation, implementation: str, stamps: Stamps) -> str:
    """For the column `fingerprint`. `stamps` are those of the row's measurement."""
    files, declared = _project_files(stamps), operation.implementations.get(implementation)
    if not declared:  # a baseline, which was timed beside the kernels but reads none of them
        files = {n: s for n, s in files.items() if n.endswith(".py") or not is_source(n)}
    parts: Row = {"declaration": operation.digest, "files": files}
    if baseline := operation.baselines.get(implementation):
        with suppress(OSError, TypeError):
            parts["function"] = digest(inspect.getsource(baseline.function))
    if operation.source:  # no declaration leads to its files
        parts["folder"] = os.path.relpath(operation.folder)
    if declared and declared.has_source_file:
        parts["source"] = _source_digest(operation, implementation)
    return json.dumps(parts, sort_keys=True)


def fingerprint_of_script(folder: str, stamps: Stamps, call: Mapping[str, str]) -> str:
    parts = {"folder": folder, "files": _project_files(stamps), "call": call}
    return json.dumps(parts, sort_keys=True)


def add_fingerprints(summary: Iterable[Row], catalogue_rows: Iterable[Row]) -> None:
    """The first release's tables lack the column, but their catalogue holds each source's text."""
    texts = {
        (row["operation"], row["implementation"]): json.loads(row["sources"]).values()
        for row in catalogue_rows
        if row.get("kind") == "kernel" and row.get("sources") and not row.get("script")
    }
    for row in (row for row in summary if row.get("origin") != "imported"):
        if not row.get("fingerprint") and (
            own := texts.get((row["operation"], row["implementation"]))
        ):
            row["fingerprint"] = json.dumps({"source": _texts_digest(own)})


def flag_outdated(summary: list[Row], catalogue: list[Row], kernels: Path) -> None:
    """Nothing can be said of an operation or script that this project does not have."""
    add_fingerprints(summary, catalogue)
    differs = cache(_differs)
    for row in summary:
        measured, folder = row.get("fingerprint"), kernels / row["operation"]
        if measured and differs(measured, folder, row["implementation"]):
            add_flag(row, "outdated")


def _differs(fingerprint: str, folder: Path, implementation: str) -> bool:
    then = json.loads(fingerprint)
    files = then.get("files", {})
    if "folder" in then:
        base = Path(then["folder"])
        return any((base / name).exists() for name in files) and changed(files, base)
    if not (folder / catalogue.DECLARATION).is_file():
        return False
    with suppress(InputError):
        operation = catalogue.load(folder)
        now = {"declaration": operation.digest, "source": _source_digest(operation, implementation)}
        return any(now[part] != then[part] for part in now.keys() & then) or changed(files, folder)
    return True


def _source_digest(operation: Operation, name: str) -> str | None:
    implementation = operation.implementations.get(name)
    source = implementation and sample_source(operation, implementation)
    return _texts_digest([source.text, *(text for _, text in source.headers)]) if source else None


def _texts_digest(texts: Iterable[str]) -> str:
    return digest(sorted(set(texts)))


def _project_files(stamps: Mapping[str, str | None]) -> Stamps:
    return {name: stamp for name, stamp in stamps.items() if is_project_file(name)}
