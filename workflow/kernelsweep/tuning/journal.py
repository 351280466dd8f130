"""Work that is done is written down at once, so that an interrupted job resumes."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kernelsweep.core.files import checksum, make_file, writing


class Journal:
    """One line for each entry, with a checksum. A torn or damaged line is work to do again."""

    def __init__(self, path: Path | None) -> None:
        """Without a path, nothing outlasts the process."""
        self.path = path
        self._entries: dict[str, Any] = {}
        for line in path.read_bytes().split(b"\n") if path and path.exists() else ():
            seal, _, entry = line.partition(b" ")
            if entry and seal == checksum(entry).encode():
                key, value = json.loads(entry)
                self._entries[key] = value

    def get(self, key: str) -> Any:
        return self._entries.get(key)

    def put(self, key: str, value: Any) -> None:
        entry = json.dumps([key, value]).encode()
        if self.path:
            with writing(self.path), make_file(self.path).open("ab") as file:
                # The line break comes first, to close a line that was torn.
                file.write(b"\n" + checksum(entry).encode() + b" " + entry)
        self._entries[key] = json.loads(entry)[1]

    def remember(self, key: str, work: Callable[[], Any]) -> Any:
        if key not in self._entries:
            self.put(key, work())
        return self._entries[key]
