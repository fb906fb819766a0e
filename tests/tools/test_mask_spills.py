"""The scan for AVX-512 masks, on machine code whose faults are known."""

import platform
import subprocess

import pytest

from tools.mask_spills import scan

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 assembler")


@pytest.mark.parametrize(
    ("code", "faults"),
    [
        ("kmovb %k1,8(%rsp); mov 8(%rsp),%eax", 1),
        ("kmovw %k1,-8(%rbp); orl %ecx,-8(%rbp)", 1),
        ("kmovb %k1,8(%rsp); kmovd 8(%rsp),%k2", 1),
        ("kmovb %k1,8(%rsp); cmpl $0,8(%rsp); mov 8(%rsp),%r9d", 2),
        ("kmovb %k1,8(%rsp); movzbl 8(%rsp),%eax", 0),
        ("kmovb %k1,8(%rsp); kmovb 8(%rsp),%k2", 0),
        ("kmovb %k1,8(%rsp); mov 16(%rsp),%eax", 0),
        ("kmovb %k1,8(%rsp); mov %ecx,8(%rsp); mov 8(%rsp),%eax", 0),
        ("kmovb %k1,8(%rsp); jmp 1f; mov 8(%rsp),%eax; 1: ret", 0),
        ("1: mov 8(%rsp),%eax; kmovb %k1,8(%rsp); jne 1b; ret", 1),
        ("kmovb %k1,8(%rsp); ret; mov 8(%rsp),%eax", 0),
    ],
)
def test_mask_read_wider_than_it_was_stored(tmp_path, code, faults):
    subprocess.run(["as", "-o", tmp_path / "code.o"], input=code + "\n", text=True, check=True)
    assert len(scan(str(tmp_path / "code.o"))) == faults
