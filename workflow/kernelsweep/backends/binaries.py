"""Whether two programs are the same code."""

from elftools.elf.elffile import ELFFile

from kernelsweep.backends.build import Program
from kernelsweep.core.files import checksum, digest, file_digest

# What a comment or a moved line changes: line tables, build ids and the names of local symbols.
NOT_CODE = ("debug", ".note", ".comment", ".symtab", "strtab")


def code_digest(program: Program) -> str:
    if program.language == "opencl":  # its runtime compiles it later
        return file_digest(program.path)
    with program.path.open("rb") as file:
        sections = ELFFile(file).iter_sections()
        kept = [each for each in sections if not any(word in each.name for word in NOT_CODE)]
        return digest([(each.name, each["sh_size"], checksum(each.data())) for each in kept])
