"""What the text of a C, CUDA or OpenCL source says beyond doubt, without a compiler."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kernelsweep.declaration.sources import Source

COMMENT = re.compile(r'"(?:\\.|[^"\\\n])*"|//[^\n]*|/\*.*?\*/', re.DOTALL)  # or a string
DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w+)[ \t]*(\w*)", re.MULTILINE)
QUALIFIER = re.compile(r"\b(const|volatile|_*restrict_*|_*global|_*constant|std::)(\b|(?<=:))")
ALIAS = re.compile(r"\btypedef\s+([^;]+?)\s*\b(\w+)\s*;|\busing\s+(\w+)\s*=\s*([^;]+);")
# Of global memory, or static in a function. A constant that only looks like one does no harm.
VARIABLE = re.compile(
    r"\b(__device__|__managed__|static)\b"
    r"(\w*align\w*\(\w+\)|(?!\b(const|constexpr|operator|__shared__)\b)[^;{(=])*[;=]"
)
TYPES = {
    "float": "f4",
    "double": "f8",
    **dict.fromkeys(("int", "int32_t"), "i4"),
    **dict.fromkeys(("unsigned", "unsigned int", "uint", "uint32_t"), "u4"),
    **dict.fromkeys(("long", "long int", "long long", "long long int", "int64_t"), "i8"),
    **dict.fromkeys(("unsigned long", "unsigned long long", "ulong", "uint64_t", "size_t"), "u8"),
}


class Declared(NamedTuple):
    """A parameter of a function."""

    text: str
    is_pointer: bool | None  # None where a macro or an unknown type could hide it
    dtype: np.dtype[np.generic] | None  # its own, or what it points to

    def cannot_hold(self, dtype: np.dtype[np.generic]) -> bool:
        """Kernels do read floats as bits, complex numbers as floats and narrow types as words."""
        own, given = self.dtype, np.empty(0, dtype).real.dtype
        if own is None or given.kind not in "fiu" or given.itemsize < 4:
            return False
        is_real = own.kind == "f"
        return given != own if is_real else given.kind != "f" and given.itemsize != own.itemsize


class Prototype(NamedTuple):
    place: str
    parameters: list[Declared]


@lru_cache(maxsize=4096)
def without_comments(text: str) -> str:
    """Strings go too. Lines keep their numbers."""
    return COMMENT.sub(lambda found: " " + "\n" * found[0].count("\n"), text)


@lru_cache(maxsize=256)
def has_variables(source: Source) -> bool:
    """Whether a CUDA kernel may keep anything in its module from call to call."""
    return any(VARIABLE.search(text) for _, text in _texts(source))


def overriding_defines(source: Source, names: Collection[str]) -> Iterator[tuple[str, str]]:
    """The place and name of each `#define` of one of these that holds under any options."""
    for file, text in _texts(source):
        conditions: list[bool] = []  # whether each open one always holds
        found = list(DIRECTIVE.finditer(text))
        for each, following in zip(found, [*found[1:], None], strict=False):
            word, name = each.groups()
            if word.startswith("if"):
                is_guard = bool(following and following.groups() == ("define", name))
                is_undefined = (is_guard and name not in names) or name == "kernel_tuner"
                conditions.append(word == "ifndef" and is_undefined)
            elif word.startswith("el") and conditions:
                conditions[-1] = False
            elif word == "endif":
                del conditions[-1:]
            elif word == "define" and name in names and all(conditions):
                yield _place(file, text, each.start()), name


@lru_cache(maxsize=1024)
def prototype_of(source: Source, name: str) -> Prototype | None:
    """None unless the function is defined once, in plain words."""
    texts = _texts(source)
    pattern = re.compile(rf"\b{re.escape(name)}\s*\(((?:[^()]|\([^()]*\))*)\)\s*\{{")
    found = [
        (file, text, each)
        for file, text in texts
        if name in text
        for each in pattern.finditer(text)
    ]
    if len(found) != 1 or re.search(r"[#(<]|\.\.\.", found[0][2][1]):
        return None
    (file, text, definition), everything = found[0], "\n".join(text for _, text in texts)
    words = [] if definition[1].strip() in ("", "void") else definition[1].split(",")
    if any(len(re.findall(r"\w+", each)) < 2 for each in words):  # a macro for several
        return None
    parameters = [_declared(" ".join(each.split()), everything) for each in words]
    return Prototype(_place(file, text, definition.start()), parameters)


def _declared(text: str, everything: str) -> Declared:
    stars = len(re.findall(r"\*|\[", text))
    words = re.findall(r"\w+", QUALIFIER.sub(" ", text.partition("[")[0]))[:-1]
    kind, aliases, macros = " ".join(words), _aliases(everything), _macros(everything)
    for _ in aliases:
        if len(meanings := aliases.get(kind, [])) == 1 and kind not in macros:
            stars += meanings[0].count("*")
            kind = " ".join(QUALIFIER.sub(" ", meanings[0]).replace("*", " ").split())
    is_known = kind in TYPES and kind not in macros and stars < 2 and "&" not in text
    is_pointer = True if stars else False if is_known else None
    return Declared(text, is_pointer, np.dtype(TYPES[kind]) if is_known else None)


@lru_cache(maxsize=16)
def _aliases(text: str) -> dict[str, list[str]]:
    aliases: dict[str, list[str]] = {}
    for meaning, name, new_name, new_meaning in ALIAS.findall(text):
        aliases.setdefault(name or new_name, []).append(meaning or new_meaning)
    return aliases


@lru_cache(maxsize=16)
def _macros(text: str) -> set[str]:
    return {name for word, name in DIRECTIVE.findall(text) if word == "define"}


def _texts(source: Source) -> list[tuple[str, str]]:
    return [
        (name, without_comments(text))
        for name, text in ((source.name, source.text), *source.headers)
    ]


def _place(file: str, text: str, position: int) -> str:
    return f"{file}, line {text.count(chr(10), 0, position) + 1}"
