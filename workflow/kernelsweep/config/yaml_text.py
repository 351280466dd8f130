"""YAML in which every value is the text that was typed.

YAML's own types would make `on` true, `0100` 64, `1.10` 1.1 and `16:9` 969. What a value means is
for its key, or for the declaration, to say.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import yaml

from kernelsweep.core.errors import InputError, about
from kernelsweep.core.files import read_text

MERGE = "tag:yaml.org,2002:merge"
KEPT_TYPES = (MERGE, "tag:yaml.org,2002:null")


class _RepeatedKey(yaml.MarkedYAMLError):
    pass


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [each for each in resolvers if each[0] in KEPT_TYPES]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if str(key.value) in seen and key.tag != MERGE:
                raise _RepeatedKey(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return node


def entries_in(file: Path) -> list[tuple[str, str, Any]]:
    """Each key and value of the file, after its place for messages."""
    text = read_text(file).expandtabs(2).replace("\N{NO-BREAK SPACE}", " ") if file.exists() else ""
    try:
        node, content = yaml.compose(text, _Loader), yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise InputError(f"{file}{line}: {getattr(error, 'problem', error)}") from None
    if node is None or content is None:
        return []
    if not isinstance(content, dict):
        raise InputError(f"{file}: write one `key: value` a line, with a space after the colon")
    places = {key.value: f"{file}, line {key.start_mark.line + 1}" for key, _ in node.value}
    return [(places.get(key, str(file)), key, value) for key, value in content.items()]


def assigned(words: Iterable[str]) -> dict[str, Any]:
    """From `KEY=VALUE` on a command line."""
    values = {}
    for word in words:
        key, equals, text = word.partition("=")
        with about(f"--config {key}"):
            if not equals:
                raise InputError("write KEY=VALUE")
            values[key] = _value(text)
    return values


def _value(text: str) -> Any:
    """What is no YAML, such as `*.json`, is text."""
    with suppress(yaml.YAMLError):
        try:
            value = yaml.load(text, _Loader)
        except _RepeatedKey as repeated:
            raise InputError(repeated.problem) from None
        is_quoted = text.startswith(("'", '"'))
        return value if is_quoted or isinstance(value, dict | list) else text
    return text
