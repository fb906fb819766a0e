"""Finds AVX-512 masks that a binary spills as one or two bytes and reloads as more, with garbage above the lanes.

python tools/mask_spills.py binary-or-object ...

GCC 12 emits that where it merges a comparison with the widening of its mask; scalar/isa.hpp prevents it. This reads
the disassembly in address order and so needs no AVX-512 processor. It does not follow jumps: a find is a place to look.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator

SLOT = re.compile(r"-?(?:0x[0-9a-f]+)?\(%r[bs]p\)")
MASK_BYTES = {"kmovb": 1, "kmovw": 2, "kmovd": 4, "kmovq": 8}
INTEGER_READ = re.compile(r"(?:mov|or|and|xor|test|cmp|popcnt|tzcnt|bsf)([lq]?)")
WIDE_REGISTER = re.compile(r"%(?:e\w\w|r\w\w|r[89]|r\d+d)(?<![bw])")


def bytes_read(mnemonic: str, operands: list[str]) -> int:
    """How much of its stack slot an instruction reads, or a lower bound; 0 for a plain store or another kind."""
    if mnemonic.startswith(("mov", "kmov")) and SLOT.fullmatch(operands[-1]):
        return 0
    if integer := INTEGER_READ.fullmatch(mnemonic):
        return 4 if integer[1] or any(WIDE_REGISTER.fullmatch(operand) for operand in operands) else 0
    return MASK_BYTES.get(mnemonic, 0)


def faults(listing: Iterable[str]) -> Iterator[str]:
    """The lines of objdump's listing that read more of a slot than the mask that was last stored there."""
    spilled: dict[str, int] = {}
    for line in listing:
        mnemonic, _, rest = line.partition("\t")[2].strip().partition(" ")
        if mnemonic == "ret":
            spilled.clear()
        operands = rest.strip().split(",")
        for slot in filter(SLOT.fullmatch, operands):
            if bytes_read(mnemonic, operands) > spilled.get(slot, 8):
                yield line.strip()
            if slot == operands[-1] and not mnemonic.startswith(("cmp", "test")):
                spilled[slot] = MASK_BYTES.get(mnemonic, 8)


def scan(path: str) -> list[str]:
    # Template names would make the listing gigabytes long.
    with tempfile.NamedTemporaryFile() as bare:
        subprocess.run(["strip", "-o", bare.name, path], check=True)
        listing = subprocess.check_output(["objdump", "-d", "--no-show-raw-insn", bare.name], text=True)
    return [f"{path}: {line}" for line in faults(listing.splitlines())]


if __name__ == "__main__":
    found = [fault for path in sys.argv[1:] for fault in scan(path)]
    print(*found, f"{len(found)} masks are spilled narrow and read back wide, in {len(sys.argv) - 1} files", sep="\n")
    sys.exit(bool(found) or len(sys.argv) < 2)
