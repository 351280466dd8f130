"""The parameters of a shared library's functions, from its debugging information. So macros,
typedefs and Fortran's kinds mean what they meant to the compiler."""

from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

from kernelsweep.backends.arguments import ADDRESS
from kernelsweep.backends.build import EntryPoint, Parameter

# DWARF's encodings of base types: boolean, float, signed, signed char, unsigned, unsigned char.
KINDS = {2: "unsigned", 4: "real", 5: "integer", 6: "integer", 7: "unsigned", 8: "unsigned"}
BY_ADDRESS = {f"DW_TAG_{kind}_type" for kind in ("pointer", "reference", "array", "string")}
FUNCTION_SCOPES = ("DW_TAG_module", "DW_TAG_namespace")


def entries_in(library: Path) -> dict[str, EntryPoint]:
    """Empty for one that was stripped."""
    with library.open("rb") as file:
        elf = ELFFile(file)
        units = elf.get_dwarf_info().iter_CUs() if elf.has_dwarf_info() else ()
        return {each.symbol: each for unit in units for each in _entries(unit.get_top_DIE())}


def _entries(scope: Any) -> list[EntryPoint]:
    found = []
    for each in scope.iter_children():
        known = each.attributes
        name = known.get("DW_AT_linkage_name") or known.get("DW_AT_name")
        if each.tag in FUNCTION_SCOPES:
            found += _entries(each)
        elif each.tag == "DW_TAG_subprogram" and name and "DW_AT_declaration" not in known:
            own = [p for p in each.iter_children() if p.tag == "DW_TAG_formal_parameter"]
            found.append(EntryPoint(name.value.decode(), tuple(map(_parameter, own))))
    return found


def _parameter(entry: Any) -> Parameter:
    while entry.tag not in BY_ADDRESS and "DW_AT_type" in entry.attributes:
        entry = entry.get_DIE_from_attribute("DW_AT_type")
    if entry.tag in BY_ADDRESS:
        return ADDRESS
    encoding, size = map(entry.attributes.get, ("DW_AT_encoding", "DW_AT_byte_size"))
    return Parameter(KINDS.get(encoding and encoding.value, "bytes"), size.value if size else 0)
