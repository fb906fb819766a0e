"""Finds AVX-512 masks that a binary spills as one or two bytes and reloads as more, with garbage above the lanes.

python tools/mask_spills.py binary-or-object ...

GCC 12 emits that where it merges a comparison with the widening of its mask; scalar/isa.hpp prevents it. This follows
the jumps in the disassembly, and so needs no AVX-512 processor. A find is a place to look.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from typing import NamedTuple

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


class Instruction(NamedTuple):
    address: str
    mnemonic: str
    operands: list[str]
    text: str


def parse(listing: Iterable[str]) -> Iterator[Instruction]:
    for line in listing:
        address, tab, text = line.partition(":\t")
        if tab:
            mnemonic, _, rest = text.strip().partition(" ")
            yield Instruction(address.strip(), mnemonic, rest.strip().split(","), line.strip())


def faults(listing: Iterable[str]) -> Iterator[str]:
    """The lines of objdump's listing that read more of a slot than a mask whose store can reach them."""
    code = list(parse(listing))
    position = {instruction.address: n for n, instruction in enumerate(code)}
    seen: set[tuple[str, int, int]] = set()
    for start, spill in enumerate(code):
        slot, size = spill.operands[-1], MASK_BYTES.get(spill.mnemonic, 8)
        pending = [start + 1] if size < 4 and SLOT.fullmatch(slot) else []
        while pending:
            n = pending.pop()
            if n == len(code) or (slot, size, n) in seen:
                continue
            seen.add((slot, size, n))
            _, mnemonic, operands, text = code[n]
            if slot in operands and bytes_read(mnemonic, operands) > size:
                yield text
            if operands[-1] == slot and not mnemonic.startswith(("cmp", "test")):
                continue
            if mnemonic.startswith("j") and (target := operands[0].removeprefix("0x").split(" ")[0]) in position:
                pending.append(position[target])
            if mnemonic not in ("jmp", "ret", "leave", "ud2") and (mnemonic, operands) != ("mov", ["%rsp", "%rbp"]):
                pending.append(n + 1)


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
