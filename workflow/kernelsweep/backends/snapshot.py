"""Give a compiler copies of the project's headers: the very text that the cache key covers.

The copies lie as the originals do, so that includes beside a header and with `..` mean the same.
Headers that options name stay where they are.
"""

import os
from pathlib import Path
from typing import NamedTuple

from kernelsweep.backends.build import Build


class Snapshot(NamedTuple):
    files: dict[str, str]  # each text, by the path of its original
    folders: list[str]  # to search; the source lies in the first

    @classmethod
    def of(cls, build: Build, name_lines: bool) -> "Snapshot":
        includes = build.includes()
        files = {
            str(header.path): named(header.name, header.text) if name_lines else header.text
            for header in includes.headers
            if header.own
        }
        return cls(files, list(map(str, includes.folders)))

    def write(self, root: Path) -> list[Path]:
        """The folders to search, as numbered links: OpenCL would split a path at its spaces."""

        def copy_of(path: str) -> Path:
            return root / "copies" / os.path.normpath(path).lstrip("/")

        parents = (str(parent) for path in self.files for parent in Path(path).parents)
        for folder in {*self.folders, *parents}:
            copy_of(folder).mkdir(parents=True, exist_ok=True)
        for path, text in self.files.items():
            copy_of(path).write_text(text, encoding="utf-8")
        links = [root / str(number) for number in range(len(self.folders))]
        for link, folder in zip(links, self.folders, strict=True):
            link.symlink_to(copy_of(folder))
        return links


def named(name: str, text: str) -> str:
    """So that messages and line information give this name, and not that of a copy."""
    return f'#line 1 "{name}"\n{text}'
